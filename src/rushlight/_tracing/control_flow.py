"""`while_loop`, `cond` and `scan`: Python control flow when run eagerly, and nodes of the graph when captured.

Captured, the functions that they take run once, on stand-ins, so one that does more than compute with tensors is not
captured. Both ways give contiguous tensors that share memory with nothing else, and make the same checks.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rushlight._core import dtypes, observers, pytree
from rushlight._core.call_hook import has_own_handler
from rushlight._core.errors import CaptureError, RushlightError, ShapeError, UnsupportedError
from rushlight._core.interpreters import thread, using
from rushlight._core.layout import layout
from rushlight._core.op import tracer_for
from rushlight._core.tensor import Tensor
from rushlight._ir.control import check_condition, check_types
from rushlight._ir.primitives import blank, full
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.copies import clone_as
from rushlight._tracing import regions
from rushlight._tracing.python_state import PythonState
from rushlight._tracing.subgraph import SubgraphTracer, trace
from rushlight.autograd._watching import taking, watch

_T = TypeVar("_T")


class _Captures(threading.local):
    depth = 0


_captures = _Captures()


def while_loop(cond_fn: Callable[..., Tensor], body_fn: Callable[..., Any], carried: Any) -> Any:
    """Replace the state by `body_fn(*state)` for as long as `cond_fn(*state)` holds, and give the last state.

    `carried` is a tensor, or a tuple of tensors and containers of them. The body keeps its structure, shapes and
    dtypes. Gradients flow through however many iterations ran, also to tensors that the body only refers to.

    >>> import rushlight
    >>> rushlight.while_loop(lambda x: x < 100, lambda x: x * 3, rushlight.tensor(1))
    tensor(243)
    """
    spreads = isinstance(carried, (tuple, list))
    initial, structure = _carried(tuple(carried) if spreads else (carried,), "a loop's state")

    def test(*state: Tensor) -> list[Tensor]:
        return [_condition(_called(cond_fn, *pytree.unflatten(structure, state)))]

    def body(*state: Tensor) -> list[Tensor]:
        result = _called(body_fn, *pytree.unflatten(structure, state))
        new, found = _tensors(
            tuple(result) if spreads and isinstance(result, (tuple, list)) else (result,), "the body's result"
        )
        check_types(new, state, "the results of a loop's body, as its state")
        if found != structure:
            raise ShapeError("a loop's body must give its state back in the same containers")
        return new

    def eagerly() -> list[Tensor]:
        state = _copies(initial)
        while test(*state)[0]:
            state = _copies(body(*state))
        return state

    final = pytree.unflatten(
        structure, _either("while_loop", initial, lambda: regions.while_loop(test, body, initial), eagerly)
    )
    return final if spreads else final[0]


def cond(
    pred: Tensor | bool, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()
) -> Any:
    """`true_fn(*operands)` if `pred` holds, and otherwise `false_fn(*operands)`. Both give the same shapes and dtypes.

    >>> import rushlight
    >>> x = rushlight.tensor([3.0, 4.0])
    >>> rushlight.cond(x.sum() > 0, rushlight.neg, rushlight.exp, (x,))
    tensor([-3., -4.])
    """
    if not isinstance(operands, (tuple, list)):
        raise TypeError(f"cond: operands must be a tuple, got {type(operands).__name__}")
    condition, structures = _condition(pred), []

    def branch(function: Callable[..., Any]) -> list[Tensor]:
        results, structure = _tensors(_called(function, *operands), "a branch's result")
        structures.append(structure)
        return results

    def captured() -> list[Tensor]:
        branches = trace("if_true", lambda: branch(true_fn), ()), trace("if_false", lambda: branch(false_fn), ())
        check_types(branches[1].results, branches[0].results, "the results of the false branch, as of the true one")
        if structures[0] != structures[1]:
            raise ShapeError("both branches must give their results in the same containers")
        return regions.cond(condition, *branches)

    def eagerly() -> list[Tensor]:
        return _copies(branch(true_fn if pred else false_fn))

    results = _either("cond", [condition], captured, eagerly) if isinstance(pred, Tensor) else eagerly()
    return pytree.unflatten(structures[-1], results)


def scan(
    combine_fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any, *, dim: int = 0, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = combine_fn(carry, x)` for each slice x of `xs` along `dim`, from the last if `reverse`.

    Gives the last carry, and the ys stacked along a new first dimension in the order of their slices. Each of `init`,
    `xs` and y is a tensor or containers of tensors.

    >>> import rushlight
    >>> rushlight.scan(lambda total, x: (total + x, total + x), rushlight.tensor(0), rushlight.arange(4))
    (tensor(6), tensor([0, 1, 3, 6]))
    """
    return _scan(combine_fn, init, xs, dim, reverse, _copies)


def pure_scan(combine_fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any, reverse: bool) -> tuple[Any, Any]:
    """`scan` for a function that writes to no tensor, so that an eager iteration needs no copies."""
    return _scan(combine_fn, init, xs, 0, reverse, list)


