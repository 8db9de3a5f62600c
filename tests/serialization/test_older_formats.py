"""Tar checkpoints, zipped ones, and those of devices whose tensors have no storage."""

import collections
import copyreg
import io
import pickle
import random
import struct
import tarfile
import warnings
import zipfile

import numpy as np
import pytest
import torch

import rushlight
from rushlight.errors import CheckpointError


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


class Reference(int):
    """The key of a tensor in a tar checkpoint."""


class OldParameter(torch.nn.Parameter):
    def __reduce_ex__(self, protocol):
        return copyreg.__newobj__, (OldParameter,), (Reference(3), None, None, True, False)


def tar_members(location="cpu"):
    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return str(int(value)) if type(value) is Reference else None

    def dumps(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    main = io.BytesIO()
    Pickler(main, 2).dump(collections.OrderedDict(weight=OldParameter(), row=Reference(4)))
    old_name = f"{__name__}\nOldParameter".encode()
    return {
        "sys_info": dumps({"protocol_version": 1000}),
        "pickle": main.getvalue().replace(old_name, b"torch.nn.parameter\nParameter"),
        "tensors": dumps(2, (3, 1, torch.FloatTensor))
        + struct.pack("<6q", 2, 2, 2, 1, 2, 0)
        + dumps((4, 2, torch.FloatTensor))
        + struct.pack("<4q", 1, 2, 1, 1),
        "storages": dumps(1, (1, location, torch.FloatStorage))
        + struct.pack("<q4f", 4, 1, 2, 3, 4)
        + dumps([(2, 1, 1, 3)]),
    }


def tarred(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), 0.5
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def described(state):
    return {name: (type(each).__name__, each.requires_grad, each.tolist()) for name, each in state.items()}


EXPECTED = {"weight": ("Parameter", True, [[1, 3], [2, 4]]), "row": ("Tensor", False, [3, 4])}


@pytest.mark.parametrize("library", [torch, rushlight])
@pytest.mark.parametrize("location", ["cpu", "cuda:0"])
def test_a_tar_checkpoint_needs_permission(library, location, tmp_path):
    (path := tmp_path / "a.pth").write_bytes(tarred(tar_members(location)))
    with pytest.raises(RuntimeError, match="weights_only"):
        library.load(path, "cpu")
    with warnings.catch_warnings(action="ignore"):
        state = library.load(path, "cpu", weights_only=False)
    assert described(state) == EXPECTED
    state["row"][0] = 9
    assert state["weight"][0, 1].item() == 9


def test_a_mutated_tar_checkpoint_loads_or_is_refused(tmp_path):
    chance, refused = random.Random(0), 0
    for _ in range(300):
        members = tar_members()
        data = bytearray(members[name := chance.choice(["pickle", "tensors", "storages"])])
        data[chance.randrange(len(data))] = chance.randrange(256)
        (tmp_path / "a.pth").write_bytes(tarred(members | {name: data})[: chance.choice([None] * 5 + [3000, 7700])])
        try:
            rushlight.hub.load_state_dict_from_url("file:///a.pth", tmp_path)
        except CheckpointError:
            refused += 1
    assert 150 < refused < 300


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("kind", ["tar", "stream", "zip"])
def test_hub_reads_every_format_zipped_or_not(kind, is_zipped, tmp_path):
    contents = tarred(tar_members())
    if kind != "tar":
        state = {"weight": torch.nn.Parameter(torch.tensor([[1.0, 3], [2, 4]])), "row": torch.tensor([3, 4])}
        torch.save(state, file := io.BytesIO(), _use_new_zipfile_serialization=kind == "zip")
        contents = file.getvalue()
    (path := tmp_path / "a.pth").write_bytes(contents)
    if is_zipped:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("inner.pth", contents)
    assert described(rushlight.hub.load_state_dict_from_url(path.as_uri(), tmp_path)) == EXPECTED
    assert list(tmp_path.iterdir()) == [path]


def test_hub_runs_no_code_of_a_tar_checkpoint_by_default(tmp_path):
    (path := tmp_path / "a.pth").write_bytes(tarred(tar_members() | {"pickle": b"cbuiltins\nlen\n(Vab\ntR."}))
    with pytest.raises(CheckpointError, match=r"builtins\.len"):
        rushlight.hub.load_state_dict_from_url(path.as_uri(), tmp_path)
    with pytest.raises(CheckpointError, match="tar archive"):
        rushlight.hub.load_state_dict_from_url(path.as_uri(), tmp_path, weights_only=True)
    assert rushlight.hub.load_state_dict_from_url(path.as_uri(), tmp_path, weights_only=False) == 2


@pytest.mark.parametrize("map_location", ["cpu", {"xla:0": "cpu"}])
@pytest.mark.parametrize("form", ["cpu_tensor", "numpy"])
def test_a_checkpoint_from_xla(form, map_location, tmp_path):
    data = np.array([1.5, 2], np.float32) if form == "numpy" else torch.tensor([1.5, 2]).bfloat16()
    rebuild = getattr(torch._utils, f"_rebuild_device_tensor_from_{form}")
    on_xla = Reduced(rebuild, (data, torch.bfloat16, "xla:0", False))
    value = {"plain": on_xla, "weight": Reduced(torch._utils._rebuild_parameter, (on_xla, True, {}))}
    torch.save(value, path := tmp_path / "a.pt")
    ours, theirs = (each.load(path, map_location, weights_only=form != "numpy") for each in (rushlight, torch))
    assert described(ours) == described(theirs)
    assert (ours["weight"].dtype, ours["weight"].tolist()) == (rushlight.bfloat16, [1.5, 2])
    with pytest.raises(RuntimeError, match="'xla:0' is not available; pass map_location='cpu'"):
        rushlight.load(path, weights_only=False)
