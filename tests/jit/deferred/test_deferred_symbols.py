"""The recorder takes every integer for a size, so each op must be right when any of its integers is a symbol."""

from unittest import mock

import op_table
import pytest
from support.deferred import agrees_with_eager
from support.varying import gradients

import rushlight
from rushlight._core.storage import flush_all
from rushlight._jit.deferred import compiling


def all_symbols(samples, scope, is_large):
    sizes = samples[-1]
    symbols = {size: scope.symbol(size, 2, 2 * size) for size in dict.fromkeys(sizes) if size < 1 << 20}
    return tuple(symbols.get(size, size) for size in sizes), [sizes.index(size) for size in symbols]


@pytest.mark.filterwarnings("error::rushlight._jit.problems.CompileWarning")
@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in op_table.rows()[::8] if row.native])
def test_an_op_whose_integers_are_all_symbols(row):
    def program():
        for seed in range(4):
            tensors = row.tensors(rushlight, row.dtypes[0], seed=seed)
            leaves = [each.requires_grad_() for each in tensors if each.dtype.is_floating_point]
            results = row.call(rushlight, *tensors)
            results = list(results) if isinstance(results, (list, tuple)) else [results]
            yield results + gradients(list(filter(rushlight.is_tensor, results)), leaves)
            flush_all()

    with mock.patch.object(compiling, "generalized", all_symbols):
        stats = agrees_with_eager(program)
    assert stats.native_flushes


@pytest.mark.filterwarnings("error::rushlight._jit.problems.CompileWarning")
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "flip", "softmax", "argsort", "argmax", "logcumsumexp", "var"])
def test_an_axis_that_changes_from_run_to_run(name):
    def program():
        for dim in [2, 3] * 4:
            x = rushlight.rand(3, 3, 3, 3, requires_grad=True)
            result = getattr(x, name)(dim).transpose(0, dim - 1)
            yield result, gradients([result], [x])
            flush_all()

    agrees_with_eager(program)
