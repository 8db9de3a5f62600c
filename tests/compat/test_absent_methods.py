import pytest

import rushlight
from rushlight.compat._absent_methods import ABSENT_METHODS


@pytest.mark.parametrize("owner", [rushlight.Tensor, rushlight.ones(1), rushlight.nn.Parameter(rushlight.ones(1))])
def test_each_says_that_rushlight_lacks_it(owner):
    for name in ABSENT_METHODS:
        with pytest.raises(AttributeError, match=rf"Rushlight has no 'Tensor\.{name}'"):
            getattr(owner, name)


def test_a_script_can_supply_its_own():
    x = rushlight.ones(1)
    x.coalesce = lambda: x
    assert x.coalesce() is x
