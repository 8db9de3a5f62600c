import gzip
import platform
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.export import build

EXAMPLE = Path(__file__).parents[2] / "examples" / "deploy"


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="runs x86-64 code for Linux")
def test_the_c_program_makes_the_models_predictions(tmp_path, monkeypatch):
    labels = np.arange(10)
    images = np.zeros((10, 28, 28))
    images[labels, 2 * labels + 4] = 255
    for split in ("train", "t10k"):
        write_idx(tmp_path / f"{split}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"{split}-labels-idx1-ubyte.gz", labels)
    monkeypatch.setattr(sys, "argv", ["train_and_export.py", str(tmp_path), "--steps", "20", "--data", str(tmp_path)])
    runpy.run_path(str(EXAMPLE / "train_and_export.py"), run_name="__main__")

    command = build(tmp_path / "x86-64", ["-I.", EXAMPLE / "predict.c", "net.o"])
    ran = subprocess.run(command, input=(tmp_path / "images.bin").read_bytes(), capture_output=True, check=True)
    assert ran.stdout == (tmp_path / "expected.txt").read_bytes()
    assert len(set(ran.stdout.split())) > 5
