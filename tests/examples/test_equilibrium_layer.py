import re
import runpy
import types
from pathlib import Path

import pytest
from support.comparison import assert_same

import rushlight

PATH = Path(__file__).parents[2] / "examples" / "equilibrium_layer.py"
example = types.SimpleNamespace(**runpy.run_path(str(PATH)))


def test_the_solver_stops_when_it_is_done_and_has_the_implicit_gradient():
    solve, counts = example.build_solver(), []
    for scale in (0.5, 100):
        load, stiffness = (rushlight.linspace(-1, 1, 6).view(2, 3) * scale).requires_grad_(), rushlight.rand(3) + 0.5
        (z,), (count,) = solve(load, stiffness)
        counts.append(count)
        assert_same(z + stiffness * z**3, load)
        assert rushlight.allclose(rushlight.autograd.grad(z.sum(), load)[0], 1 / (1 + 3 * stiffness * z**2), rtol=1e-3)
    assert 0 < counts[0] < counts[1] < example.MOST_ITERATIONS


@pytest.mark.parametrize("options", [[], ["--eager"]])
def test_it_learns(options, capsys):
    example.main(["--steps", "150", *options])
    first, *_, held_out, naive = map(float, re.findall(r"(?:loss|against) ([\d.]+)", capsys.readouterr().out))
    assert held_out < min(first / 10, naive / 2)
