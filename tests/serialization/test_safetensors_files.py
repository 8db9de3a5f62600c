import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import rushlight
from rushlight.errors import CheckpointError
from rushlight.serialization import load_safetensors, save_safetensors

FIXTURES = Path(__file__).parent / "fixtures"
INDEX = "model.safetensors.index.json"
SECOND = "model-00002-of-00002.safetensors"


def weights(library):
    grid = library.arange(6.0).view(2, 3)
    return {
        "transposed": grid.t(),
        "tied": grid,
        "wide": library.tensor([2.0**40, -1.5]).bfloat16(),
        "count": library.tensor(7),
        "mask": grid[0] > 0,
        "empty": library.zeros(0, 2),
    }


def described(tensors):
    return {name: (str(each.dtype), tuple(each.shape), each.tolist()) for name, each in tensors.items()}


EXPECTED = described(weights(torch))


@pytest.fixture
def shards(tmp_path):
    return Path(shutil.copytree(FIXTURES / "sharded", tmp_path / "sharded"))


def test_pytorch_reads_ours(tmp_path):
    save_safetensors(weights(rushlight), tmp_path / "a.safetensors", {"step": "3"})
    assert described(safetensors.torch.load_file(tmp_path / "a.safetensors")) == EXPECTED
    with safetensors.safe_open(tmp_path / "a.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt", "step": "3"}


def test_we_read_pytorchs(tmp_path):
    packed = {name: each.contiguous().clone() for name, each in weights(torch).items()}
    safetensors.torch.save_file(packed, tmp_path / "a.safetensors")
    assert described(load_safetensors(tmp_path)) == described(rushlight.load(tmp_path / "a.safetensors")) == EXPECTED
    assert load_safetensors(tmp_path)["count"].add_(1).item() == 8


@pytest.mark.parametrize("name", ["whole.safetensors", "sharded", f"sharded/{INDEX}"])
def test_files_from_the_first_release_still_open(name):
    assert described(load_safetensors(FIXTURES / name)) == EXPECTED


def test_shards_keep_to_their_size_and_the_order_of_the_names(tmp_path):
    save_safetensors(weights(rushlight), tmp_path / INDEX, max_shard_size=48)
    index = json.loads((tmp_path / INDEX).read_text())
    assert index["metadata"] == {"total_size": 63}
    assert set(safetensors.torch.load_file(tmp_path / SECOND)) == {"wide", "count", "mask", "empty"}
    assert list(described(load_safetensors(tmp_path)).items()) == list(EXPECTED.items())


def test_a_failure_in_a_later_shard_replaces_no_file(shards, monkeypatch):
    before = {path: path.read_bytes() for path in shards.iterdir()}
    syncs = iter([None, OSError(5, "Input/output error")])

    def sync(descriptor):
        if error := next(syncs, None):
            raise error

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="Input/output"):
        save_safetensors({name: rushlight.ones(12) for name in "ab"}, shards / INDEX, max_shard_size=48)
    assert {path: path.read_bytes() for path in shards.iterdir()} == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"extra": SECOND}, "lists 'extra', which is not in its shard"),
        ({"count": "gone.safetensors"}, r"shards \['gone.safetensors'\] are missing"),
        ({"count": f"../sharded/{SECOND}"}, "outside its folder"),
        ({"count": 1}, "not an index"),
    ],
)
def test_an_index_must_fit_its_shards(shards, change, cause):
    places = json.loads((shards / INDEX).read_text())["weight_map"]
    (shards / INDEX).write_text(json.dumps({"weight_map": places | change}))
    with pytest.raises(CheckpointError, match=f"{INDEX}': .*{cause}"):
        load_safetensors(shards)


def test_a_bad_shard_is_named(shards):
    (shards / SECOND).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(CheckpointError, match=f"{SECOND}': it is a Git LFS pointer"):
        load_safetensors(shards)


def test_a_folder_must_hold_one_checkpoint(shards):
    shutil.copy(FIXTURES / "whole.safetensors", shards)
    with pytest.raises(CheckpointError, match="name one of"):
        load_safetensors(shards)
    for name in (INDEX, "whole.safetensors"):
        (shards / name).unlink()
    with pytest.raises(CheckpointError, match="no index"):
        load_safetensors(shards)


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(TypeError, match="'epoch': int"):
        save_safetensors({"epoch": 3}, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match=r"index\.json"):
        save_safetensors({}, tmp_path / "a.safetensors", max_shard_size=1)
    assert not list(tmp_path.iterdir())
