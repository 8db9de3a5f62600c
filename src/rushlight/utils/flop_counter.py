"""Counting the arithmetic of matrix products and convolutions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, Self

from rushlight._core import observers, pytree
from rushlight._core.errors import UnsupportedError
from rushlight._core.interpreters import Arguments, Capturer, thread, undeferred, using
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight._ops.linalg.matmul import _matmul, _matvec
from rushlight._ops.nn.attention import _attention, _attention_backward
from rushlight._ops.nn.convolution import _conv, _conv_transpose, _conv_weight
from rushlight._ops.nn.linear import linear, linear_input, linear_weight
from rushlight.autograd._nodes import GraphNode, sequence_numbers
from rushlight.nn import Module
from rushlight.nn._hooks import register_module_forward_hook, register_module_forward_pre_hook
from rushlight.nn.modules._rnn_scan import _recurrence, _recurrence_backward

__all__ = ["FlopCounterMode"]

_GLOBAL = "Global"
_Scope = tuple[str, ...]


def _per_output(outputs: Tensor, weight: Tensor) -> int:
    return outputs.numel() * weight.shape[1:].numel()


def _of_recurrence(out: Any, fed: Tensor, recurrent: Tensor, bias: Any, projection: Tensor | None, *_: Any) -> int:
    return fed.shape[:2].numel() * (recurrent.numel() + (0 if projection is None else projection.numel()))


def _of_recurrence_backward(out: Any, grads: Any, stacks: Any, recurrent: Tensor, projection: Any, *rest: Any) -> int:
    needs, projected = rest[-1], 0 if projection is None else projection.numel()
    return stacks[0].shape[:2].numel() * (recurrent.numel() * (1 + needs[1]) + projected * (1 + needs[3]))


def _of_attention(out: Tensor, query: Tensor, key: Tensor, *_: Any) -> int:
    return (query.numel() + out.numel()) * key.shape[-2]


def _of_attention_backward(out: Any, grad: Tensor, query: Tensor, key: Tensor, *rest: Any) -> int:
    """The scores, which are computed again, do not count again."""
    to_query, to_key, to_value, to_mask = rest[-1]
    with_grad = to_value + (to_query or to_key or to_mask)
    return (query.numel() * (to_query + to_key) + grad.numel() * with_grad) * key.shape[-2]


MULTIPLY_ADDS: dict[Any, Callable[..., int]] = {
    _matmul: lambda out, a, b: out.numel() * a.shape[-1],
    _matvec: lambda out, x, vector: x.numel(),
    linear: lambda out, x, *_: out.numel() * x.shape[-1],
    linear_input: lambda out, grad, weight: out.numel() * grad.shape[-1],
    linear_weight: lambda out, grad, x: grad.numel() * x.shape[-1],
    _conv: lambda out, x, weight, *_: _per_output(out, weight),
    _conv_transpose: lambda out, y, weight, *_: _per_output(y, weight),
    _conv_weight: lambda out, x, y, *_: _per_output(y, out),
    _attention: _of_attention,
    _attention_backward: _of_attention_backward,
    _recurrence: _of_recurrence,
    _recurrence_backward: _of_recurrence_backward,
}
"""Each takes the op's result and then its arguments."""


class _Counting:
    """Stands where a tracer would, below the tape, so it sees backward passes and the insides of composites."""

    serial = -1
    problem = "it counts operations"  # so loops and branches run op by op, as they do when a trace is given up

    def __init__(self, report: Callable[[str, int], None]) -> None:
        self._report = report
        self._enclosing: Capturer | None = thread.tracer

    def apply(self, op: Op, args: Arguments) -> Any:
        with using(tracer=self._enclosing):
            result = op.execute(args, ())
        if op in MULTIPLY_ADDS:
            self._report(op.name.lstrip("_"), 2 * MULTIPLY_ADDS[op](result, *args))
        return result


