"""examples/embed_in_c on a tiny BERT. What PyTorch gives for the same sentences is recorded."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

transformers = pytest.importorskip("transformers")

import torch

EXAMPLE = Path(__file__).parents[2] / "examples" / "embed_in_c"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "dog", "sat", "##s", ",", "!"]
# A full batch, padded to the longest length, and then a batch of one.
SENTENCES = [
    "Cats,  dogs!",
    "a catx sat",
    "",
    "dog " * 50,
    *(f"a {'cat ' * each}sat" for each in range(12)),
    "dogs sat",
]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux")
def test_the_c_program_embeds_sentences(tmp_path, monkeypatch, recorded, request):
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=40, initializer_range=0.5, **sizes)
    model = transformers.BertModel(config).eval()
    if request.config.getoption("record"):
        tokens = [tokenizer(each, truncation=True, max_length=40, return_tensors="pt") for each in SENTENCES]
        recorded([torch.nn.functional.normalize(model(**each).last_hidden_state.mean(1))[0] for each in tokens])
        return

    tokenizer.save_pretrained(tmp_path), model.save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["export.py", str(tmp_path / "built"), "--model", str(tmp_path)])
    runpy.run_path(str(EXAMPLE / "export.py"), run_name="__main__")
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(
        ["gcc", *strict, "-I.", EXAMPLE / "embed.c", "embedder.o", "-lm"], cwd=tmp_path / "built", check=True
    )
    text = "".join(f"{each}\n" for each in SENTENCES)
    printed = subprocess.check_output(["./a.out", "vocab.txt"], cwd=tmp_path / "built", input=text, text=True)
    recorded([list(map(float, line.split())) for line in printed.splitlines()])
