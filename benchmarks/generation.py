"""Tokens a second for distilgpt2 through transformers' `generate`, in float32 and int8, beside PyTorch.

    python benchmarks/generation.py [--tokens 64] [--threads 2] [--rounds 1]

It needs transformers. Each engine has a process of its own, and continues a prompt greedily once it is warm. A token
reads every linear layer's weight, and the last column is the rate at which memory supplies them if no cache helps.
"""

import argparse
import contextlib
import json
import sys
import timeit

import numpy as np
from harness import Table, parser_for, run_apart

MODEL = "distilbert/distilgpt2"
PROMPT = [464, 46371, 28356, 19952, 262, 16046, 290, 2497]  # The lighthouse keeper climbed the stairs and saw
ENGINES = "PyTorch", "eager", "deferred"
WARM_UP_TEXTS, TEXTS = 2, 3
ITEM_BYTES = {"float32": 4, "int8": 1}


def with_linear_layers(torch, model):
    """GPT-2's own `Conv1D` is a linear layer with a transposed weight, which `quantize_dynamic` does not know."""
    from transformers.pytorch_utils import Conv1D

    for name, old in list(model.named_modules()):
        if isinstance(old, Conv1D):
            new = torch.nn.Linear(*old.weight.shape, device="meta")
            new.weight, new.bias = torch.nn.Parameter(old.weight.detach().t()), old.bias
            model.set_submodule(name, new)
    return model


def time_engine(engine, tokens):
    if engine != "PyTorch":
        import rushlight.compat

        rushlight.compat.install()
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    prompt = torch.tensor([PROMPT])
    options = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False, "pad_token_id": 0}

    def generate():
        with torch.deferred() if engine == "deferred" else contextlib.nullcontext():
            return model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)[0].tolist()

    def figures():
        seconds = timeit.repeat(generate, number=1, repeat=WARM_UP_TEXTS + TEXTS)[WARM_UP_TEXTS:]
        return {"rate": tokens / min(seconds), "text": generate()}

    results = {"float32": figures()}
    layers = with_linear_layers(torch, model).modules()
    results["weights"] = sum(each.weight.numel() for each in layers if isinstance(each, torch.nn.Linear))
    choice = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    torch.ao.quantization.quantize_dynamic(model, choice, inplace=True)
    return results | {"int8": figures()}


def memory_bandwidth():
    """Bytes a second, as NumPy's threads multiply a vector by a matrix of a gigabyte, which no cache holds."""
    matrix = np.ones((1 << 16, 1 << 12), np.float32)
    return matrix.nbytes / min(timeit.repeat(lambda: matrix @ matrix[0], number=1, repeat=10))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        return print(json.dumps(memory_bandwidth() if args.one == "memory" else time_engine(args.one, args.tokens)))

    def measure(job):
        return run_apart("generation.py", "--one", job, "--tokens", args.tokens, threads=args.threads)

    runs = {engine: [] for engine in ENGINES}
    for engine in ENGINES * args.rounds:
        runs[engine].append(measure(engine))
    expected, bandwidth = runs["PyTorch"][0], measure("memory")
    if any(each["float32"]["text"] != expected["float32"]["text"] for rounds in runs.values() for each in rounds):
        return "WRONG: the float32 tokens differ from PyTorch's"
    print(f"tokens a second on {args.threads} threads; memory gives {bandwidth / 1e9:.0f} GB/s")
    table = Table("", [(title, ".0f") for title in (*ENGINES, "memory's limit")])
    for dtype, item_bytes in ITEM_BYTES.items():
        rates = [max(each[dtype]["rate"] for each in rounds) for rounds in runs.values()]
        table.row(dtype, *rates, bandwidth / (expected["weights"] * item_bytes))
    return None


if __name__ == "__main__":
    sys.exit(main())