def _scan(
    combine_fn: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any,
    dim: int,
    reverse: bool,
    protected: Callable[[Sequence[Tensor]], list[Tensor]],
) -> tuple[Any, Any]:
    initial, carry_structure = _carried(init, "init")
    sequences, x_structure = _carried(xs, "xs")
    lengths = {each.size(dim) for each in sequences if each.ndim}
    if len(lengths) != 1 or not all(each.ndim for each in sequences):
        raise ShapeError(
            f"scan: xs must have one length along dimension {dim}, got {[tuple(each.shape) for each in sequences]}"
        )
    length, kept, y_structures = lengths.pop(), len(initial), []
    sequences = [each.movedim(dim, 0) for each in sequences]

    def step(*tensors: Tensor) -> list[Tensor]:
        result = _called(
            combine_fn, pytree.unflatten(carry_structure, tensors[:kept]), pytree.unflatten(x_structure, tensors[kept:])
        )
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"scan: combine_fn must give a pair (carry, y), got {type(result).__name__}")
        carry, found = _tensors(result[0], "the carry")
        check_types(carry, initial, "the carry, as init")
        if found != carry_structure:
            raise ShapeError("combine_fn must give the carry back in the same containers")
        ys, y_structure = _tensors(() if result[1] is None else result[1], "y")
        y_structures.append(y_structure)
        return carry + ys

    def captured() -> list[Tensor]:
        function = trace("step", step, [*initial, *(each.new_zeros(each.shape[1:]) for each in sequences)])
        stacks = [blank((length, *y.shape), y.dtype) for y in function.results[kept:]]

        def iteration(count: Tensor, *state: Tensor) -> list[Tensor]:
            at = (length - 1 - count if reverse else count,)
            results = regions.call(function, [*state[:kept], *(_gather(each, at) for each in sequences)])
            written = [_scatter(ys, at, y, False) for ys, y in zip(state[kept:], results[kept:], strict=True)]
            return [count + 1, *results[:kept], *written]

        if not length:
            return _copies(initial) + stacks
        return regions.while_loop(
            lambda count, *_: [count < length], iteration, [full((), 0, dtypes.int64), *initial, *stacks]
        )[1:]

    def eagerly() -> list[Tensor]:
        if not length:
            return captured()  # only a trace can tell the shapes of ys that are never made
        carry, rows = protected(initial), []
        slices = list(zip(*(each.unbind(0) for each in sequences), strict=True))
        for xs in reversed(slices) if reverse else slices:
            results = protected(step(*carry, *protected(xs)))
            carry = results[:kept]
            rows.append(results[kept:])
        return _copies(carry) + [stack(column[::-1] if reverse else column) for column in zip(*rows, strict=True)]

    results = _either("scan", initial + sequences, captured, eagerly)
    ys = pytree.unflatten(y_structures[-1], results[kept:]) if results[kept:] else None
    return pytree.unflatten(carry_structure, results[:kept]), ys


def _either(name: str, operands: Sequence[Tensor], captured: Callable[[], _T], eagerly: Callable[[], _T]) -> _T:
    """A checkpoint hears of nothing that a captured region saves, and its second run may not be traced as its first."""
    if (routes := watch.routes) is None:
        return _captured_if_possible(name, operands, captured, eagerly)
    was_captured = not thread.grad_enabled or (routes.required.pop() if routes.required else None)
    if was_captured:
        with taking(None):
            return _captured_if_possible(name, operands, captured, eagerly)
    if was_captured is False:
        return eagerly()
    at = len(routes.captured)
    routes.captured.append(False)

    def unheard() -> _T:
        with taking(None):
            results = captured()
        routes.captured[at] = True
        return results

    return _captured_if_possible(name, operands, unheard, eagerly)


def _captured_if_possible(
    name: str, operands: Sequence[Tensor], captured: Callable[[], _T], eagerly: Callable[[], _T]
) -> _T:
    tracer: Any = tracer_for(operands)
    observers.needs_plain_sizes(f"it uses {name}")
    try:
        if tracer is None or thread.transforms or getattr(tracer, "problem", None):  # no replay will use the graph
            return eagerly()
        try:
            with using(tracer=tracer):
                return captured()
        except CaptureError as error:
            if not tracer.eager:
                raise
            observers.unreplayable(f"a function given to {name} cannot be captured: {error.args[0]}")
        return eagerly()
    except RushlightError as error:
        error.op = error.op or name
        raise


def _called(function: Callable[..., Any], *args: Any) -> Any:
    """Within a compiled function, a call on stand-ins leaves no trace in Python."""
    if thread.observer is None or not isinstance(thread.tracer, SubgraphTracer):
        return function(*args)
    state = PythonState(function)
    _captures.depth += 1
    try:
        result = function(*args)
        thread.observer.traced_body([each.whole for each in thread.tracer.captures if each.cell.written])
    finally:
        _captures.depth -= 1
        has_changed = state.restore()
    if has_changed:
        raise CaptureError("it changes a Python variable, attribute or container")
    return result


def is_tracing_body() -> bool:
    """Whether a function given to one of these is running on stand-ins. A `CaptureError` then makes it run for real."""
    return _captures.depth > 0


def _tensors(tree: Any, what: str) -> tuple[list[Tensor], Any]:
    leaves, structure = pytree.flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise TypeError(f"{what} must hold only tensors, got {type(leaf).__name__}")
    return list(leaves), structure


def _carried(tree: Any, what: str) -> tuple[list[Tensor], Any]:
    """The same for what a loop's body is given, which gets plain tensors in their place."""
    leaves, structure = _tensors(tree, what)
    for leaf in filter(has_own_handler, leaves):
        raise UnsupportedError(f"{what} cannot hold a {type(leaf).__name__}, whose __torch_function__ would be lost")
    return leaves, structure


def _condition(value: Any) -> Tensor:
    if isinstance(value, bool):
        return full((), value, dtypes.bool)
    check_condition(_tensors(value, "a condition")[0])
    return value


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [clone_as.apply((tensor, layout(tensor._layout.shape, tensor.dtype).strides)) for tensor in tensors]
