"""Ops, and the route that a call takes through the interpreter stack."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, TypedDict, TypeVar

import numpy as np

from rushlight._core import dispatch, dtypes
from rushlight._core.acceleration import LEAST_WORK, Request, accelerated
from rushlight._core.binding import Binder
from rushlight._core.call_hook import call_hook, hook_users, is_hooked
from rushlight._core.calls import Call, Run, is_small, remember
from rushlight._core.derivatives import Rule
from rushlight._core.device import CPU, RUNTIMES, STRIDED, Device
from rushlight._core.errors import DTypeError
from rushlight._core.interpreters import Arguments, AutocastPolicy, Capturer, plainly, thread, using
from rushlight._core.layout import Layout, Shape, device_of, layout
from rushlight._core.schema import Argument, Schema
from rushlight._core.tensor import (
    Tensor,
    View,
    ViewStep,
    adopt,
    allocated,
    holding,
    layouts_of,
    make_tensor,
    map_tensors,
)

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

# Kernels overflow and divide by zero silently, as PyTorch's do. Entering a copy of a context in which NumPy is
# already set to that costs a twentieth of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


_sparse_rules: Callable[[Op, Arguments], Any]


def register_sparse_rules(apply: Callable[[Op, Arguments], Any]) -> None:
    """Choose the function that gets each op with a sparse operand, ahead of the transforms and the tape."""
    global _sparse_rules
    _sparse_rules = apply


def has_sparse(tensors: Iterable[Tensor]) -> bool:
    for tensor in tensors:  # noqa: SIM110
        if tensor._storage.format is not STRIDED:
            return True
    return False


def quietly(function: Function, *args: Any) -> Any:
    """Call NumPy code without floating-point warnings."""
    return QUIET.copy().run(function, *args)


_SLOWNESS_OF_HALVES = 4  # NumPy widens and narrows them an element at a time
_LOOSE_TYPES = ("Scalar", "float", "SymFloat", "complex", "Any")


class Op:
    """One overload of an operator. Calling it binds the arguments by its schema and dispatches."""

    accepts_numbers: Collection[str] | bool = False  # in place of all its tensors, or of those named
    autocast: AutocastPolicy = "unchanged"
    is_built_in = False  # and not a user's, or one that a transform has made
    is_elementwise = False  # so its in-place form refuses an operand that partly overlaps the target
    is_view = False
    mutates = False  # its first argument
    takes_numbers = False  # its `Scalar` arguments are data, as a tensor's elements are, and change no layout
    takes_sparse = False  # as it is, so that the tape records it and no sparse rule stands in for it
    # Maps the arguments to a pointwise op that gives the same result, and to its arguments. `self` stays first.
    as_pointwise: Callable[..., tuple[Any, Arguments]] | None = None
    # See `Properties`.
    inplace_kernel: Function | None = None
    pins_operand: Callable[[int, Tensor], bool] | None = None

    def __init__(self, schema: Schema, doc: str | None) -> None:
        self.schema = schema
        self.name = self.__name__ = schema.base_name
        self.public: Function | None = None  # the function that offers it, which the call hook shows in its place
        self.__doc__ = doc
        self.binder = Binder(schema, self.accepts_numbers)
        self.rules: list[Rule] = []
        # Whether a tensor that requires a gradient sends the op to the tape.
        self.differentiable = False
        # An op's own rules for transforms, by the transform's name. Most come from the op's family instead.
        self.transform_rules: dict[str, Function] = {}
        self._calls: dict[Hashable, Call] = {}
        self._treatments = treatments = tuple(map(self._treatment_of, schema.args))
        self._lists_at = [at for at, each in enumerate(treatments) if each == "list"]
        self._loose_at = [at for at, each in enumerate(treatments) if each == "loose"]
        self._attributes_at = [at for at, each in enumerate(treatments) if each in ("loose", "plain")]
        self._operands_at = [at for at, each in enumerate(treatments) if each not in ("loose", "plain")]
        self._takes_lists = bool(self._lists_at)

    def _treatment_of(self, arg: Argument) -> dispatch.Treatment:
        if arg.base_type == "Tensor" and arg.is_list:
            return "list"
        if arg.base_type == "Tensor" and not (self.takes_numbers or self.accepts_numbers):
            return "optional" if arg.is_optional else "tensor"
        if arg.base_type == "Tensor" or (self.takes_numbers and arg.base_type == "Scalar"):
            return "tensor or number"
        # A view's key holds no number but an int, even if it is of type Any.
        return "loose" if arg.base_type in _LOOSE_TYPES and not self.is_view else "plain"

    def __repr__(self) -> str:
        return f"<op {self.schema}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not (hook_users and is_hooked(args, kwargs)):
            try:
                bound = self.binder.bind(*args, **kwargs) if kwargs else self.binder.bind(*args)
            except TypeError:
                pass
            else:
                return self.apply(bound)
        return call_hook(self.public or self, self._call, args, kwargs, self.autocast)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.apply(self.binder(args, kwargs))

    def vjp(self, *inputs: str) -> Callable[[_F], _F]:
        """Declare the derivative with respect to the named arguments; see `Rule`."""

        def declare(function: _F) -> _F:
            self.rules.append(Rule(function, inputs, [arg.name for arg in self.schema.args]))
            self.differentiable = True
            return function

        return declare

    def tensors(self, args: Arguments) -> list[Tensor]:
        items: Any = args
        if self._takes_lists:
            items = []
            for arg in args:
                items += arg if type(arg) is tuple else (arg,)
        return [item for item in items if isinstance(item, Tensor)]

    def apply(self, args: Arguments) -> Any:
        """Dispatch bound arguments. The generated function takes this method's place."""
        apply = vars(self)["apply"] = dispatch.functions_for(self)[0]
        return apply(args)

    def call_of(self, args: Arguments) -> Call:
        call_of = vars(self)["call_of"] = dispatch.functions_for(self)[1]
        return call_of(args)

    def _call_for(self, key: tuple[Any, ...], args: Arguments) -> Call:
        try:
            call = self._calls.get(key)
        except TypeError:  # an argument of type Any
            return Call(self, args)
        if call is None:
            call = Call(self, args)
            if not self._loose_at or all(is_small(args[position]) for position in self._loose_at):
                remember(self._calls, key, call)
        return call

    def _transformed(self, args: Arguments) -> Any:
        return self.apply_sparse(args) if has_sparse(self.tensors(args)) else thread.transforms[-1].apply(self, args)

    def _captured(self, call: Call, args: Arguments, operands: Sequence[Any], is_taped: bool) -> Any:
        """The rest of `apply`, if there is a tracer, or an operand belongs to a graph or is sparse."""
        tensors = self.tensors(args)
        if is_taped and has_sparse(tensors) and not self.takes_sparse:
            return self.apply_sparse(args)
        result = self.execute(args, tensors)
        if is_taped:
            dispatch.tape.record(call, args, operands, result)
        return result

    def apply_sparse(self, args: Arguments) -> Any:
        return _sparse_rules(self, args)

    def execute(self, args: Arguments, tensors: Sequence[Tensor]) -> Any:
        """Dispatch from below the tape. `tensors` may leave out those that belong to no graph."""
        tracer = tracer_for(tensors) if tensors else thread.tracer
        if tracer is not None:
            return tracer.apply(self, args)
        deferral = None if self.is_view else thread.deferral
        return self.evaluate(args) if deferral is None else deferral.apply(self, args)

    def evaluate(self, args: Arguments) -> Any:
        """Compute the result at once."""
        call = self.call_of(args)
        return (call.run or call.prepared())(args)

    def prepare(self, call: Call) -> Run:
        """A function that computes the results of such calls, or the error that they all would raise."""
        raise NotImplementedError


