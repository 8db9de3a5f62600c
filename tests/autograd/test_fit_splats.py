import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

import rushlight


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fit_splats.py"))


def scene():
    """The second splat is opaque enough to be clamped at its centre."""
    rushlight.manual_seed(0)
    means, colours = rushlight.rand(3, 2).double() - 0.5, rushlight.rand(3, 3).double()
    conics = rushlight.tensor([[3.0, 0.5, 2.0], [1.0, -0.2, 1.5], [4.0, 1.0, 5.0]]).double()
    return [each.requires_grad_() for each in (means, conics, colours, rushlight.tensor([0.6, 1.5, 0.8]).double())]


def test_the_backward_matches_finite_differences(example):
    assert rushlight.autograd.gradcheck(example["Rasterize"].apply, (*scene(), example["pixel_centres"](4, 3).double()))


def test_splats_are_composited_front_to_back(example):
    means, pixels = rushlight.zeros(2, 2), rushlight.zeros(1, 2)
    colours, opacities = rushlight.tensor([[1.0, 0, 0], [0, 1, 0]]), rushlight.tensor([0.25, 1.0])
    image, alpha = example["Rasterize"].apply(means, rushlight.ones(2, 3), colours, opacities, pixels)
    assert image[0].tolist() == pytest.approx([0.25, 0.75 * 0.999, 0])
    assert alpha.item() == pytest.approx(1 - 0.75 * 0.001)


@pytest.mark.parametrize("own_picture", [False, True])
def test_fitting_raises_the_psnr_and_saves_a_png(example, own_picture, tmp_path, capsys):
    Image.radial_gradient("L").resize((32, 24)).save(tmp_path / "given.jpg")
    arguments = [str(tmp_path / "given.jpg"), "--eager"] if own_picture else []
    example["main"]([*arguments, "--size=16", "--splats=16", "--steps=40", f"--out={tmp_path / 'out.png'}"])
    first, last = map(float, re.findall(r"PSNR (\S+)", capsys.readouterr().out))
    assert last > first + 3
    with Image.open(tmp_path / "out.png") as saved:
        assert (saved.format, saved.size) == ("PNG", (16, 12) if own_picture else (16, 16))


def test_an_unreadable_picture_gets_one_clear_line(example, tmp_path, capsys):
    with pytest.raises(SystemExit):
        example["main"]([str(tmp_path / "missing.png")])
    assert "cannot read the picture" in capsys.readouterr().err
