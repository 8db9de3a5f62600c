"""Encoders and decoders are replayed at lengths that they were not traced with, and agree with eager mode."""

import pytest

transformers = pytest.importorskip("transformers")

import torch

pytestmark = [
    pytest.mark.skipif(not hasattr(torch, "explain"), reason="it counts Rushlight's replays"),
    pytest.mark.filterwarnings("error::rushlight.errors.CompileWarning"),
]

SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.mark.parametrize("trains", [False, True])
def test_an_encoder(trains):
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**SIZES, initializer_range=0.3)).eval()
    compiled = torch.compile(model)
    for rows, length in (2, 7), (3, 9), (4, 12), (2, 5), (5, 11), (3, 40), (6, 6), (2, 8):
        ids = torch.randint(1, 50, (rows, length))
        batch = {"input_ids": ids, "attention_mask": (torch.arange(length) < length - ids[:, :1] % 4).long()}
        with torch.set_grad_enabled(trains):
            got, expected = (each(**batch, labels=ids[:, 0] % 2) for each in (compiled, model))
        assert type(got) is type(expected)
        torch.testing.assert_close(dict(got), dict(expected), rtol=1e-4, atol=1e-4)
        if trains:
            grads = [torch.autograd.grad(each.loss, list(model.parameters())) for each in (got, expected)]
            torch.testing.assert_close(*grads, rtol=1e-3, atol=1e-4)
    assert compiled.stats.compiles == 1 and compiled.stats.native_calls >= 4
    assert any("modeling_bert.py" in (line or "") for _, line in torch.explain(compiled).guards)


def test_generating_with_a_growing_cache():
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, initializer_range=0.3)).eval()
    prompts = [torch.randint(3, 50, (1, length)) for length in (5, 8, 6, 9, 4)]

    def generated():
        return [model.generate(each, max_new_tokens=8, min_new_tokens=8, do_sample=False).tolist() for each in prompts]

    expected = generated()
    model.forward = torch.compile(model.forward)
    assert generated() == expected
    assert model.forward.stats.compiles == 2 and model.forward.stats.native_calls >= 30
