"""Generated matrix products against NumPy, for every vector shape and any way of splitting the rows."""

import ctypes
import dataclasses
import itertools
import math
import mmap
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.routines import EMITTERS
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.interleaved import plan_interleaved
from rushlight._backends.loops.matmul.product import Product
from rushlight._backends.loops.matmul.tiling import plan_product
from rushlight._core.dtypes import float32, float64
from rushlight._core.sizes import SizeScope, only_proofs, substituted

AVX2 = Machine(32, 16)
MACHINES = [Machine(16, 16), Machine(16, 32), AVX2, Machine(64, 32)]
ROUTINE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def strides_of(shape, order):
    """Dense strides with the axes of `order` from slowest to fastest."""
    return tuple(math.prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def product(m, n, k, layouts="rr", batch=(), dtype=float32, bias=False):
    """A product of dense operands, each row-major ("r") or column-major ("c")."""
    rank = len(batch)
    orders = {"r": [*range(rank + 2)], "c": [*range(rank), rank + 1, rank]}
    a_strides = strides_of((*batch, m, k), orders[layouts[0]])
    return Product(dtype, batch, m, n, k, a_strides, strides_of((*batch, k, n), orders[layouts[1]]), bias)


def layer(rows, fan_in, fan_out, dtype=float32):
    """The forward product of a linear layer, and those of its input and weight gradients."""
    return [
        product(rows, fan_out, fan_in, "rc", dtype=dtype, bias=True),
        product(rows, fan_in, fan_out, "rr", dtype=dtype),
        product(fan_out, fan_in, rows, "cr", dtype=dtype),
    ]


def attention():
    window, scores = (64 * 384, 32, 384, 1), (4 * 64 * 64, 64 * 64, 64, 1)
    return [
        Product(float32, (12, 4), 64, 64, 32, window, (*window[:2], 1, 384)),
        Product(float32, (12, 4), 64, 32, 64, scores, window),
        Product(float32, (12, 4), 64, 32, 64, (*scores[:2], 1, 64), window),
    ]


def random_product(rng, dtype):
    def random_strides(shape):
        padded = [size + rng.choice([0, 0, 3]) for size in shape]
        order = rng.permutation(len(shape)).tolist()
        factors = rng.choice([1, 0, -1, 2], len(shape), p=[0.79, 0.07, 0.07, 0.07])
        return tuple(int(stride * factor) for stride, factor in zip(strides_of(padded, order), factors, strict=True))

    batch = [(), (), (), (1,), (3,), (9,), (2, 5), (8, 1, 2)][rng.integers(8)]
    m, n, k = rng.choice([1, 2, 3, 5, 8, 13, 16, 37, 70], 3).tolist()
    a_strides, b_strides = random_strides((*batch, m, k)), random_strides((*batch, k, n))
    return Product(dtype, batch, m, n, k, a_strides, b_strides, bool(rng.integers(2)))


def fenced(count, dtype, fence_after):
    """NaNs beside a page that cannot be touched, so that an access past that end of them crashes."""
    if sys.platform == "win32":
        return np.full(count, np.nan, dtype)
    size, page = count * np.dtype(dtype).itemsize, mmap.PAGESIZE
    pages = -(-size // page)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), np.uint8)
    for fence in (0, (pages + 1) * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), ctypes.c_size_t(page), 0) == 0
    start = (pages + 1) * page - size if fence_after else page
    array = memory[start : start + size].view(dtype)
    array[:] = np.nan
    return array


def at_sizes(product, values):
    return Product(*(substituted(getattr(product, each.name), values) for each in dataclasses.fields(product)))


def build_module(products, target, plan=plan_product):
    module, names = Module(), {}
    for call in (call for each in products for call in plan(each, target.machine).calls):
        if (code := call.routine.code) not in names:
            names[code] = f"routine{len(names)}"
            EMITTERS[type(code)](module.routine(names[code]), code)
    return module, names


class Compiled:
    def __init__(self, products, machine, plan=plan_product):
        self.target, self.plan = dataclasses.replace(host(), machine=machine), plan
        module, self.names = build_module(products, self.target, plan)
        self.library = Library(str(module), self.target)

    def call(self, routine, arrays, begin, end):
        workspace = [fenced(routine.workspace // 4, np.float32, True)] if routine.workspace else []
        arrays = [np.array(routine.sizes, np.int64), *arrays, *workspace]
        pointers = np.array([array.ctypes.data for array in arrays], np.uint64)
        assert ROUTINE(self.library.address(self.names[routine.code]))(pointers[1:].ctypes.data, begin, end) == 0

    def run(self, product, inputs, rng=None, values=None):
        """The result from all rows at once or, given `rng`, from random blocks in random order."""
        calls, temporaries = self.plan(product, self.target.machine)
        calls, product, dtype = substituted(calls, values), at_sizes(product, values), inputs["a"].dtype
        shape = (*product.batch, product.m, product.n)
        sizes = {"c": math.prod(shape), **{name: substituted(size, values) for name, size in temporaries.items()}}
        arrays = inputs | {name: fenced(size, dtype, rng is None) for name, size in sizes.items()}
        for routine, uses in calls:
            cuts = [] if rng is None else sorted(rng.integers(0, routine.rows + 1, 4).tolist())
            blocks = list(itertools.pairwise([0, *cuts, routine.rows]))
            for begin, end in blocks if rng is None else rng.permutation(blocks).tolist():
                if begin < end:
                    self.run_confined(routine, uses, arrays, begin, end)
        return arrays["c"].reshape(shape)

    def run_confined(self, routine, uses, arrays, begin, end):
        """Run a block with NaN wherever a `row_stride` promises that it does not reach."""
        operands = [arrays[use.operand] for use in uses]
        windows = {}
        for index, use in enumerate(uses):
            if use.row_stride is not None and end - begin < routine.rows:
                array = operands[index]
                reach = sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
                flat = as_strided(array, (reach // array.itemsize + 1,), (array.itemsize,))
                window = slice(begin * use.row_stride, end * use.row_stride)
                operands[index] = np.full_like(flat, np.nan)
                operands[index][window] = flat[window]
                windows[index] = flat, window
        self.call(routine, operands, begin, end)
        for index, (flat, window) in windows.items():
            if uses[index].written:
                flat[window] = operands[index][window]
                operands[index][window] = np.nan
                assert np.isnan(operands[index]).all()


def random_inputs(product, seed, fence_after):
    rng, dtype = np.random.default_rng(seed), np.dtype(f"f{product.dtype.itemsize}")

    def strided(shape, strides):
        reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
        memory = fenced(1 + sum(map(abs, reaches)), dtype, fence_after)
        origin = -sum(reach for reach in reaches if reach < 0)
        array = as_strided(memory[origin:], shape, [stride * dtype.itemsize for stride in strides])
        array[...] = rng.standard_normal(shape)
        return array

    inputs = {
        "a": strided((*product.batch, product.m, product.k), product.a_strides),
        "b": strided((*product.batch, product.k, product.n), product.b_strides),
    }
    return inputs | {"bias": strided((product.n,), (1,))} if product.bias else inputs


def check(products, machine):
    compiled = Compiled(products, machine)
    for seed, each in enumerate(products):
        check_at(compiled, each, seed)


def check_at(compiled, product, seed, values=None):
    fixed = at_sizes(product, values)
    inputs = random_inputs(fixed, seed, fence_after=True)
    result = compiled.run(product, inputs, None, values)
    expected = inputs["a"].astype(np.float64) @ inputs["b"].astype(np.float64) + inputs.get("bias", 0)
    tolerance = 40 * np.finfo(result.dtype).eps * max(math.sqrt(fixed.k), np.abs(expected).max(initial=0))
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=str(fixed))
    in_blocks = compiled.run(
        product, random_inputs(fixed, seed, fence_after=False), np.random.default_rng(seed), values
    )
    assert in_blocks.tobytes() == result.tobytes(), fixed


@pytest.mark.parametrize("machine", MACHINES, ids=str)
@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
def test_random_shapes_and_strides(machine, dtype):
    rng = np.random.default_rng(machine.vector_bytes + machine.registers + dtype.itemsize)
    check([random_product(rng, dtype) for _ in range(14)], machine)


@pytest.mark.parametrize(("machine", "dtype"), [*zip(MACHINES, [float64, float32] * 2, strict=True)], ids=str)
def test_products_of_several_cache_blocks(machine, dtype):
    products = [
        *layer(131, 541, 397, dtype),
        *layer(1, 1101, 301, dtype),
        product(7, 333, 171, "rr", dtype=dtype, bias=True),
        product(55, 1031, 530, "rr", dtype=dtype),
        product(4099, 33, 131, "rr", dtype=dtype),
        product(70, 2, 1100, "cr", dtype=dtype),
        product(70, 3, 1100, "rr", dtype=dtype, bias=True),
        product(3, 300, 200, "rr", batch=(2,), dtype=dtype, bias=True),
    ]
    check(products, machine)


@pytest.mark.parametrize(("machine", "dtype"), [*zip(MACHINES, [float64, float32] * 2, strict=True)], ids=str)
def test_one_plan_serves_every_size(machine, dtype):
    """Whatever was estimated, and with no guard."""
    rng, scope, lanes = np.random.default_rng(0), SizeScope(), machine.lanes(dtype)
    edges = {0, 1, 2, 3, 5, 6, 7, 49, 97, 257, 300}
    edges |= {vectors * lanes + side for vectors in range(1, 5) for side in (-1, 0, 1)}
    estimates = [(50, 50, 50), (200, 200, 200), (3, 200, 200), (200, 3, 200), (1, 100, 32), (1, 32, 100), (200, 1, 64)]
    products = []
    for sizes, layouts in itertools.product(estimates, ["rr", "rc", "cr", "cc"]):
        m, n, k = (scope.symbol(size, 0, 300, size) if size > 1 else 1 for size in sizes)
        batch = [(), (), (scope.symbol(9, 0, 9, 9),), (scope.symbol(2, 0, 3, 2), 2)][rng.integers(4)]
        products.append(product(m, n, k, layouts, batch, dtype, bias=bool(rng.integers(2))))
    with only_proofs():
        compiled = Compiled(products, machine)
    for seed, each in enumerate(products * 6):
        values = {symbol: min(int(rng.choice(sorted(edges))), symbol.upper) for symbol in scope.symbols}
        check_at(compiled, each, seed, values)
    assert not scope.guards


def test_a_large_operand_that_is_used_once_is_packed_block_by_block():
    products = [product(50, 1030, 530, "cc", bias=True), product(150, 1030, 530)]
    assert [plan_product(each, AVX2).temporaries for each in products] == [{}, {}]
    check(products, AVX2)


@pytest.mark.parametrize(
    ("machine", "dtype"), [*zip(MACHINES, [float64, float32, float32, float32], strict=True)], ids=str
)
def test_interleaved_rows_at_every_edge(machine, dtype):
    rng, scope = np.random.default_rng(0), SizeScope()
    m, n, k = (scope.symbol(size, 0, 2000, size) for size in (200, 70, 50))
    products = [Product(dtype, (), m, n, k, (k + gap, 1), (1, k + gap), bias=not gap) for gap in (0, 3)]
    with only_proofs():
        compiled = Compiled(products, machine, plan_interleaved)
    sizes = [(rows, *rng.integers(0, 36, 2).tolist()) for rows in range(27)]
    for seed, values in enumerate([*sizes, (5, 9, 0), (5, 0, 9), (211, 19, 1543)]):
        check_at(compiled, products[seed % 2], seed, dict(zip(scope.symbols, values, strict=True)))
    check_at(compiled, products[0], 0, {m: 5, n: 9, k: 0})
    assert not scope.guards


def test_interleaved_operands_may_be_reversed_or_repeated():
    products = [Product(float32, (), 130, 19, 40, (a, 1), (1, b)) for a, b in [(-40, -40), (0, 0), (40, 3)]]
    compiled = Compiled(products, host().machine, plan_interleaved)
    for each in products:
        check_at(compiled, each, 0)


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_a_layer_with_few_rows_copies_only_its_input(machine):
    for rows in (2, 23, 257):
        calls, temporaries = plan_product(product(rows, 1536, 384, "rc", bias=True), machine)
        assert sum(temporaries.values()) < (rows + 12) * 384
        assert row_strides(calls[0]) == (rows, {"a": 384, "strips": None})


def test_training_shapes():
    layers = [(96, 128, 65), (64, 784, 256), (64, 256, 10), (128, 64, 4), (128, 64, 1), (32, 2, 64), (32, 64, 2)]
    check([*attention(), *(each for sizes in layers for each in layer(*sizes))], host().machine)


def test_every_number_of_rows():
    products = [product(20, 32, 8), product(20, 2, 64, "rc")]
    compiled = Compiled(products, AVX2)
    for each in products:
        inputs = random_inputs(each, 0, fence_after=True)
        whole = compiled.run(each, inputs)
        ((routine, _),) = plan_product(each, AVX2).calls
        for end in range(1, 21):
            part = np.zeros_like(whole)
            compiled.call(routine, [inputs["a"], inputs["b"], part], 0, end)
            assert np.array_equal(part[:end], whole[:end]) and not part[end:].any()


@pytest.mark.parametrize("layouts", ["rr", "rc", "cr"])
def test_long_sums_stay_accurate(layouts):
    long = product(8, 8, 300_000, layouts)
    inputs = random_inputs(long, 0, fence_after=True)
    for array in inputs.values():
        np.abs(array, out=array)
    expected = inputs["a"].astype(np.float64) @ inputs["b"].astype(np.float64)
    np.testing.assert_allclose(Compiled([long], AVX2).run(long, inputs), expected, rtol=3e-6)


@pytest.mark.parametrize("shape", [(7, 19, 5, "rr"), (7, 2, 67, "rc"), (33, 2, 9, "cr"), (7, 131, 67, "rc")], ids=str)
def test_infinities_reach_only_their_own_row_and_column(shape):
    small = product(*shape)
    inputs = random_inputs(small, 0, fence_after=True)
    inputs["a"][-1, -1], inputs["b"][-2, -1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = (inputs["a"][:, :, None] * inputs["b"]).sum(1)
    np.testing.assert_allclose(Compiled([small], AVX2).run(small, inputs), expected, atol=1e-4)


def test_bias_is_added_to_the_finished_sum():
    plain, biased = product(20, 19, 600), product(20, 19, 600, bias=True)
    compiled, inputs = Compiled([plain, biased], AVX2), random_inputs(biased, 0, fence_after=True)
    assert np.array_equal(compiled.run(biased, inputs), compiled.run(plain, inputs) + inputs["bias"])


def row_strides(call):
    return call.routine.rows, {use.operand: use.row_stride for use in call.uses}


def test_a_linear_layer_is_local_to_its_rows():
    forward, input_gradient, _ = (plan_product(each, AVX2).calls[-1] for each in layer(768, 128, 384))
    assert row_strides(forward) == (768, {"a": 128, "packed": None, "c": 384, "bias": None})
    assert row_strides(input_gradient) == (768, {"a": 384, "b": None, "c": 128})


def test_attention_is_local_to_its_first_axis():
    (multiply,) = plan_product(attention()[0], AVX2).calls
    assert row_strides(multiply) == (12, {"a": 64 * 384, "b": 64 * 384, "c": 4 * 64 * 64})


def test_a_batch_that_shares_b_is_one_matrix():
    batched = Product(float32, (12,), 64, 32, 128, (64 * 128, 128, 1), (0, 32, 1))
    assert plan_product(batched, AVX2) == plan_product(product(768, 32, 128), AVX2)


def test_one_row_is_split_by_columns():
    for layouts in ("rr", "rc"):
        (call,) = plan_product(product(1, 1024, 1024, layouts), AVX2).calls
        assert call.routine.rows >= 16


def test_products_with_one_weight_pack_it_alike():
    first, second = (plan_product(product(m, 384, 128, "rc", bias=m > 500), AVX2).calls[0] for m in (200, 768))
    assert first == second


def test_products_share_their_inner_loops():
    products = [each for sizes in [(128, 384), (128, 128), (128, 512), (512, 128)] for each in layer(768, *sizes)]
    module, _ = build_module([*products, *attention()], dataclasses.replace(host(), machine=AVX2))
    assert str(module).count("\n") < 1800


@pytest.mark.parametrize(
    "target",
    [
        Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", Machine(16, 32)),
        Target("x86_64-unknown-linux-gnu", "skylake-avx512", "", Machine(64, 32)),
    ],
    ids=lambda target: target.cpu,
)
def test_code_generates_for_other_processors(target):
    module, _ = build_module([*layer(300, 67, 130), product(9, 300, 67, "rc"), *layer(32, 67, 2, float64)], target)
    assert target.emit_object(str(module))
