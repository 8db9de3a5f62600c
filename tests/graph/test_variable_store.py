import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from support.comparison import assert_same

import rushlight
from rushlight._core import dtypes
from rushlight.errors import ShapeError, StoreError, ValueRangeError
from rushlight.graph import VariableStore

FIXTURE = Path(__file__).with_name("variables.safetensors")


def test_every_dtype_and_layout_survives_a_file(tmp_path):
    values = {name: rushlight.arange(6).view(2, 3).to(dtype).T for name, dtype in dtypes.BY_NAME.items()}
    with pytest.raises(StoreError, match="cannot hold the variable 'wide'"):
        VariableStore({"wide": values.pop("complex128")}).save(tmp_path / "all")
    values |= {"scalar/ü": rushlight.tensor(1.5), "empty": rushlight.zeros(0, 2)}
    VariableStore(values).save(tmp_path / "all")
    loaded, by_pytorch = VariableStore.load(tmp_path / "all"), safetensors.torch.load_file(tmp_path / "all")
    assert set(loaded) == set(values)
    for name, value in values.items():
        assert_same(loaded[name], value)
        assert_same(value, by_pytorch[name])


def test_a_file_from_an_earlier_version_loads():
    store = VariableStore().load(FIXTURE)
    assert_same(store["weight"], torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
    assert_same(store["scale"], torch.tensor([0.5, -2.0], dtype=torch.bfloat16))
    assert_same(store["step"], torch.tensor(7))


def test_a_session_saves_and_restores(g, session, tmp_path):
    step = g.assign_add(g.variable("v", 1.0), 1)
    session.run(step)
    session.store.save(str(tmp_path / "v.safetensors"))
    session.run(step)
    session.store.load(tmp_path / "v.safetensors")
    assert session.run(step) == 3


def test_values_are_copied_and_keep_their_type():
    array = np.ones(2, np.float32)
    store = VariableStore({"v": array})
    array[:] = 0
    store["v"].zero_()
    assert store["v"].tolist() == [1, 1]
    with pytest.raises(ShapeError, match="the variable 'v'"):
        store["v"] = [1, 2, 3]
    with pytest.raises(ValueRangeError, match="reserves"):
        store["__metadata__"] = 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: b"not a file of tensors"])
def test_a_damaged_file_changes_nothing(tmp_path, damage):
    (tmp_path / "bad").write_bytes(damage(FIXTURE.read_bytes()))
    store = VariableStore({"step": 1})
    with pytest.raises(StoreError, match=r"bad': it is (empty|truncated or damaged)"):
        store.load(tmp_path / "bad")
    assert dict(store) == {"step": 1}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"weight": [1.0]}, r"'weight' is float32\[1\]"),
        ({"scale": [1.0, 1.0]}, "bfloat16"),
        ({"bias": 0}, "lacks.*bias"),
    ],
)
def test_a_mismatched_file_changes_nothing(values, message):
    store = VariableStore({"step": 1, **values})
    with pytest.raises(StoreError, match=message):
        store.load(FIXTURE)
    assert store["step"] == 1 and len(store) == 2


def test_a_partial_file_loads_on_request():
    store = VariableStore({"step": 1, "bias": 2}).load(FIXTURE, strict=False)
    assert (store["step"], store["bias"]) == (7, 2)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    VariableStore({"v": 1}).save(tmp_path / "v")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        VariableStore({"v": 2}).save(tmp_path / "v")
    assert os.listdir(tmp_path) == ["v"] and VariableStore.load(tmp_path / "v")["v"] == 1
