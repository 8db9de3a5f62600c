import gc
import itertools
import weakref

import pytest
import torch

import rushlight
from rushlight._core import layout as layouts
from rushlight._core.layout import broadcast_layout, layout
from rushlight._core.sizes import SizeScope


def test_a_layout_stays_the_only_one_while_others_come_and_go():
    kept, before = layout((3, 5, 7), rushlight.int8), len(layouts._layouts)
    for size in range(60_000):
        layout((size, 11), rushlight.int8)
    assert layout((3, 5, 7), rushlight.int8, (35, 7, 1)) is kept
    assert len(layouts._layouts) < 2 * before + 20_000


def test_layouts_let_go_of_an_old_trace():
    scope = SizeScope()
    layout((scope.symbol(5, 2, 64), 8), rushlight.int8)
    reference = weakref.ref(scope)
    del scope
    for size in range(5000):
        layout((size, 13), rushlight.int8)
    layouts._layouts.sweep()
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("other", [(), (4,), (3, 1), (2, 3, 4)])
def test_a_result_follows_the_memory_order_of_its_operands_as_in_pytorch(other):
    for order in itertools.permutations(range(3)):
        x = torch.empty_permuted((2, 3, 8), order)[..., ::2]
        for operands in itertools.permutations([x, torch.empty(other)]):
            found = broadcast_layout(
                [layout(each.shape, rushlight.int8, each.stride()) for each in operands], rushlight.int8
            )
            assert found.strides == torch.add(*operands).stride()
