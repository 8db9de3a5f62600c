"""The 8-bit floats, which are formats for storage."""

import io

import pytest
import torch

import rushlight

NAMES = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
EDGES = [0.0, -0.0, 1e-9, 0.3, -1.7, 1.5, 3, 6, 447, 464, 465, 1e5, 6e4, 62000, float("inf"), -float("inf")]

pytestmark = pytest.mark.parametrize("name", NAMES)


def texts(tensor):
    """So that NaN equals NaN, and the zeros differ."""
    return list(map(repr, tensor.float().flatten().tolist()))


@pytest.mark.parametrize("deferred", [False, True])
def test_every_way_of_converting_rounds_as_pytorch_does(name, deferred):
    def results(torch):
        dtype = getattr(torch, name)
        values = torch.cat([torch.tensor(EDGES), torch.linspace(-20, 20, 641)])
        ways = values.to(dtype), torch.empty(len(values), dtype=dtype).copy_(values), torch.tensor(EDGES, dtype=dtype)
        return [texts(each) for each in (*ways, torch.arange(256, dtype=torch.uint8).view(dtype))]

    with rushlight.deferred(deferred):
        assert results(rushlight) == results(torch)


def test_printing(name):
    ours, theirs = (each.tensor([0.3, 1.7, 3.0]).to(getattr(each, name)) for each in (rushlight, torch))
    assert repr(ours) == repr(theirs)


def test_limits(name):
    ours, theirs = rushlight.finfo(getattr(rushlight, name)), torch.finfo(getattr(torch, name))
    assert (ours.bits, ours.min, ours.max, ours.tiny) == (theirs.bits, theirs.min, theirs.max, theirs.tiny)


def test_moving_and_multiplying(name):
    def results(torch):
        x = torch.tensor([[0.5, 2.0], [32.0, 4.0]]).to(getattr(torch, name))
        return [texts(each) for each in (torch.cat([x, x.T]), x[[1, 0]], x.contiguous().clone())]

    assert results(rushlight) == results(torch)
    x = rushlight.tensor([0.5, 4.0]).to(getattr(rushlight, name))
    assert (x * x).tolist() == [0.25, 16.0]


def test_they_do_not_promote_or_become_arrays(name):
    x = rushlight.ones(2, dtype=getattr(rushlight, name))
    with pytest.raises(RuntimeError, match="no common dtype"):
        x * rushlight.ones(2)
    with pytest.raises(TypeError, match=name):
        x.numpy()


def test_a_compiled_function_rounds_through_them(name):
    def quantized(x):
        return (x * 3).to(getattr(rushlight, name)).float() + 1

    compiled = rushlight.compile(quantized)
    for scale in range(1, 6):
        x = rushlight.linspace(0.1, 9, 7) * scale
        assert texts(compiled(x)) == texts(quantized(x))


def test_files_hold_them(name, tmp_path):
    ours, theirs = (each.linspace(1, 9, 7).to(getattr(each, name)) for each in (rushlight, torch))
    for saver, value, loader in (rushlight, ours, torch), (torch, theirs, rushlight):
        saver.save(value, file := io.BytesIO())
        loaded = loader.load(io.BytesIO(file.getvalue()))
        assert loaded.dtype == getattr(loader, name) and texts(loaded) == texts(value)
    rushlight.serialization.save_safetensors({"x": ours}, tmp_path / "x.safetensors")
    assert texts(rushlight.serialization.load_safetensors(tmp_path / "x.safetensors")["x"]) == texts(ours)
