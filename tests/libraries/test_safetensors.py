import pytest

pytest.importorskip("safetensors")

import safetensors.torch
import torch


def test_a_model_is_saved_and_loaded(mode, recorded, tmp_path):
    torch.manual_seed(0)
    saved, loaded = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    safetensors.torch.save_model(saved, tmp_path / "model.safetensors")
    safetensors.torch.load_model(loaded, tmp_path / "model.safetensors")
    recorded(loaded.state_dict())


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_each_dtype_is_read_whole_and_in_slices(dtype, mode, recorded, tmp_path):
    tensors = {"x": (torch.arange(6.0).view(2, 3) * 1.7).to(getattr(torch, dtype)), "none": torch.zeros(0, 2)}
    safetensors.torch.save_file(tensors, tmp_path / "x.safetensors")
    with safetensors.safe_open(tmp_path / "x.safetensors", framework="pt") as file:
        read = [file.get_tensor("x"), file.get_slice("x")[1:, :2], file.get_tensor("none")]
    read.append(safetensors.torch.load(safetensors.torch.save(tensors))["x"])
    recorded([(str(each.dtype), list(each.shape), each.cfloat().real) for each in read])
