"""The examples' pretrained models against eager PyTorch on the same weights, which are downloaded once (400 MB).

    python benchmarks/pretrained.py [--rounds 2] [--threads 2]

distilgpt2 continues a prompt greedily, and its rate includes reading the prompt. ResNet-18 takes one image, also in
ONNX Runtime. Each engine has a process of its own and is warmed up first. A ratio above one means Rushlight is faster.
"""

import argparse
import json
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from harness import parser_for, run_apart

sys.path.append(str(Path(__file__).parents[1] / "examples"))

PROMPT = [464, 46371, 28356, 19952, 262, 16046, 290, 2497]  # The lighthouse keeper climbed the stairs and saw
TOKENS, TEXTS, IMAGES = 64, 2, 30
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)


def timed_text(generate):
    tokens = list(generate())
    seconds = min(timeit.repeat(lambda: list(generate()), number=1, repeat=TEXTS))
    return {"token_ms": seconds / TOKENS * 1e3, "tokens": tokens}


def timed_image(classify):
    for _ in range(5):
        logits = classify()
    return {
        "image_ms": statistics.median(timeit.repeat(classify, number=1, repeat=IMAGES)) * 1e3,
        "logits": logits.tolist(),
    }


def time_rushlight(gpt2_folder, resnet_folder, onnx_file, threads):
    import gpt2
    import resnet18

    import rushlight

    generator = gpt2.Generator(gpt2.load(gpt2_folder), len(PROMPT) + TOKENS)
    model, image = rushlight.compile(resnet18.load(resnet_folder)[0], fullgraph=True), rushlight.tensor(IMAGE)
    with rushlight.no_grad():
        return timed_text(lambda: generator(PROMPT)) | timed_image(lambda: model(image))


def time_pytorch(gpt2_folder, resnet_folder, onnx_file, threads):
    import pretrained_pytorch
    import torch
    from safetensors.torch import load_file

    def weights_in(folder):
        """Copied, since the file's own memory is not aligned as PyTorch's kernels like it."""
        return {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}

    weights, config = weights_in(gpt2_folder), json.loads((gpt2_folder / "config.json").read_text())
    model, image = pretrained_pytorch.ResNet18(weights_in(resnet_folder)).eval(), torch.tensor(IMAGE)
    with torch.inference_mode():
        figures = timed_text(lambda: pretrained_pytorch.gpt2_greedy(weights, config, PROMPT, TOKENS))
        figures |= timed_image(lambda: model(image))
    if not onnx_file.exists():
        torch.onnx.export(model, (image,), onnx_file, input_names=["image"])
    return figures


def time_onnx_runtime(gpt2_folder, resnet_folder, onnx_file, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx_file, options, providers=["CPUExecutionProvider"])
    return timed_image(lambda: session.run(None, {"image": IMAGE})[0])


JOBS = {job.__name__: job for job in (time_rushlight, time_pytorch, time_onnx_runtime)}


def compare(rounds, threads):
    import gpt2
    import resnet18

    with tempfile.TemporaryDirectory() as scratch:
        paths = *(each.folder_of(each.DEFAULT_MODEL) for each in (gpt2, resnet18)), Path(scratch, "resnet18.onnx")
        options = {"threads": threads, "cache": scratch}
        results = [
            [run_apart("pretrained.py", "--one", job, *paths, "--threads", threads, **options) for job in JOBS]
            for _ in range(rounds)
        ]
    for ours, theirs, exported in results:
        np.testing.assert_equal(ours["tokens"], theirs["tokens"])
        for each in (ours, exported):
            np.testing.assert_allclose(each["logits"], theirs["logits"], atol=1e-4)
    engines = list(zip(*results, strict=True))
    ours, theirs = (1e3 / min(each["token_ms"] for each in engine) for engine in engines[:2])
    print(f"distilgpt2, tokens a second: Rushlight {ours:.1f}, PyTorch {theirs:.1f} (ratio {ours / theirs:.2f})")
    ours, theirs, exported = (min(each["image_ms"] for each in engine) for engine in engines)
    print(
        f"ResNet-18, ms an image: Rushlight {ours:.1f}, PyTorch {theirs:.1f} (ratio {theirs / ours:.2f}), "
        f"ONNX Runtime {exported:.1f} (ratio {exported / ours:.2f})"
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        job, *paths = arguments.one
        print(json.dumps(JOBS[job](*map(Path, paths), arguments.threads)))
    else:
        compare(arguments.rounds, arguments.threads)


if __name__ == "__main__":
    main()
