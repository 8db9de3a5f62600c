"""Writing a random program as Python source, while PyTorch runs each line on every set of inputs.

Rounding must not be able to hide a fault or to feign one, so a program is of one of two kinds. An exact one has any
dtypes and values, but adds up only small whole numbers, whose sum is the same in any order. Its results must agree bit
for bit, except those of functions such as `exp`, which nothing else uses. A smooth one applies continuous functions to
float64 and takes gradients, so that its errors stay near the last digit.
"""

import contextlib
import importlib
import math
import random
import re

import numpy as np
import torch
from fuzz.named_sizes import WARM_UPS, Size, at, most, size_of

from rushlight._ops.nn.quantized import int8_product

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64")
COMMON_DTYPES = (*FLOATS, *INTEGERS[:5], "bool", *["float32"] * 5, "float64", "int64")
SIZES = (0, *[1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17] * 2, 31, 32, 33, 48, 63, 64, 65, 131)
MOST_ELEMENTS = 40_000
SMALL = 4
RUNS = 2  # where no size changes


class Unfit(Exception):
    """A step cannot be made from the values at hand, or PyTorch refuses it."""


class Spoiled(Exception):
    """PyTorch has refused a write in one run after making it in another."""


class Variable(str):
    """A tensor's name in the program."""

    def __new__(cls, name, tensor, shape):
        self = super().__new__(cls, name)
        self.shape, self.ndim, self.numel = shape, len(shape), math.prod(shape)
        self.dtype, self.is_float = str(tensor.dtype).removeprefix("torch."), tensor.is_floating_point()
        return self


def _while_loop(test, body, state):
    while test(*state):
        state = body(*state)
    return tuple(each.clone() for each in state)


def _scan(combine, carry, xs, reverse):
    ys = [None] * len(xs)
    for turn in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[turn] = combine(carry, xs[turn])
    return carry.clone(), torch.stack(ys)


def _int8_product(rows, step, zero, packed, scale, sums, bias):
    weight = packed.transpose(1, 2).reshape(len(scale), rows.shape[1])
    return (rows.int() @ weight.int().T - zero * sums).float() * scale * step + bias


def globals_for(library):
    names = {"torch": library, "F": library.nn.functional, "generator": library.Generator(), "inf": math.inf}
    names["checkpoint"] = importlib.import_module(f"{library.__name__}.utils.checkpoint").checkpoint
    names["int8_product"] = _int8_product if library is torch else int8_product
    if library is not torch:
        return names | {"while_loop": library.while_loop, "cond": library.cond, "scan": library.scan}
    return names | {"while_loop": _while_loop, "scan": _scan, "cond": lambda on, a, b: (a if on else b)().clone()}


def _special_values(dtype):
    if dtype in FLOATS:
        limits = torch.finfo(getattr(torch, dtype))
        return [math.nan, math.inf, -math.inf, -0.0, limits.max, limits.min, limits.tiny, limits.tiny / 4]
    limits = np.iinfo(dtype)
    return [limits.min, limits.max, limits.min + 1, limits.max - 1]


def plain_zeros(expression, x):
    """Which zero a sum or an extreme gives depends on the order, and adding zero makes both the same."""
    return f"({expression}) + 0.0" if x.is_float else expression


def _overlaps_itself(tensor):
    if 0 in tensor.stride() or tensor.is_contiguous():
        return 0 in tensor.stride()
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    return len(torch.arange(size).as_strided(tensor.shape, tensor.stride()).unique()) < tensor.numel()


def _share_memory(*tensors):
    first, second = (each.untyped_storage() for each in tensors)
    return abs(first.data_ptr() - second.data_ptr()) < max(first.nbytes(), second.nbytes())


