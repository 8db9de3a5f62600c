import json
import re
import runpy
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import rushlight
from rushlight.vision import models

gpt2, resnet18, in_pytorch = (
    types.SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / name)))
    for name in ("examples/gpt2.py", "examples/resnet18.py", "benchmarks/pretrained_pytorch.py")
)
WORDS = [f"w{number}" for number in range(20)]
GPT2 = {"n_embd": 8, "n_head": 2, "n_layer": 2, "n_positions": 16, "vocab_size": len(WORDS), "eos_token_id": 0}
GPT2 |= {"layer_norm_epsilon": 1e-5}
PREPARATION = {"input_size": [3, 32, 32], "crop_pct": 0.95, "interpolation": "bicubic", "mean": [0.5], "std": [0.25]}


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.detach().numpy(), theirs.numpy(), rtol=1e-4, atol=1e-4)


@pytest.fixture
def gpt2_folder(tmp_path):
    torch.manual_seed(1)
    weights = {f"transformer.{name}": torch.randn(each.shape) for name, each in gpt2.GPT2(GPT2).state_dict().items()}
    save_file(weights | {"transformer.h.0.attn.bias": torch.ones(1, 1, 16, 16)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(GPT2))
    words = {"type": "WordLevel", "vocab": {word: number for number, word in enumerate(WORDS)}, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": words}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path


def test_one_compiled_step_gives_pytorchs_logits_at_every_position(gpt2_folder):
    model, weights = gpt2.load(gpt2_folder), load_file(gpt2_folder / "model.safetensors")
    cache, past, text = model.new_cache(16), {}, torch.randint(20, (16,)).tolist()
    step = rushlight.compile(lambda tokens, positions: model(tokens, positions, cache), fullgraph=True)
    for positions in [range(5), *([position] for position in range(5, 16))]:
        tokens = [text[position] for position in positions]
        expected = in_pytorch.gpt2_logits(weights, GPT2, torch.tensor(tokens), past)
        assert_close(step(rushlight.tensor(tokens), rushlight.tensor(list(positions))), expected)
    assert (step.stats.compiles, step.stats.native_calls, step.stats.fallback_ops) == (1, 9, ())


def test_a_greedy_generator_can_be_used_again(gpt2_folder):
    generator, weights = gpt2.Generator(gpt2.load(gpt2_folder), 16), load_file(gpt2_folder / "model.safetensors")
    for prompt in ([3, 1, 4, 1, 5], [9]):
        assert list(generator(prompt)) == list(in_pytorch.gpt2_greedy(weights, GPT2, prompt, 16 - len(prompt)))
    assert generator.step.stats.compiles == 1


def test_sampling_from_the_command_line(gpt2_folder, capsys):
    gpt2.main(["w3 w4", "--model", str(gpt2_folder), "--tokens", "12", "--temperature", "5"])
    text, _, summary = capsys.readouterr().out.splitlines()
    assert text.startswith("w3 w4 ") and len(set(text.split())) > 3
    assert summary.endswith("after 1 compile")
    with pytest.raises(ValueError, match="at most 16 tokens"):
        gpt2.main(["w3", "--model", str(gpt2_folder), "--tokens", "16"])


def test_a_resnet_is_tuned_saved_and_loaded_with_pytorchs_logits(tmp_path, capsys):
    rushlight.manual_seed(0)
    start, tuned, photos = (tmp_path / name for name in ("start", "tuned", "photos"))
    resnet18.save(models.resnet18(num_classes=5), {"num_classes": 5, "pretrained_cfg": PREPARATION}, start)
    for colour in ("red", "blue"):
        (photos / colour).mkdir(parents=True)
        Image.new("RGB", (40, 36), colour).save(photos / colour / "only.png")
    resnet18.main(
        ["finetune", str(photos), "--model", str(start), "--out", str(tuned), "--epochs", "2", "--lr", "1e-3"]
    )
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0]
    resnet18.main(["classify", str(photos / "red" / "only.png"), "--model", str(tuned)])
    assert "only.png: red " in capsys.readouterr().out
    x = rushlight.randn(1, 3, 32, 32)
    expected = in_pytorch.ResNet18(load_file(tuned / "model.safetensors"))(torch.tensor(x.numpy()))
    assert_close(resnet18.load(tuned)[0](x), expected)