def tracer_for(tensors: Sequence[Tensor]) -> Capturer | None:
    """The innermost of this thread's tracer and those that the tensors belong to."""
    tracer = thread.tracer
    for tensor in tensors:
        owner = tensor._storage.owner
        if owner is not None and (tracer is None or owner.serial > tracer.serial):
            tracer = owner
    return tracer


def beside(tensors: Sequence[Tensor]) -> AbstractContextManager[None]:
    """A context in which what is made from nothing belongs to these tensors' graph, and is on their device."""
    device = next((each.device for each in tensors if each._layout.device is not CPU), None)
    return using(tracer=tracer_for(tensors), **({} if device is None else {"device": device, "deferral": None}))


def needs_tape(tensors: Sequence[Tensor]) -> bool:
    for tensor in tensors:
        if tensor._requires_grad or (tensor._view is not None and tensor._view.base._requires_grad):
            return True
    return False


class Composite(Op):
    """An op that is a function of other ops. No interpreter sees it, so its gradient comes for free."""

    def __init__(
        self,
        schema: Schema,
        function: Function,
        doc: str | None = None,
        numbers: Collection[str] | bool = False,
        elementwise: bool = False,
    ) -> None:
        self.accepts_numbers, self.is_elementwise = numbers, elementwise
        super().__init__(schema, doc)
        self.function = function
        # No argument after the first so many can be a tensor.
        self._operands = max(
            [at + 1 for at, arg in enumerate(schema.args) if arg.base_type in ("Tensor", "Any")], default=0
        )
        self._names_node = not self.name.startswith("_") and not any(each.alias for each in schema.returns)

    def apply(self, args: Arguments) -> Any:
        for arg in self.tensors(args) if self._takes_lists else args[: self._operands]:
            if isinstance(arg, Tensor) and (arg._storage.owner is not None or arg._layout.device is not CPU):
                if has_sparse(tensors := self.tensors(args)):
                    return self.apply_sparse(args)
                with beside(tensors):
                    result = self.function(*args)
                break
        else:
            result = self.function(*args)
        if type(result) is Tensor and result._node is not None and self._names_node and result is not args[0]:
            result._node._called = self.name
        return result


