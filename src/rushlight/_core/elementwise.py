"""The family of ops that broadcast and promote their operands, and treat each element alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.calls import Call, Run
from rushlight._core.device import CPU
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import DTypeError
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, Shape, broadcast_layout
from rushlight._core.op import QUIET, Function, KernelOp, Properties, quietly, readable
from rushlight._core.promotion import common_dtype
from rushlight._core.schema import Schema
from rushlight._core.tensor import Tensor, adopt


class Promotion(NamedTuple):
    """Which dtypes an op takes, and which it gives."""

    accepts: tuple[Kind, ...] = tuple(Kind)
    to_float: bool = False
    gives_bool: bool = False
    gives_real: bool = False  # for complex operands
    conditions: int = 0  # leading operands that are bool, and take no part


SAME = Promotion()
NUMERIC = Promotion(accepts=(Kind.INTEGER, Kind.FLOAT))
BITWISE = Promotion(accepts=(Kind.BOOL, Kind.INTEGER))
FLOAT_ONLY = Promotion(accepts=(Kind.FLOAT,))
TO_FLOAT = Promotion(to_float=True)
TO_BOOL = Promotion(gives_bool=True)


_SAFE_NUMBER = 1e38  # anything smaller becomes a float32 without a warning of overflow


@dataclass(slots=True)
class Typing:
    """What a call works in, given the layouts of its tensors and the types of its numbers."""

    result: Layout
    common: DType  # tensors are rounded to this
    computed: DType  # and the kernel sees everything as this
    uniform: bool  # every tensor already is of that dtype, and on the CPU


class PointwiseOp(KernelOp):
    """Each argument is a tensor or a number. Those of type `Scalar` do not affect the result's dtype.

    The kernel gets arrays and NumPy scalars of one dtype. In a graph the operands have one shape as well.
    """

    is_elementwise = takes_numbers = True

    def __init__(
        self, schema: Schema, kernel: Function, promotion: Promotion, doc: str | None, properties: Properties
    ) -> None:
        self._promoted = [at for at, arg in enumerate(schema.args) if arg.type == "Tensor"][promotion.conditions :]
        self.accepts_numbers = len(self._promoted) > 1
        self.promotion = promotion
        self._dtypes: dict[tuple[Any, ...], tuple[DType, DType, DType, bool]] = {}
        self._typing: Callable[..., Typing] = functools.lru_cache(maxsize=1024)(self._infer_typing)
        super().__init__(schema, lambda *operands: self._typing(*operands).result, kernel, doc, properties)
        self.widens_halves = False  # promotion does
        self.as_pointwise = lambda *args: (self, args)

    def _infer_typing(self, *operands: Layout | type) -> Typing:
        tensors: list[Layout] = []
        kinds: list[Any] = [dtypes.get_default_dtype()]
        for operand in operands:
            if type(operand) is Layout:
                tensors.append(operand)
                kinds += operand.dtype, operand.ndim > 0
            else:
                kinds.append(operand)
        key = tuple(kinds)
        if key not in self._dtypes:
            self._dtypes[key] = self._infer_dtypes(operands)
        given, common, computed, uniform = self._dtypes[key]
        result = broadcast_layout(tensors, given)
        return Typing(result, common, computed, uniform and result.device is CPU)

    def _infer_dtypes(self, operands: Sequence[Layout | type]) -> tuple[DType, DType, DType, bool]:
        """The part of a `Typing` that does not depend on sizes, with a dtype for the result."""
        promotion = self.promotion
        for condition in operands[: promotion.conditions]:
            if not isinstance(condition, Layout) or condition.dtype is not dtypes.bool:
                raise DTypeError(f"the condition must be a bool tensor, got {condition}")
        common = common_dtype(operands[at] for at in self._promoted)
        self.refuse_complex(common)
        if promotion.to_float and not common._is_inexact:
            common = dtypes.get_default_dtype()
        if common.to_real()._kind not in promotion.accepts:
            kinds = " or ".join(kind.name.lower() for kind in promotion.accepts)
            raise DTypeError(f"expected {kinds} operands, got {common}")
        given = dtypes.bool if promotion.gives_bool else common.to_real() if promotion.gives_real else common
        computed = dtypes.computed_in(common)
        uniform = all(each.dtype is computed for each in operands[promotion.conditions :] if isinstance(each, Layout))
        return given, common, computed, uniform

    def typing(self, args: Arguments) -> Typing:
        return self._typing(*[arg._layout if isinstance(arg, Tensor) else type(arg) for arg in args])

    def result_layouts(self, args: Arguments) -> Layout:
        return self.typing(args).result

    def prepare(self, call: Call) -> Run:
        typing = self._typing(*call.args)
        if typing.result.device is not CPU:
            return self.evaluate_on_device
        kernel, given, tensors_at, numbers_at = self.kernel, typing.result, call.tensors_at, call.numbers_at
        expected, operands = given.dtype._numpy, self._operands

        def run(args: Arguments) -> Tensor:
            result = QUIET.copy().run(kernel, *operands(args, typing, tensors_at, numbers_at))
            if getattr(result, "dtype", None) is expected:
                return adopt(result, given)
            return quietly(adopt, dtypes.within_range(result, given.dtype), given)

        return self._accelerated(call, given, run)

    def write_in_place(self, ufunc: np.ufunc, args: Arguments) -> bool:
        """Compute straight into the first argument, if it has the result's shape and dtype."""
        call, target = self.call_of(args), args[0]._layout
        typing = self._typing(*call.args)
        if not typing.uniform or typing.result.shape != target.shape or typing.result.dtype is not target.dtype:
            return False
        ufunc(*self._operands(args, typing, call.tensors_at, call.numbers_at), out=args[0]._array)
        return True

    def _operands(self, args: Arguments, typing: Typing, tensors_at: Shape, numbers_at: Shape) -> list[Any]:
        """What the kernel is given."""
        operands = [*args]
        for at in tensors_at:
            operands[at] = readable(args[at])
        for at in numbers_at:
            if typing.common.is_floating_point and typing.common is typing.computed and abs(args[at]) < _SAFE_NUMBER:
                operands[at] = np.asarray(args[at], typing.computed._numpy)  # which a ufunc takes faster than a scalar
            else:
                operands[at] = quietly(self.number, args[at], typing)
        if not typing.uniform:
            for at in tensors_at:
                if at >= self.promotion.conditions:
                    operands[at] = quietly(_rounded, operands[at], typing)
        return operands

    def number(self, number: float, typing: Typing) -> Any:
        """The NumPy scalar that a Python number is to this op. Arithmetic keeps more of its bits than a half has."""
        if self.promotion.gives_bool and typing.common is not typing.computed:
            number = float(as_element(number, typing.common))
        return as_element(number, typing.computed)


def _rounded(array: Any, typing: Typing) -> Any:
    return array.astype(typing.common._numpy, copy=False).astype(typing.computed._numpy, copy=False)


def as_element(number: float, dtype: DType) -> Any:
    """A Python number as a NumPy scalar of `dtype`. An integer that does not fit wraps around."""
    if dtype._is_inexact or dtype is dtypes.bool or 0 <= number < 128:
        return dtype._numpy.type(number)
    if dtype is dtypes.int64 and -(1 << 63) <= number < 1 << 63:
        return np.int64(number)
    if not -(1 << 63) <= number < 1 << 64:
        raise DTypeError(f"{number} does not fit in {dtype}")
    return np.uint64(int(number) % (1 << 64)).astype(dtype._numpy)
