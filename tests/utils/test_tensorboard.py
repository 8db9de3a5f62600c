import importlib
import io
import math
import signal
import struct
import subprocess
import sys
import wave

import numpy as np
import pytest
from PIL import Image

import rushlight
from rushlight.utils.dlpack import from_dlpack, to_dlpack
from rushlight.utils.tensorboard import SummaryWriter


def events(folder):
    """Each record is a length, a checksum, an event and another checksum."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    for file in sorted(folder.glob("events.*")):
        rest = file.read_bytes()
        while rest:
            size, of_size = struct.unpack_from("<QI", rest)
            data, (of_data,) = rest[12 : 12 + size], struct.unpack_from("<I", rest, 12 + size)
            assert (of_size, of_data) == (masked_crc32c(rest[:8]), masked_crc32c(data))
            yield Event.FromString(data)
            rest = rest[16 + size :]


def logged(folder):
    return {value.tag: (event.step, value) for event in events(folder) for value in event.summary.value}


def steps(folder):
    return sorted(event.step for event in events(folder) if event.summary.value)


def picture(value):
    return Image.open(io.BytesIO(value.image.encoded_image_string))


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
    assert logged(tmp_path / "pair_a")["pair"][1].simple_value == 1
    assert logged(tmp_path / "trial")["best"][1].simple_value == 6


def test_everything_is_written_after_flush(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for step in range(30):
            writer.add_scalar("loss", 1, step)
            writer.add_scalars("pair", {"a": 1}, step)
            writer.flush()
            assert steps(tmp_path) == steps(tmp_path / "pair_a") == list(range(step + 1))


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_forked_child_and_a_killed_parent_lose_nothing(tmp_path):
    code = (
        "import os, rushlight\n"
        "writer = rushlight.utils.tensorboard.SummaryWriter('.')\n"
        "writer.add_scalar('x', 1, 0)\n"
        "child = os.fork()\n"
        "for step in range(1 + bool(child), 201, 2): writer.add_scalar('x', 1, step)\n"
        "if child: os.wait(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    assert steps(tmp_path) == list(range(201))


def test_writers_of_one_folder_keep_each_others_events(tmp_path):
    for step in (0, 2):
        with SummaryWriter(tmp_path) as writer:
            writer.add_scalar("loss", 1, step)
        with writer:
            writer.add_scalar("loss", 1, step + 1)
    assert steps(tmp_path) == [0, 1, 2, 3]


def test_tags_are_kept_as_given(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("/top-1 (%)", 1)
        writer.add_scalar("/top-1 [%]", 2)
        writer.add_histogram("a b", rushlight.ones(3))
        writer.add_image("c+d", rushlight.ones(1, 2, 2))
        writer.add_image_with_boxes("e f", rushlight.ones(3, 9, 9), rushlight.tensor([[1, 1, 5, 5]]))
        writer.add_hparams({}, {"best @5": 1}, run_name="trial")
    assert list(logged(tmp_path)) == ["/top-1 (%)", "/top-1 [%]", "a b", "c+d", "e f"]
    assert "best @5" in logged(tmp_path / "trial")


def test_images_videos_and_sounds_are_clamped(tmp_path):
    row = rushlight.tensor([[-0.1, 0.2, 1.01, math.inf, math.nan]])
    with SummaryWriter(tmp_path) as writer:
        writer.add_image("image", row, dataformats="HW")
        writer.add_images("list", [row[None], row[None]], dataformats="CHW")
        writer.add_video("video", rushlight.stack([row, 1 - row]).view(1, 2, 1, 1, 5))
        writer.add_audio("sound", row)
    found, levels = logged(tmp_path), [0, 51, 255, 255, 0]
    for tag, expected in {"image": levels, "list": levels * 2, "video": levels}.items():
        assert np.array(picture(found[tag][1]).convert("L")).tolist() == [expected]
    assert picture(found["video"][1]).n_frames == 2
    with wave.open(io.BytesIO(found["sound"][1].audio.encoded_audio_string)) as sound:
        assert np.frombuffer(sound.readframes(9), np.int16).tolist() == [-3276, 6553, 32767, 32767, 0]


def test_no_hyperparameter_is_dropped(tmp_path):
    from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"a": np.int64(3), "b": rushlight.tensor([0.5]), "c": (1, 2)}, {}, run_name="trial")
    content = logged(tmp_path / "trial")["_hparams_/session_start_info"][1].metadata.plugin_data.content
    stored = HParamsPluginData.FromString(content).session_start_info.hparams
    assert (stored["a"].number_value, stored["b"].number_value, stored["c"].string_value) == (3, 0.5, "(1, 2)")


def test_an_embedding_keeps_a_row_for_each_point_and_its_tag_as_text(tmp_path):
    images = rushlight.tensor([7, 200], dtype=rushlight.uint8).view(2, 1, 1, 1)
    for tag in ("first", 'a/"b"'):
        with SummaryWriter(tmp_path) as writer:
            writer.add_embedding(rushlight.eye(2), ["\n", "x\ty"], images, 4, tag)
    folder = tmp_path / "00004" / "first"
    assert (folder / "tensors.tsv").read_text() == "1.0\t0.0\n0.0\t1.0\n"
    assert (folder / "metadata.tsv").read_text().splitlines() == [r"\n", r"x\ty"]
    with Image.open(folder / "sprite.png") as sprite:
        assert np.array(sprite.convert("L")).tolist() == [[7, 200], [0, 0]]
    config = (tmp_path / "projector_config.pbtxt").read_text()
    assert 'tensor_name: "first:00004"' in config and r'tensor_name: "a/\"b\":00004"' in config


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


def test_summaries_of_hyperparameters_can_be_written_to_the_runs_own_file(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for summary in rushlight.utils.tensorboard.summary.hparams({"rate": rushlight.tensor(0.5)}, {"reward": 0}):
            writer.file_writer.add_summary(summary)
    assert set(logged(tmp_path)) == {
        f"_hparams_/{tag}" for tag in ("experiment", "session_start_info", "session_end_info")
    }
