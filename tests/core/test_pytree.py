import dataclasses
from collections import OrderedDict, defaultdict, namedtuple

import pytest

from rushlight._core.layout import Size
from rushlight._core.pytree import flatten, tree_map, unflatten

Point = namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Doubled:
    value: int

    def __post_init__(self):
        object.__setattr__(self, "value", self.value * 2)


def test_a_tree_comes_back_with_its_types():
    tree = [1, (2, Point(3, {"b": 4, "a": None})), OrderedDict(k=Doubled(3)), ()]
    leaves, spec = flatten(tree)
    assert leaves == [1, 2, 3, 4, None, 6]
    assert repr(unflatten(spec, leaves)) == repr(tree)


def test_specs_tell_structures_apart():
    trees = [(1, 2), [1, 2], Point(1, 2), {"a": 1, "b": 2}, {"b": 1, "a": 2}, ((1,), 2), 1]
    assert len({flatten(tree)[1] for tree in trees}) == len(trees)


def test_what_holds_more_than_its_items_is_a_leaf():
    annotated = Doubled(1)
    object.__setattr__(annotated, "note", "extra")
    for leaf in (Size((1, 2)), defaultdict(list), annotated, Doubled):
        assert flatten(leaf) == ([leaf], None)


def test_mapping_over_several_trees():
    assert tree_map(lambda a, b: a + b, {"k": [1, 2]}, {"k": [10, 20]}) == {"k": [11, 22]}
    with pytest.raises(ValueError, match="structure"):
        tree_map(max, [1], (1,))


@pytest.mark.parametrize("leaves", [[1], [1, 2, 3]])
def test_the_leaves_must_fit(leaves):
    with pytest.raises(ValueError, match="leaves"):
        unflatten(flatten((0, 0))[1], leaves)