class Writer:
    def __init__(self, seed, choose_sizes=None):
        """`choose_sizes(random)` gives named sizes, and makes the program interactive.

        That one may read values, share memory with NumPy, and get other scalars on each run.
        """
        self.random = random.Random(seed)
        self._numbers, self.is_interactive = np.random.default_rng(self.random.getrandbits(32)), bool(choose_sizes)
        self.is_smooth = self.chance(0.4 if choose_sizes else 0.2)
        named = choose_sizes(self.random) if choose_sizes else {}
        self.sizes = [each for each in named.values() if type(each) is Size]
        self.scopes = [globals_for(torch) for _ in (self.sizes[0].runs if self.sizes else range(RUNS))]
        for run, scope in enumerate(self.scopes):
            scope["generator"].manual_seed(run)
        self.arguments = {}  # by name: for each run, a scalar or an array with its dtype
        self.lines, self.pool, self.rounded, self.shared_arrays = [], [], [], []
        self.depth = self._names = 0
        for size in self.sizes:
            self._add_number(str(size), size.values)

    def name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def one_of(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def size(self, *fixed):
        """One of these, or as often one that changes between runs."""
        if not self.sizes or self.chance(0.45):
            return self.one_of(*fixed)
        size = self.one_of(*self.sizes)
        return self.one_of(size + 1, size + 2, 2 * size, size // 2 + 1) if self.chance(0.15) else size

    def changing(self, usual, *others):
        """A new size. It is the `usual` one in the warm-ups, and later any of these."""
        choices = [usual if run < WARM_UPS else self.one_of(usual, *others) for run in range(len(self.scopes))]
        values = [at(each, run) for run, each in enumerate(choices)]
        return size_of(values, self._add_number(self.name("n"), values))

    def shape(self, ndim=None):
        ndim = self.one_of(*[0] * (not self.sizes), 1, 1, 2, 2, 2, 2, 3, 3, 4) if ndim is None else ndim
        if ndim in (1, 2) and self.chance(0.04):
            short = self.one_of(*self.sizes) if self.sizes else self.one_of(3, 5)
            return self.one_of((4099,), (9001,)) if ndim == 1 else self.one_of((2051, short), (short, 2051), (384, 33))
        while True:
            shape = tuple(self.size(*SIZES) for _ in range(ndim))
            if math.prod(shape) <= MOST_ELEMENTS // 4 and (not self.sizes or Size in map(type, shape)):
                return shape

    def dtype(self):
        return "float64" if self.is_smooth else self.one_of(*(INTEGERS[5:] if self.chance(0.03) else COMMON_DTYPES))

    def argument(self, shape, dtype, between=None):
        """A new input. `between` bounds its values, which are then whole numbers."""
        if self.sizes and not math.prod(shape) <= 4 * MOST_ELEMENTS:
            raise Unfit("too large in some run")
        name, style = self.name("x"), self.one_of("small", "small", "wide")
        self.arguments[name] = []
        for run, scope in enumerate(self.scopes):
            own = at(shape, run)
            array = self._numbers.integers(*at(between, run), own) if between else self._values(own, dtype, style)
            self.arguments[name].append((np.array(array, "float32" if dtype == "bfloat16" else dtype), dtype))
            scope[name] = self.made(torch, self.arguments[name][-1])
        return self.variable(name)

    def _values(self, shape, dtype, style):
        if self.is_smooth:
            return self._numbers.standard_normal(shape)
        if dtype == "bool":
            return self._numbers.random(shape) < 0.5
        if style == "small":
            values = np.array(self._numbers.integers(-SMALL * (dtype[0] != "u"), SMALL + 1, shape))
        elif dtype in FLOATS:
            values = np.array(self._numbers.standard_normal(shape) * self.one_of(0.01, 1, 1, 30))
        else:
            values = np.array(self._numbers.integers(*_special_values(dtype)[:2], shape, dtype))
        values = values.astype("float64" if dtype in FLOATS else dtype)
        specials = np.array(_special_values(dtype)[: 4 if style == "small" else None], values.dtype)
        share = self.one_of(0, 0.3, 2 / max(values.size, 4))
        return np.where(self._numbers.random(shape) < share, self._numbers.choice(specials, shape), values)

    def made(self, library, argument):
        if not isinstance(argument, tuple):
            return argument
        tensor = library.from_numpy(argument[0].copy()).to(getattr(library, argument[1]))
        return tensor.requires_grad_(self.is_smooth and tensor.is_floating_point())

    def scalar(self, choices):
        if not self.is_interactive:
            return f"({self.one_of(*choices)})"
        pair = self.one_of(*choices), self.one_of(*choices)
        return self._add_number(self.name("s"), [self.one_of(*pair) for _ in self.scopes])

    def _add_number(self, name, numbers):
        self.arguments[name] = numbers
        for scope, number in zip(self.scopes, numbers, strict=True):
            scope[name] = number
        return name

    def do(self, statement, writes=True):
        code = compile(statement, "<line>", "exec")
        for run, scope in enumerate(self.scopes):
            try:
                exec(code, scope)
            except (RuntimeError, IndexError, ValueError) as error:
                raise (Spoiled if run and writes else Unfit)(f"{statement}: {error}") from None
        self.lines += statement.splitlines()

    def let(self, expression):
        name = self.name("v")
        self.do(f"{name} = {expression}", writes=False)
        return self.variable(name)

    def variable(self, name):
        columns = zip(*[scope[name].shape for scope in self.scopes], strict=True)
        shape = [size_of(column, f"{name}.shape[{axis}]") for axis, column in enumerate(columns)]
        named = {size: size for size in self.sizes}
        return Variable(name, self.scopes[0][name], tuple(named.get(size, size) for size in shape))

    def pick(self, fits=lambda variable: True):
        """A value so far, most often a recent one."""
        found = [each for each in self.pool if fits(each)]
        if not found:
            raise Unfit("no value fits")
        return self.one_of(*found[-2:] if self.chance(0.6) else found)

    def shaped(self, shape, dtype, broadcasts=False):
        """A value of this dtype, which has the shape or may broadcast to it."""
        if broadcasts and self.chance(0.3):
            shape = tuple(self.one_of(size, size, 1) for size in shape[self.random.randint(0, len(shape)) :])
        found = [each for each in self.pool if each.shape == shape]
        if found and self.chance(0.7):
            return self.cast(self.one_of(*found), dtype)
        if len(shape) > 1 and self.chance(0.3):
            return self.let(f"{self.argument((*shape[:-2], shape[-1], shape[-2]), dtype)}.mT")
        return self.argument(shape, dtype)

    def cast(self, x, dtype):
        """A float that an integer cannot hold has no defined conversion, so it is brought into range first."""
        if x.dtype == dtype:
            return x
        in_range = f".nan_to_num().clamp({-100 * (dtype[0] != 'u')}, 100)" if x.is_float and dtype in INTEGERS else ""
        return self.let(f"{x}{in_range}.to(torch.{dtype})")

    def summable(self, x, terms, finite=False):
        """`x` as whole numbers so small that `terms` products of two add up exactly. NaN and infinities stay."""
        if self.is_smooth or not x.is_float:
            return x
        if x.dtype in FLOATS[2:] and most(terms) * SMALL**2 > 256:
            x = self.cast(x, "float32")
        if not self.depth and all(self._is_small(scope[x], finite) for scope in self.scopes):
            return x  # inside a loop, only the first turn's values are known
        small = f"{x}.clamp(-{SMALL}, {SMALL}).round()"
        return self.let(f"{small}.nan_to_num()" if finite else f"torch.where({x}.isinf(), {x}, {small})")

    @staticmethod
    def _is_small(tensor, finite):
        values = tensor if finite else tensor.nan_to_num(0, 0, 0)
        return values.equal(values.clamp(-SMALL, SMALL).round())

    def writable(self, x):
        """`x`, or a copy where writing to it would be refused or its meaning undefined."""
        if self.is_smooth or self.depth or any(_overlaps_itself(scope[x]) for scope in self.scopes):
            return self.let(f"{x}.clone()")
        return x

    def apart(self, source, target):
        """`source`, or a copy if writing to `target` could change it."""
        overlaps = any(_share_memory(scope[source], scope[target]) for scope in self.scopes)
        return self.let(f"{source}.clone()") if overlaps or self.is_smooth or self.shared_arrays else source

    @contextlib.contextmanager
    def function(self, name, *examples):
        """Write a nested function, trying its lines on these expressions. It is given the names of its parameters."""
        outer_lines, outer_pool = self.lines, self.pool
        self.lines, self.pool, self.depth = [], list(self.pool), self.depth + 1
        try:
            parameters = [self.let(each) for each in examples]
            self.lines.clear()
            self.pool += parameters
            yield parameters
            source = "\n    ".join([f"def {name}({', '.join(parameters)}):", *self.lines])
        finally:
            self.lines, self.pool, self.depth = outer_lines, outer_pool, self.depth - 1
        self.do(source)

    def results(self):
        """Each value that nothing uses, and a few more, so that most others are free to be fused away."""
        words = re.findall(r"\w+(?:\.shape)?", "\n".join(self.lines))
        kept = [each for each in self.pool if words.count(each) == 1 or self.chance(0.1)]
        return list(dict.fromkeys([*kept, *self.pool[-1:]]))

    def described(self, results):
        inputs = [self.variable(name) for name, each in self.arguments.items() if type(each[0]) is tuple]
        types = ", ".join(f"{each}: {each.dtype}{list(each.shape)}" for each in inputs)
        return "\n".join([*(f"{size}: {size.values}" for size in self.sizes), types, self.source(results)])

    def source(self, results):
        lines = [f"def program({', '.join(self.arguments)}):", *self.lines, f"return [{', '.join(results)}]"]
        return "\n    ".join(lines)