class FlopCounterMode:
    """A context that counts two operations for each multiply-add of a product or a convolution, by module and by op.

    Attention, recurrent layers and backward passes are included, and it works on the `meta` device. With `display`,
    leaving it prints a table of the modules down to `depth`. `mods` is not needed, since modules are seen as they run.

    >>> with FlopCounterMode(display=False) as counter:
    ...     _ = rushlight.ones(2, 3) @ rushlight.ones(3, 4)
    >>> counter.get_total_flops()
    48
    """

    def __init__(
        self,
        mods: Module | list[Module] | None = None,
        depth: int = 2,
        display: bool = True,
        custom_mapping: Mapping[Any, Any] | None = None,
    ) -> None:
        if custom_mapping:
            raise UnsupportedError("FlopCounterMode takes no custom_mapping, since its keys are PyTorch's own kernels")
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[str]] = {}

    def __enter__(self) -> Self:
        observers.unreplayable("it counts operations")
        self.flop_counts = {}
        self._paths: dict[int, str] = {}
        self._calls: list[tuple[_Scope, int]] = []  # the modules that are running, each with its first node's number
        self._scope: _Scope = (_GLOBAL,)
        self._attributed: set[int] = set()
        self._undo = undo = ExitStack()
        undo.enter_context(undeferred())
        undo.enter_context(using(tracer=_Counting(self._add)))
        undo.callback(register_module_forward_pre_hook(self._enter_module).remove)
        undo.callback(register_module_forward_hook(self._leave_module, always_call=True).remove)
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()
        del self._undo
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        return sum(self.flop_counts.get(_GLOBAL, {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """The count of each op, for "Global" and for each module's path, which starts with the outermost's class."""
        return {_GLOBAL: {}} | {path: dict(counts) for path, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts as text, for paths of at most `depth` names."""
        rows, total = [("Module", "FLOP", "% Total")], self.get_total_flops() or 1
        for path, counts in self.get_flop_counts().items():
            if path == _GLOBAL or path.count(".") < (depth or self.depth):
                named = [(path, sum(counts.values())), *((f" - {op}", count) for op, count in counts.items())]
                rows += [(name, f"{count:,}", f"{count / total:.2%}") for name, count in named]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            f"{name:<{widths[0]}}  {count:>{widths[1]}}  {part:>{widths[2]}}" for name, count, part in rows
        )

    def _add(self, op: str, count: int) -> None:
        for path in self._scope:
            self.flop_counts.setdefault(path, Counter())[op] += count

    def _enter_module(self, module: Module, args: Any) -> None:
        if id(module) not in self._paths:
            for path, each in module.named_modules(prefix=type(module).__name__):
                self._paths.setdefault(id(each), path)
        self._calls.append((self._scope, next(sequence_numbers)))
        self._scope = tuple(dict.fromkeys((*self._scope, self._paths[id(module)])))

    def _leave_module(self, module: Module, args: Any, output: Any) -> None:
        if not self._calls:  # it was already running when counting began
            return
        outer, first = self._calls.pop()
        pending, seen = [each._node for each in pytree.flatten(output)[0] if isinstance(each, Tensor)], set()
        while pending:
            node = pending.pop()
            if isinstance(node, GraphNode) and node._sequence > first and node._sequence not in seen:
                seen.add(node._sequence)
                pending += [target for target, _ in node._edges]
                if node._sequence not in self._attributed:
                    self._attribute(node, self._scope)
        self._scope = outer

    def _attribute(self, node: GraphNode, scope: _Scope) -> None:
        """Count the node's derivative for the modules that made it."""

        def start(*_: Any) -> None:
            self._calls.append((self._scope, 0))
            self._scope = scope

        def finish(*_: Any) -> None:
            self._scope, _first = self._calls.pop()

        self._attributed.add(node._sequence)
        self._undo.callback(node.register_prehook(start).remove)
        self._undo.callback(node.register_hook(finish).remove)
