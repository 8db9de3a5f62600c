"""Tiny transformers in ONNX Runtime, at any batch and length. What PyTorch gives in eager mode is recorded."""

import pytest

transformers = pytest.importorskip("transformers")

import torch

SIZES = {"vocab_size": 50, "hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def tokens(batch, length):
    ids = torch.arange(batch * length).view(batch, length) * 7 % 50
    return {"input_ids": ids, "attention_mask": (torch.arange(length) <= length - torch.arange(batch)[:, None]).long()}


@pytest.mark.parametrize("kind", ["Bert", "Llama"])
def test_one_file_serves_any_batch_and_length(kind, recorded, request):
    """BERT is the architecture of all-MiniLM-L6-v2."""
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**SIZES, initializer_range=0.5, use_cache=False)
    model = getattr(transformers, f"{kind}Model")(config).eval()
    run = model
    if not request.config.getoption("record"):
        axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
        example = tokens(2, 8)
        run = torch.onnx.export(model, kwargs=example, dynamic_shapes=dict.fromkeys(example, axes), verify=True)
    recorded([run(**tokens(*sizes))[0][-1].mean(0) for sizes in ((1, 1), (1, 9), (4, 160))])
