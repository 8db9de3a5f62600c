"""Continue a text with a pretrained GPT-2, through one compiled step that is replayed for every token.

    python examples/gpt2.py "The lighthouse keeper" [--tokens 60] [--temperature 0.8] [--model NAME_OR_FOLDER]

Nothing in the step changes shape: the cache of keys and values has its full length from the start, the position is a
tensor, and a mask hides what lies beyond it. It needs Rushlight's `examples` extra.
"""

import argparse
import json
import math
import time
from pathlib import Path

from tokenizers import Tokenizer

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

DEFAULT_MODEL = "distilbert/distilgpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# Settings of config.json for which this file has only GPT-2's own value.
FIXED = {"model_type": "gpt2", "activation_function": "gelu_new", "scale_attn_by_inverse_layer_idx": False}
FIXED |= {"scale_attn_weights": True, "tie_word_embeddings": True}


class Dense(nn.Module):
    """A linear layer whose weight is [inputs, outputs], as GPT-2's files have it."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.empty(inputs, outputs)), nn.Parameter(torch.empty(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self, width, heads, eps):
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = nn.ModuleDict({"c_attn": Dense(width, 3 * width), "c_proj": Dense(width, width)})
        self.mlp = nn.ModuleDict({"c_fc": Dense(width, 4 * width), "c_proj": Dense(4 * width, width)})

    def forward(self, x, positions, visible, keys, values):
        query, key, value = self.attn.c_attn(self.ln_1(x)).unflatten(1, (3, self.heads, -1)).unbind(1)
        keys[positions], values[positions] = key, value
        query, keys, values = (each.transpose(0, 1) for each in (query, keys, values))
        mixed = F.scaled_dot_product_attention(query, keys, values, visible)
        x = x + self.attn.c_proj(mixed.transpose(0, 1).flatten(1))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    """Works on one text. Its weights are not initialised, since `load` replaces them."""

    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.wte = nn.Embedding.from_pretrained(torch.empty(config["vocab_size"], width))
        self.wpe = nn.Embedding.from_pretrained(torch.empty(config["n_positions"], width))
        self.h = nn.ModuleList(Block(width, config["n_head"], eps) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, eps)
        self.end_token = config["eos_token_id"]

    def new_cache(self, length):
        """Keys and values for each block, as [position, head, feature]."""
        shape = length, self.h[0].heads, self.wte.embedding_dim // self.h[0].heads
        return [(torch.zeros(shape), torch.zeros(shape)) for _ in self.h]

    def forward(self, tokens, positions, cache):
        """The logits of what follows the last of the tokens, which are added to the cache at their positions."""
        x = self.wte(tokens) + self.wpe(positions)
        visible = torch.arange(len(cache[0][0])) <= positions[:, None]
        for block, (keys, values) in zip(self.h, cache, strict=True):
            x = block(x, positions, visible, keys, values)
        return F.linear(self.ln_f(x[-1]), self.wte.weight)


def folder_of(model):
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=FILES))


def load(folder):
    config = json.loads((folder / "config.json").read_text())
    for name, value in FIXED.items():
        if config.get(name, value) != value:
            raise ValueError(f"this example needs {name} to be {value!r}, got {config[name]!r}")
    weights = torch.serialization.load_safetensors(folder / "model.safetensors")
    unused = (".attn.bias", ".attn.masked_bias", "lm_head.weight")  # masks, and a second name of the embedding
    state = {
        name.removeprefix("transformer."): each.float() for name, each in weights.items() if not name.endswith(unused)
    }
    model = GPT2(config)
    model.load_state_dict(state, assign=True)
    return model.eval().requires_grad_(False)


class Generator:
    """Makes texts of up to `length` tokens. At a temperature of zero, each token is the likeliest."""

    def __init__(self, model, length, temperature=0.0, top_k=50):
        if length > model.wpe.num_embeddings:
            raise ValueError(f"the model takes at most {model.wpe.num_embeddings} tokens, got {length}")
        self.model, self.length, self.temperature, self.top_k = model, length, temperature, top_k
        self.cache = model.new_cache(length)
        self.step = torch.compile(self.advance, fullgraph=True)

    def advance(self, tokens, positions):
        """The next token and its position."""
        logits = self.model(tokens, positions, self.cache)
        if self.temperature:
            logits, candidates = logits.topk(min(self.top_k, len(logits)))
            token = candidates[torch.multinomial((logits / self.temperature).softmax(0), 1)]
        else:
            token = logits.argmax(0, keepdim=True)
        return token, positions[-1:] + 1

    def __call__(self, prompt):
        """The tokens after the prompt's. The prompt is read eagerly, since its length is another each time."""
        state = torch.tensor(prompt), torch.arange(len(prompt))
        for position in range(len(prompt), self.length):
            state = (self.advance if position == len(prompt) else self.step)(*state)
            yield state[0].item()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--tokens", type=int, default=60)
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.tokens < 1 or not 0 <= options.temperature < math.inf:
        parser.error("--tokens must be positive, and --temperature must not be negative")

    folder = folder_of(options.model)
    model, tokenizer = load(folder), Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    tokens = tokenizer.encode(options.prompt).ids or [model.end_token]
    generator = Generator(model, len(tokens) + options.tokens, options.temperature)
    torch.manual_seed(options.seed)
    started, made = time.perf_counter(), []
    for token in generator(tokens):
        if token == model.end_token:
            break
        made.append(token)
    seconds, stats = time.perf_counter() - started, generator.step.stats
    print(tokenizer.decode(tokens + made))
    print(f"{len(made)} tokens in {seconds:.2f} s, of which {stats.compile_seconds:.2f} s was for compiling")
    print(f"{stats.native_calls} of {stats.calls} steps ran natively, after {stats.compiles} compile")


if __name__ == "__main__":
    main()
