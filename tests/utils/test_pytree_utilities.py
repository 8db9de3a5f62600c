"""`utils._pytree`, against PyTorch's."""

import dataclasses
import time
from collections import OrderedDict, defaultdict, deque, namedtuple
from importlib import import_module

import pytest
from support.compiled import outcome
from support.scenarios import Scenarios, assert_agrees

scenario = Scenarios()
Point = namedtuple("Point", "x y")
TREE = (
    {"b": 1, "a": [2, None]},
    defaultdict(list, c=3),
    deque([4, (5,)], 3),
    Point(6, ()),
    OrderedDict(d=7),
    {8},
    dataclasses.make_dataclass("Record", ["a"])(9),
)


def pytree_of(library):
    return import_module(f"{library.__name__}.utils._pytree")


def registered_box(pytree):
    class Box:
        def __init__(self, value, label):
            self.value, self.label = value, label

    pytree.register_pytree_node(Box, lambda box: ([box.value], [box.label]), lambda values, rest: Box(*values, *rest))
    return Box


@scenario
def containers(library, make):
    pytree = pytree_of(library)
    leaves, spec = pytree.tree_flatten(TREE)
    described = [(each.type.__name__, each.context, each.num_nodes) for each in spec.children()[:5]]
    same = spec == pytree.tree_structure(TREE), hash(spec) == hash(pytree.tree_structure(TREE))
    return repr([spec.unflatten(leaves[::-1]), described, spec.num_leaves, same, pytree.treespec_pprint(spec)])


@scenario
def sizes_and_the_results_of_ops(library, make):
    pytree, x = pytree_of(library), make(2, 3)
    result, shape = pytree.tree_map(lambda leaf: leaf * 2, (x.max(0), x.shape))
    values = result, Point(1, 2), Point, time.gmtime(0), (1,)
    return result.values, tuple(shape), [(pytree.is_namedtuple(each), pytree.is_structseq(each)) for each in values]


@scenario
def paths(library, make):
    pytree = pytree_of(library)
    found = [(pytree.keystr(path), pytree.key_get(TREE, path)) for path, _ in pytree.tree_flatten_with_path(TREE)[0]]
    return repr([found, pytree.tree_map_with_path(lambda path, *leaves: (path, leaves), TREE, TREE)])


@scenario
def several_trees(library, make):
    pytree, first = pytree_of(library), {"a": 1, "b": [2]}
    others = {"b": [(3, 4)], "a": [5]}, OrderedDict(first), {"a": 1}, {"a": 1, "b": (2,)}, {"a": 1, "b": [2, 3]}
    return repr([outcome(pytree.tree_map, lambda *pair: pair, first, other) for other in others])


@scenario
def questions(library, make):
    pytree, seen = pytree_of(library), []
    return (
        pytree.tree_map_only_(int, seen.append, TREE) is TREE,
        seen,
        [pytree.tree_all(bool, TREE), pytree.tree_any(bool, TREE), pytree.tree_is_leaf(deque())],
        [pytree.tree_all_only(int, bool, TREE), pytree.tree_any_only(str, bool, TREE)],
        pytree.arg_tree_leaves([1], k=(2,)),
        outcome(pytree.tree_unflatten, [1], pytree.tree_structure(TREE)),
    )


@scenario
def registered_classes(library, make):
    pytree, record = pytree_of(library), dataclasses.make_dataclass("Record", ["a", "b"])
    box = registered_box(pytree)
    pytree.register_dataclass(record)
    mapped = pytree.tree_map(lambda leaf: -leaf, box(record(1, None), "label"))
    refusals = outcome(pytree.register_pytree_node, box, None, None), outcome(pytree.tree_leaves_with_path, mapped)
    return repr([mapped.value, mapped.label, pytree.tree_leaves_with_path(mapped.value)]), refusals


@scenario
def transforms_take_them_apart_too(library, make):
    box, func = registered_box(pytree_of(library)), library.func
    gradient = func.grad(lambda tree: tree.value["w"].square().sum())(box(defaultdict(list, w=make(2)), "label"))
    mapped = func.vmap(lambda pair: box(pair[0] * pair[1], "label"), (deque([0, None]),))(deque([make(3), make(2)]))
    slope = func.jvp(lambda tree: box(tree.value.sin(), 1), (box(make(2), 0),), (box(make(2), 0),))[1]
    return gradient.value["w"], gradient.label, mapped.value, slope.value


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)
