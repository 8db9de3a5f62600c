"""Large eager products, which run on the thread pool whichever NumPy kernel makes them."""

import concurrent.futures
import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support import guard_pages
from support.native_eager import watching

import rushlight
from rushlight._backends.cpu.eager import products
from rushlight._core import threads
from rushlight.nn import functional as F

SIZES = [1, 1, 2, 3, 5, 6, 7, 15, 16, 17, 33, 48, 63, 64, 65, 100, 129, 257, 520, 1031, 1600, 9001]
BATCHES = [(), (), (), (3,), (2, 1, 3), (20,)]


def arranged(choose, values):
    """The values in a random layout, against an unreadable page and with NaN in any gaps. Some axes may repeat."""
    order = choose.sample(range(values.ndim), values.ndim)
    step, margin = choose.choice([(1, 0), (1, 0), (1, 0), (1, 3), (2, 0)])
    *outer, inner = values.transpose(order).shape
    memory = np.empty((*outer, inner * step + margin), values.dtype)
    if guard_pages.AVAILABLE:
        fence = guard_pages.fenced(memory.nbytes, at_end=choose.random() < 0.7)
        memory = fence.array.view(values.dtype).reshape(memory.shape)
    memory[...] = np.nan
    array = memory[..., : inner * step : step].transpose(np.argsort(order))
    array[...] = values
    kept = tuple(slice(1 if choose.random() < 0.1 else None) for _ in order)
    return np.broadcast_to(array[kept], array.shape) if array[kept].size < array.size else array


def operands(seed, draw):
    choose = random.Random(seed)
    while True:
        batch, (m, n, k) = choose.choice(BATCHES), choose.choices(SIZES, k=3)
        if np.prod(batch) * (m * k + k * n + m * n) < 500_000:
            return arranged(choose, draw((*batch, m, k))), arranged(choose, draw((*batch, k, n)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_sizes_and_strides_give_the_exact_sums(dtype, monkeypatch):
    generator = np.random.default_rng(0)
    for seed in range(90):
        monkeypatch.setattr(threads, "_count", 1 + seed // 30)
        a, b = operands(seed, lambda shape: generator.integers(-3, 4, shape).astype(dtype))
        result = products.multiply(a, b)
        assert result.flags.c_contiguous and result.dtype == dtype
        assert np.array_equal(result, a.copy() @ b.copy()), seed


def test_no_bit_depends_on_the_number_of_threads(monkeypatch):
    generator = np.random.default_rng(0)
    cases = [operands(seed, lambda shape: generator.standard_normal(shape, np.float32)) for seed in range(30)]
    x, weight = rushlight.randn(4, 16, 30, 30), rushlight.randn(24, 16, 3, 3, requires_grad=True)
    long = rushlight.randn(400_000, dtype=rushlight.float64)

    def results(count):
        monkeypatch.setattr(threads, "_count", count)
        out = F.conv2d(x, weight)
        tensors = out.detach(), *rushlight.autograd.grad(out.square().sum(), weight), long.dot(long)
        return [products.multiply(*case).tobytes() for case in cases] + [each.numpy().tobytes() for each in tensors]

    assert results(1) == results(2) == results(7)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("sizes", [(90, 70, 80), (2, 600, 500), (600, 1, 800)])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_complex_products(dtype, sizes, orders):
    (m, n, k), generator = sizes, np.random.default_rng(0)
    a, b = (
        np.asarray(generator.integers(-3, 4, (*shape, 2)) @ [1, 1j], dtype, order)
        for shape, order in zip([(m, k), (k, n)], orders, strict=True)
    )
    result = rushlight.from_numpy(a) @ rushlight.from_numpy(b)
    assert result.is_contiguous() and np.array_equal(result.numpy(), a @ b)


def test_what_is_not_finite_stays_in_its_row_and_column():
    a, b = rushlight.ones(101, 90), rushlight.ones(90, 67)
    a[100, 89], b[0, 66] = rushlight.inf, rushlight.nan
    result = a @ b
    assert result[:100, :66].eq(90).all() and result[100, :66].isposinf().all() and result[:, 66].isnan().all()


def test_a_new_shape_compiles_nothing():
    with watching() as (compiled, launched):
        for size in range(80, 100):
            x, weight = rushlight.ones(size, size + 1), rushlight.ones(size + 2, size + 1)
            assert F.linear(x, weight).eq(size + 1).all()
            assert rushlight.addmm(weight[0], x.t(), x).eq(size + 1).all()
            assert x.expand(2, -1, -1).bmm(x.t().repeat(2, 1, 1)).eq(size + 1).all()
    assert (len(compiled), len(launched)) == (3, 60)


def test_negative_strides():
    a = np.arange(10_000.0).reshape(100, 100)[::-1]
    assert np.array_equal(products.multiply(a, a.T), a @ a.T)


def test_a_large_sum_down_columns_is_such_a_product():
    with watching() as (_, launched):
        assert rushlight.arange(1000.0).repeat(503, 1).sum(0).equal(rushlight.arange(1000.0) * 503) and launched


def test_threads_can_multiply_at_once():
    def products_are_right(number):
        x = rushlight.full((100 + number, 150), float(number))
        return all((x @ x.t()).eq(150 * number**2).all() for _ in range(50))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(products_are_right, range(8)))


def test_the_first_large_product_loads_llvm_even_in_a_traced_call_and_a_second_process_compiles_nothing():
    script = """
        import os, sys, rushlight as torch
        x = torch.ones(200, 200)
        x[:9] @ x[:, :9]
        assert "llvmlite" not in sys.modules
        step = torch.compile(lambda x: x @ x, fullgraph=True)
        assert step(x).eq(200).all() and "llvmlite" in sys.modules
        print("rushlight._backends.cpu.codegen.matmul.routines" in sys.modules, flush=True)
        if hasattr(os, "fork"):
            if not os.fork():
                os._exit(int((x @ x).ne(200).any()))
            assert os.wait()[1] == 0
        assert all(step(x).eq(200).all() for _ in range(5)) and step.stats.native_calls
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert [subprocess.check_output(command, text=True, timeout=120) for _ in range(2)] == ["True\n", "False\n"]
