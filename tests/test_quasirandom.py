import pytest
import torch
from support.comparison import assert_same

import rushlight


@pytest.mark.parametrize("options", [{}, {"scramble": True}, {"scramble": True, "seed": 3}], ids=str)
def test_the_points_are_pytorchs(options):
    def points(library):
        library.manual_seed(0)
        engine = library.quasirandom.SobolEngine(5, **options)
        drawn = [engine.draw_base2(2), engine.draw(7, dtype=library.float64), engine.fast_forward(9).draw()]
        return *drawn, engine.num_generated, engine.reset().draw(2, out=library.empty(0)), library.rand(2)

    assert_same(points(rushlight), points(torch))


def test_bad_sizes_are_refused():
    with pytest.raises(ValueError, match="from 1 to 21201, got 0"):
        rushlight.quasirandom.SobolEngine(0)
    with pytest.raises(ValueError, match="5 points in all"):
        rushlight.quasirandom.SobolEngine(2).fast_forward(1).draw_base2(2)