class Properties(TypedDict, total=False):
    """What the declaration of a `KernelOp` may say about it."""

    decomposition: Function | None  # the same in simpler ops; an op with none is for evaluators to implement
    can_fail: bool | Literal["zero_divisor"]  # on some values, or only if its second operand is an integer zero
    takes_numbers: bool  # see `Op`
    has_effect: bool  # beyond its result, so that it runs as often as it was called
    # The kernel and the decomposition hold for complex numbers, and the derivative either saves no complex value or
    # is that of a holomorphic function. Any other op refuses them, so that none is wrong in silence.
    takes_complex: bool
    moves_only: bool  # it copies elements and does no arithmetic, so every evaluator gives the same bits
    is_exact: bool  # its kernel and machine code give the same bits all the same, as they do for any op on integers
    # What machine code saves a call (see `acceleration`): so many passes over the largest operand or result, or a
    # function of the shape rule's arguments. By default one pass, or four if arithmetic is decomposed.
    work: float | Function
    is_urgent: bool  # its kernel needs as much compiled, for products, so a heavy call never waits for its own code
    few_valued: Function  # maps the arguments to sizes for each of whose values eager mode is to make its own code
    batched: bool  # it treats leading dimensions alike, so `vmap` can add one
    widens_halves: bool  # the kernel sees 16-bit floats as float32, which is the default where it does arithmetic
    known_as: str  # the public functions behind it, for messages, where its name would not tell
    partial_infer: Function  # with no shape rule: (shape, dtype), with None or a range for a size that may be any
    for_inference: Function  # maps the arguments to those of a call that saves nothing, and its number of results
    inplace_kernel: Function  # takes the arguments and does `x.copy_(op(x, ...))` on their arrays, or returns False
    overwriting_kernel: Function  # takes the kernel's arguments and turns the first into the result, or returns False
    # Whether the tape keeps the memory of the tensor at this position, and not what its `.data` is later set to.
    # That is so where PyTorch's op saves a view or a result.
    pins_operand: Callable[[int, Tensor], bool]


