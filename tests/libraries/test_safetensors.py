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
