"""`load(mmap=True)`, and how much memory safetensors files take."""

import io
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest
import torch

import rushlight
from rushlight import serialization

SAVERS = {
    "Rushlight": lambda path: rushlight.save({"a": rushlight.arange(2.0**20), "b": rushlight.ones(0)}, path),
    "PyTorch": lambda path: torch.save({"a": torch.arange(2.0**20), "b": torch.ones(0)}, path),
    "safetensors": lambda path: serialization.save_safetensors({"a": rushlight.arange(2.0**20)}, path),
}


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("saver", SAVERS)
def test_a_mapped_tensor_takes_no_memory_and_its_writes_stay_private(saver, tmp_path):
    SAVERS[saver](path := tmp_path / "weights")
    saved = path.read_bytes()
    rushlight.load(path)  # so that all is imported
    loaded, peak = peak_of(lambda: rushlight.load(path, mmap=True)["a"])
    assert peak < 2**19 and loaded.add_(1).equal(rushlight.arange(2.0**20) + 1) and path.read_bytes() == saved


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_mapped_file_can_be_saved_over_and_is_released_with_its_tensors(tmp_path):
    SAVERS["Rushlight"](path := tmp_path / "weights")
    loaded = rushlight.load(path, mmap=True)
    rushlight.save({"a": loaded["a"][:3].clone()}, path)
    assert loaded["a"][-1] == 2**20 - 1 and str(path) in Path("/proc/self/maps").read_text()
    del loaded
    assert str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_what_cannot_be_mapped_is_read(compression, tmp_path):
    rushlight.save(rushlight.arange(9.0), stream := io.BytesIO())
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(tmp_path / "repacked", "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    for file in tmp_path / "repacked", io.BytesIO(stream.getvalue()):
        assert rushlight.load(file, mmap=True).mul_(2).tolist() == list(range(0, 18, 2))


def test_safetensors_are_streamed(tmp_path):
    tensors = {f"w{index}": rushlight.ones(1024, 512).t() for index in range(8)}  # 2 MB each, which need a copy
    serialization.save_safetensors({"warm": rushlight.ones(1)}, path := tmp_path / "weights")
    assert peak_of(lambda: serialization.save_safetensors(tensors, path))[1] < 5 * 2**20
    assert peak_of(lambda: serialization.load_safetensors(path))[1] < 19 * 2**20