class KernelOp(Op):
    """An op that makes new tensors and is a node in graphs.

    `infer` takes the arguments with layouts for tensors, checks them, and gives the dense layout of the result (or a
    tuple of layouts). If it is None, the shape depends on values, and the kernel's result is taken as it is.
    `kernel` takes the arguments with arrays for tensors, and returns fresh memory; a result of another dtype or
    memory order is converted. The decomposition stands in for a missing kernel.
    """

    def __init__(
        self, schema: Schema, infer: Function | None, kernel: Function | None, doc: str | None, properties: Properties
    ) -> None:
        self.takes_numbers = properties.get("takes_numbers", self.takes_numbers)
        super().__init__(schema, doc)
        # An argument of type Any may be large, so no cache should keep it alive.
        cached = all(arg.base_type != "Any" for arg in schema.args)
        self.infer = functools.lru_cache(maxsize=1024, typed=True)(infer) if infer and cached else infer
        self.kernel = kernel or self._run_decomposition
        self.decomposition = properties.get("decomposition")
        self.can_fail = properties.get("can_fail", False)
        self.has_effect = properties.get("has_effect", False)
        self.takes_complex = properties.get("takes_complex", False)
        self.moves_only = properties.get("moves_only", False)
        self.is_exact = properties.get("is_exact", self.moves_only)
        self.few_valued = properties.get("few_valued")
        self.is_urgent = properties.get("is_urgent", False)
        self.work = properties.get("work")
        self.widens_halves = properties.get("widens_halves", not self.moves_only)
        self.batched = properties.get("batched", False)
        self.known_as = properties.get("known_as")
        self.partial_infer = properties.get("partial_infer")
        self.for_inference = properties.get("for_inference")
        self.inplace_kernel = properties.get("inplace_kernel")
        self.overwriting_kernel = properties.get("overwriting_kernel")
        self.pins_operand = properties.get("pins_operand")

    def decomposes(self, function: _F) -> _F:
        """Declare the decomposition, where it is too long to be an argument."""
        self.decomposition = function
        return function

    def can_fail_for(self, results: Iterable[Layout] = (), *, nonzero_divisor: bool = False) -> bool:
        """Whether some values would make a call raise, given what is known of its results and its divisor."""
        if self.can_fail == "zero_divisor":
            return not nonzero_divisor and not any(each.dtype._is_inexact for each in results)
        return self.can_fail

    def refuse_complex(self, dtype: dtypes.DType) -> None:
        if dtype.is_complex and not self.takes_complex:
            raise DTypeError(f"complex numbers are not supported here, got {dtype}; use abs(), .real or view_as_real()")

    def result_layouts(self, args: Arguments) -> Any:
        assert self.infer is not None
        device, found = self.device_of(args), self.infer(*map(layouts_of, args))
        return tuple([each.on(device) for each in found]) if type(found) is tuple else found.on(device)

    def device_of(self, args: Arguments) -> Device:
        tensors = self.tensors(args)
        return device_of([each._layout for each in tensors]) if tensors else thread.device or CPU

    def prepare(self, call: Call) -> Run:
        if not call.is_on_cpu:
            return self.evaluate_on_device
        layouts: Any = self.infer and self.infer(*call.args)
        has_halves = any([each.dtype.itemsize <= 2 and each.dtype.is_floating_point for each in call.layouts])  # noqa: C419
        kernel = self.compute if has_halves else self.kernel
        expected = layouts.dtype._numpy if type(layouts) is Layout else NotImplemented
        tensors_at, lists_at = [place for place in call.places if isinstance(place, int)], self._lists_at
        makes_from_nothing = not call.places

        def run(args: Arguments) -> Any:
            if makes_from_nothing and (thread.device or CPU) is not CPU:
                return self.evaluate_on_device(args)
            arrays = [*args]
            for position in tensors_at:
                arrays[position] = readable(args[position])
            for position in lists_at:
                arrays[position] = _arrays_of(args[position])
            result = QUIET.copy().run(kernel, *arrays)
            if getattr(result, "dtype", None) is expected:
                return adopt(result, layouts)
            if layouts == ():
                return ()
            return quietly(_adopted, result, _layout_of(result) if layouts is None else layouts)

        return run if layouts is None or makes_from_nothing else self._accelerated(call, layouts, run)

    def _accelerated(self, call: Call, results: Any, run: Run) -> Run:
        request = self.request_for(call, results)
        return run if request is None else accelerated(request, run)

    def request_for(self, call: Call, results: Any) -> Request | None:
        """None if the call is too small for machine code."""
        made = results if type(results) is tuple else (results,)
        layouts, work = [*call.layouts, *made], self.work
        if callable(work):
            work = work(*call.args)
        else:
            passes = (1 if self.is_exact or self.decomposition is None else 4) if work is None else work
            work = passes * max([each.numel for each in (made if self.moves_only else layouts)], default=0)
        if work * _SLOWNESS_OF_HALVES < LEAST_WORK or self.has_effect or not made:
            return None
        if not self.moves_only and any(each.dtype in dtypes.HALVES for each in layouts):
            work *= _SLOWNESS_OF_HALVES
        is_exact = self.is_exact or not any(each.dtype._is_inexact for each in layouts)
        request = Request(self, call.args, results, work, is_exact, self.is_elementwise, is_urgent=self.is_urgent)
        return request if request.is_large and self.is_built_in else None

    def evaluate_on_device(self, args: Arguments) -> Any:
        """`evaluate`, off the CPU. If the result's shape depends on values, the CPU computes it from copies."""
        device = self.device_of(args)
        if self.infer is None:
            arrays = [arg._elements("the result's shape") if isinstance(arg, Tensor) else arg for arg in args]
            result = quietly(self.compute, *arrays)
            return allocated(_layout_of(result).on(device), result)
        found = self.result_layouts(args)
        results = tuple(map(allocated, found if type(found) is tuple else (found,)))
        RUNTIMES[device].run(self, args, results)
        return results if type(found) is tuple else results[0]

    def compute(self, *args: Any) -> Any:
        """Run the kernel on arrays. It sees narrower floats as float32."""
        return self.kernel(*map(_widened, args)) if self.widens_halves else self.kernel(*args)

    def _run_decomposition(self, *args: Any) -> Any:
        assert self.decomposition is not None
        with plainly():
            return _arrays_of(self.decomposition(*map_tensors(holding, args, np.ndarray)))


