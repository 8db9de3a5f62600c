import importlib
import struct
import subprocess
import sys

import numpy as np
import pytest

import rushlight
from rushlight.utils.dlpack import from_dlpack, to_dlpack
from rushlight.utils.tensorboard import SummaryWriter


def logged(folder):
    """Each record is a length, a checksum, an event and another checksum."""
    from tensorboardX.proto.event_pb2 import Event

    (file,) = folder.glob("events.*")
    rest, found = file.read_bytes(), {}
    while rest:
        (size,) = struct.unpack_from("<Q", rest)
        event, rest = Event.FromString(rest[12 : 12 + size]), rest[16 + size :]
        found |= {value.tag: (event.step, value) for value in event.summary.value}
    return found


def test_tensors_are_logged_whatever_their_history_and_dtype(tmp_path):
    weight = rushlight.tensor([1.0, 2.0, 6.0], requires_grad=True)
    with SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("loss", weight.mean(), rushlight.tensor(7))
        writer.add_histogram("weight", values=weight.bfloat16(), global_step=2)
        writer.add_images("batch", rushlight.ones(2, 1, 4, 5))
        writer.add_text("note", "fine")
        writer.add_scalars("pair", {"a": weight[0]}, 1)
        writer.add_hparams({"rate": 0.1, "unset": None}, {"best": weight.max()}, run_name="trial")
    found = logged(tmp_path)
    assert (found["loss"][0], found["loss"][1].simple_value) == (7, 3)
    assert (found["weight"][1].histo.num, found["weight"][1].histo.sum) == (3, 9)
    assert (found["batch"][1].image.height, found["batch"][1].image.width) == (4, 10)
    assert found["note/text_summary"][1].tensor.string_val == [b"fine"]
    assert logged(tmp_path / "pair" / "a")["pair"][1].simple_value == 1
    assert logged(tmp_path / "trial")["best"][1].simple_value == 6


def test_logging_does_not_import_pytorch(tmp_path):
    code = (
        "import sys, rushlight\n"
        "with rushlight.utils.tensorboard.SummaryWriter() as writer: writer.add_scalar('x', rushlight.ones(1))\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


def test_without_tensorboardx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    monkeypatch.delitem(sys.modules, "rushlight.utils.tensorboard")
    with pytest.raises(ImportError, match=r"rushlight\[tensorboard\]"):
        importlib.import_module("rushlight.utils.tensorboard")


def test_a_dlpack_capsule_shares_memory():
    x = rushlight.zeros(3)
    from_dlpack(to_dlpack(x))[1] = 5
    np.testing.assert_array_equal(x, [0, 5, 0])
