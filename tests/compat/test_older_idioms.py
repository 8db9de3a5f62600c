"""Spellings and module paths that PyTorch has outgrown or keeps private, and that scripts still use."""

import collections
import dataclasses

import pytest
import torch
from support.comparison import assert_same
from torch.utils import _pytree as their_pytree

import rushlight
from rushlight._torch_names import look_up

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*deprecated")

IDIOMS = {
    "add": lambda t, x, y: (t.add(x, 2, y), x.add(-0.5, y), x.sub(t.tensor(3.0), y), t.add(x, 2, 3)),
    "add_": lambda t, x, y: (x.add_(-0.1, y).clone(), x.sub_(2, y)),
    "add_out": lambda t, x, y: (t.add(x, 2, y, out=y), y),
    "addcmul": lambda t, x, y: (t.addcmul(x, 0.1, y, y), x.addcmul_(0.2, y, y).addcdiv_(-0.3, y, y.exp())),
    "addmm": lambda t, x, y: (t.addmm(2, x, 3, y, x), t.addmm(2, x, y, x), x.addmm(2, y, x), x.addmm_(1, -2, y, y)),
    "addmv": lambda t, x, y: (t.addmv(2, x[0], 3, y, x[1]), x.addr(2, 3, y[0], y[1])),
    "baddbmm": lambda t, x, y: (t.baddbmm(2, x[None], 3, y[None], y[None]), x.addbmm(2, 3, y[None], y[None])),
    "range": lambda t, x, y: (t.range(1, 4), t.range(0, 0.3, 0.1), t.range(2, 2), t.range(5, 0, -2, dtype=t.long)),
    "storage": lambda t, x, y: (
        *(x[1].storage().size(), x.T.storage()[1], x.storage().nbytes(), list(x.long().storage())),
        *(x[1].storage().data_ptr() == x.data_ptr(), repr(x.storage()), x[2].storage().__setitem__(0, 7), x),
    ),
    "is_inference": lambda t, x, y: (x.is_inference(), t.is_inference(x)),
    "rms_norm": lambda t, x, y: t.nn.RMSNorm(3)(x=x),
    "stateless": lambda t, x, y: t.nn.utils.stateless.functional_call(t.nn.Linear(3, 3), {"weight": y}, x),
    "functional": lambda t, x, y: (t.functional.norm(x), t.functional.F.relu(y)),
    "collate": lambda t, x, y: t.utils.data._utils.collate.default_collate([x, y]),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_gives_pytorchs_result(name):
    def result(library):
        library.manual_seed(0)
        return IDIOMS[name](library, library.randn(3, 3), library.randn(3, 3))

    assert_same(result(rushlight), result(torch))


def test_a_scale_is_a_number_and_is_given_once():
    x = rushlight.ones(2)
    for call in lambda: x.add(x, x), lambda: x.add(2, x, alpha=2), lambda: x.mul(2, x):
        with pytest.raises(TypeError, match="takes at most 2 positional arguments, got 3"):
            call()


def test_naming_an_attention_kernel_changes_nothing():
    attention, x = rushlight.nn.attention, rushlight.arange(8.0).view(1, 2, 4)
    expected = rushlight.nn.functional.scaled_dot_product_attention(x, x, x)
    with attention.sdpa_kernel([attention.SDPBackend.FLASH_ATTENTION, attention.SDPBackend.MATH]):
        assert_same(rushlight.nn.functional.scaled_dot_product_attention(x, x, x), expected)
    with pytest.raises(AssertionError, match="must be an SDPBackend"), attention.sdpa_kernel("flash"):
        pass


def test_trees_are_taken_apart_as_in_pytorch():
    pair, record = collections.namedtuple("Pair", "a b"), dataclasses.make_dataclass("Record", ["a"])
    tree = {"z": [1, None, pair(2.5, (3,))], "a": record(4)}

    def results(pytree):
        leaves, spec = pytree.tree_flatten(tree)
        return (
            pytree.tree_unflatten(leaves[::-1], spec),
            pytree.tree_leaves(tree, is_leaf=lambda node: isinstance(node, tuple)),
            pytree.tree_map(lambda one, other: f"{one} {other}", tree, tree),
            pytree.tree_map_only(int | float, lambda number: -number, tree),
            pytree.tree_map_only(lambda leaf: leaf is None, repr, tree),
        )

    assert results(look_up("torch.utils._pytree")) == results(their_pytree)