def readable(tensor: Tensor) -> Any:
    """The tensor's `_array`, without waiting for pending ops that only read it too."""
    window = tensor._window
    return tensor._readable if window is None or tensor._storage.pending is not None else window


def _adopted(result: Any, layouts: Any) -> Any:
    if type(layouts) is tuple:
        return tuple(adopt(array, each) for array, each in zip(result, layouts, strict=True))
    return adopt(dtypes.within_range(result, layouts.dtype), layouts)


def _arrays_of(value: Any) -> Any:
    if isinstance(value, Tensor):
        return readable(value)
    if type(value) is tuple and value and type(value[0]) is not int:
        return tuple(map(_arrays_of, value))
    return value


def _layout_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_layout_of, value))
    return layout(value.shape, dtypes.from_numpy(value.dtype))


def _widened(value: Any) -> Any:
    if type(value) is np.ndarray and value.itemsize <= 2 and dtypes.from_numpy(value.dtype).is_floating_point:
        return value.astype(np.float32)
    return value


_new_tuple = tuple.__new__  # half the cost of calling a named tuple's class

Window = tuple[Shape, Shape, int]
"""A view's shape, its strides, and its offset from the first element of its source."""


class ViewOp(Op):
    """An op whose results share their first argument's storage. It never appears in a graph.

    `windows` takes the arguments with a layout for the tensor, and gives a `Window`, or a list of them.
    """

    is_view = True

    def __init__(self, schema: Schema, windows: Function) -> None:
        super().__init__(schema, windows.__doc__)
        self._windows = windows

    def _place(self, source: Layout, *attributes: Any) -> Any:
        windows = self._windows(source, *attributes)
        if type(windows) is list:
            return [(source.restrided(shape, strides), offset) for shape, strides, offset in windows]
        return source.restrided(windows[0], windows[1]), windows[2]

    def prepare(self, call: Call) -> Run:
        attributes, placed, view = call.args[1:], self._place(*call.args), self._view
        if type(placed) is not list:
            return lambda args: view(args[0], attributes, placed, None)
        return lambda args: tuple([view(args[0], attributes, each, index) for index, each in enumerate(placed)])

    def _view(self, source: Tensor, attributes: Arguments, placed: tuple[Layout, int], output: int | None) -> Tensor:
        view: Tensor = make_tensor(source._storage, placed[0], source._offset + placed[1], None)
        view._version_counter = source._version_counter
        if self.differentiable:
            if source._view is None:
                base, before, base_layout, tracked = source, None, source._layout, True
            else:
                base, before, _, base_layout, tracked = source._view
            step = _new_tuple(ViewStep, (before, self, attributes, output))
            view._view = _new_tuple(View, (base, step, base._node, base_layout, tracked and thread.grad_enabled))
        return view
