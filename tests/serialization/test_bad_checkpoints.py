import io
import pickle
import random
import struct
import zipfile
from pathlib import Path

import pytest
import torch

import rushlight
from rushlight.errors import CheckpointError

FIXTURES = Path(__file__).parent / "fixtures"


def written(is_zip):
    state = torch.nn.BatchNorm1d(2).state_dict()
    buffer = io.BytesIO()
    value = [state, torch.nn.Parameter(torch.ones(2, 3).t()), torch.Size([1]), torch.device("cpu"), {b"a"}]
    torch.save(value, buffer, _use_new_zipfile_serialization=is_zip)
    return buffer.getvalue()


def archive(records):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name, contents in records.items():
            file.writestr(f"archive/{name}", contents)
    return buffer.getvalue()


def records_of(contents):
    with zipfile.ZipFile(io.BytesIO(contents)) as file:
        return {name.removeprefix("archive/"): file.read(name) for name in file.namelist()}


def tensor_pickle(count, offset, size, stride):
    storage = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI%d\ntQ" % count
    return b"ctorch._utils\n_rebuild_tensor_v2\n(%sI%d\n(I%d\nt(I%d\ntI00\nNtR." % (storage, offset, size, stride)


def with_tensor(*fields):
    return archive({"data.pkl": tensor_pickle(*fields), "data/0": struct.pack("<2f", 1, 2)})


def oversized_record():
    contents = bytearray(with_tensor(2, 0, 2, 1))
    struct.pack_into("<I", contents, contents.rindex(b"PK\1\2") + 24, 2**31)
    return bytes(contents)


ZIP, STREAM = written(True), written(False)
SAFETENSORS = (FIXTURES / "whole.safetensors").read_bytes()
BAD_FILES = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9000\n",
    "web page": b"\n<!DOCTYPE html>\n<html>",
    "not a checkpoint in any format": b"hello",
    "plain pickle": pickle.dumps({}),
    "zip archive, but not a checkpoint": archive({"a.npy": b""}),
    "TorchScript": archive({"data.pkl": b"N.", "constants.pkl": b""}),
    "truncated or damaged: the directory": ZIP[:-30],
    "truncated: it ends in the middle of a tensor": STREAM[:-1],
    "truncated: its pickle": STREAM[:200],
    "truncated or damaged, or is not a safetensors": SAFETENSORS[:-1],
    "'data/0' is damaged": with_tensor(2, 0, 2, 1).replace(struct.pack("<f", 2), struct.pack("<f", 3)),
    "no record 'data/0'": archive({"data.pkl": tensor_pickle(2, 0, 2, 1)}),
    "claims 2147483648 bytes": oversized_record(),
    "a storage claims 4000000000000 bytes": STREAM[: STREAM.index(b"uu.") + 3] + tensor_pickle(10**12, 0, 1, 1),
    "should have 4000000000000 bytes": with_tensor(10**12, 0, 2, 1),
    "does not fit in its storage": with_tensor(2, 1, 2, 1),
    "description of a tensor is malformed": with_tensor(2, 1, 2, -1),
    "no memory could hold": with_tensor(2, 0, 2**62, 0),
    "cannot be rebuilt": archive({"data.pkl": b"ctorch\ndevice\n(V?\ntR."}),
    "quantized tensor": archive({"data.pkl": b"ctorch._utils\n_rebuild_qtensor\n."}),
    "torch.complex32, which Rushlight lacks": archive({"data.pkl": b"ctorch\ncomplex32\n."}),
}


def test_the_files_are_sound_before_they_are_spoiled():
    assert rushlight.load(io.BytesIO(with_tensor(2, 1, 1, 1))).tolist() == [2]


@pytest.mark.parametrize("cause", BAD_FILES)
def test_an_error_names_the_file_and_the_cause(cause, tmp_path):
    (tmp_path / "model.pt").write_bytes(BAD_FILES[cause])
    with pytest.raises(CheckpointError, match=rf"^cannot load '.*model\.pt': .*{cause}"):
        rushlight.load(tmp_path / "model.pt")


@pytest.mark.parametrize(
    "program",
    [
        b"cos\nmkdir\n(Vmade\ntR.",
        b"(Vmade\nios\nmkdir\n.",
        b"ctorch\nsave\n(NVmade\ntR.",
        b"ctorch\nTensor.__class__\n.",
        b"ctorch\nTensor\n(N}Vmade\nI1\nstb.",
        b"ctorch\nfloat32\n(N}Vitemsize\nI1\nstb.",
        b"ctorch\nTensor\n(I1000\ntR.",
        b"cbuiltins\nbytearray\n(I1000\ntR.",
        b"c_codecs\nencode\n(Va\nVrot13\ntR.",
        b"\x82\x01.",
    ],
)
def test_a_pickle_may_not_do_more_than_build_data(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pickle.UnpicklingError, match="Weights only load failed"):
        rushlight.load(io.BytesIO(archive({"data.pkl": program})))
    assert not list(tmp_path.iterdir())
    assert not hasattr(rushlight.Tensor, "made")


def mutated(contents, chance):
    result = bytearray(contents)
    for _ in range(chance.choice([1, 1, 2, 5])):
        start, other = chance.randrange(len(result) + 1), chance.randrange(len(contents))
        removed, inserted = chance.choice(
            [
                (1, chance.randbytes(1)),
                (1, chance.randbytes(1)),
                (4, chance.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0"])),
                (chance.randrange(8), b""),
                (chance.randrange(2), contents[other : other + chance.randrange(40)]),
                (len(result) if chance.random() < 0.2 else 0, b""),
            ]
        )
        result[start : start + removed] = inserted
    return bytes(result)


def mutated_pickle(chance):
    """Inside a sound archive, since a checksum would catch the change first."""
    records = records_of(ZIP)
    return archive(records | {"data.pkl": mutated(records["data.pkl"], chance)})


MUTATORS = {
    "zip": lambda chance: mutated(ZIP, chance),
    "pickle": mutated_pickle,
    "stream": lambda chance: mutated(STREAM, chance),
    "safetensors": lambda chance: mutated(SAFETENSORS, chance),
}


@pytest.mark.parametrize("kind", MUTATORS)
def test_a_mutated_file_loads_or_is_refused(kind, tmp_path):
    chance, refused = random.Random(0), 0
    for _ in range(300):
        (tmp_path / "mutated").write_bytes(MUTATORS[kind](chance))
        try:
            rushlight.load(tmp_path / "mutated")
        except CheckpointError:
            refused += 1
    assert 150 < refused < 300
