"""examples/embedding_service under plain `python`, which takes the stand-in, or PyTorch when recording."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

pytest.importorskip("sentence_transformers")

import torch
import transformers

APP = Path(__file__).parents[2] / "examples" / "embedding_service" / "app.py"


@pytest.fixture
def embed(tmp_path):
    if not PathFinder.find_spec("torch"):
        pytest.skip("needs `rushlight stand-in`")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "dog", "sat"]
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(tmp_path)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path)
    variables = os.environ | {"MODEL": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen([sys.executable, APP, "0"], env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            yield lambda sentences: json.load(opener.open(address, json.dumps(sentences).encode(), timeout=120))
        finally:
            server.terminate()


def test_it_embeds_sentences_and_refuses_anything_else(embed, recorded):
    recorded([embed(["a cat sat", "a dog"]), embed(["dog"]), embed([])])
    with pytest.raises(urllib.error.HTTPError, match="400"):
        embed({"text": "a cat"})
