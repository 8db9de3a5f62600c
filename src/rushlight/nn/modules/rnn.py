"""Recurrent layers, and the cells that take one step of each."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight._core import observers
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.dropout import check_probability
from rushlight._ops.shape.cat_split import cat, stack
from rushlight.nn import functional, init
from rushlight.nn.modules._rnn_cells import CELLS, cell_step
from rushlight.nn.modules._rnn_packed import Stretch, run_packed_layer, stretches
from rushlight.nn.modules._rnn_scan import Tensors, Weights, run_layer
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import new_parameter
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils._packing_in_ops import one_stretch
from rushlight.nn.utils.rnn import PackedSequence

_PLAIN_MODES = {"tanh": "RNN_TANH", "relu": "RNN_RELU"}
_WEIGHT_LISTS = ("_all_weights", "_flat_weights_names", "_flat_weights")


class _Recurrent(Module):
    input_size: int
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draw every parameter afresh, uniform within ±1/√hidden_size."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0.0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, input: Tensor, rank: int) -> None:
        name = type(self).__name__
        if input.ndim not in (rank - 1, rank):
            raise ValueRangeError(f"{name} takes {rank - 1} or {rank} dimensions, got shape {tuple(input.shape)}")
        if input.shape[-1] != self.input_size:
            raise ShapeError(f"{name} takes {self.input_size} features, got shape {tuple(input.shape)}")

    def _first_state(self, input: Tensor, given: Any, shapes: Sequence[tuple[int, ...]]) -> Tensors:
        """The state as a tuple, which is zeros if none is given."""
        if given is None:
            return tuple(input.new_zeros(shape) for shape in shapes)
        name, state = type(self).__name__, tuple(given) if len(shapes) > 1 else (given,)
        if len(state) != len(shapes) or not all(isinstance(each, Tensor) for each in state):
            raise ShapeError(f"the state of {name} must be {'a pair (h, c)' if len(shapes) > 1 else 'one tensor'}")
        for each, shape in zip(state, shapes, strict=True):
            if each.shape != shape:
                raise ShapeError(f"for this input the state of {name} must have shape {shape}, got {tuple(each.shape)}")
            if each.dtype is not input.dtype and thread.autocast is None:
                raise DTypeError(f"the input and the state must have one dtype, got {input.dtype} and {each.dtype}")
        return state

    def _described(self, defaults: Mapping[str, Any]) -> str:
        changed = [f"{name}={getattr(self, name)}" for name, usual in defaults.items() if getattr(self, name) != usual]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class RNNBase(_Recurrent):
    """What `RNN`, `GRU` and `LSTM` share.

    The input is (time, batch, features), or (batch, time, features) if `batch_first`, or (time, features). A state is
    (layers · directions, batch, size), without the batch if the input has none, and starts as zeros unless it is
    given. The results are the last layer's hidden state at every step, with the directions side by side, and the last
    state. In training, `dropout` applies between layers. A `PackedSequence` gives one back, and each sequence's own
    last state.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._check_settings()
        rows, width = CELLS[mode].gates * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            fed = width * self._directions if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, fed), "weight_hh": (rows, width)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for direction in range(self._directions):
                for kind, shape in shapes.items():
                    self.register_parameter(_name(kind, layer, direction), new_parameter(shape, device, dtype))
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.mode not in CELLS:
            raise ValueRangeError(f"mode must be one of {', '.join(CELLS)}, got {self.mode!r}")
        for name in ("input_size", "hidden_size", "num_layers"):
            if not hasattr(size := getattr(self, name), "__index__"):
                raise ArgumentError(f"{name} must be an int, got {type(size).__name__}")
            if size < 1:
                raise ValueRangeError(f"{name} must be positive, got {size}")
        if self.proj_size and self.mode != "LSTM":
            raise ValueRangeError("only an LSTM takes proj_size")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueRangeError(f"proj_size must be in [0, {self.hidden_size}), got {self.proj_size}")
        check_probability(self.dropout)
        if self.dropout and self.num_layers == 1:
            warnings.warn("dropout applies between layers, so it does nothing with num_layers=1", stacklevel=4)

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def _places(self) -> list[tuple[int, int]]:
        return [(layer, direction) for layer in range(self.num_layers) for direction in range(self._directions)]

    def _names(self, layer: int, direction: int) -> tuple[str | None, ...]:
        return _weight_names(layer, direction, bool(self.bias), self.proj_size > 0)

    def _weights(self, layer: int, direction: int) -> list[Any]:
        return [name and getattr(self, name) for name in self._names(layer, direction)]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        return [[each for each in self._weights(*place) if each is not None] for place in self._places()]

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's layers keep lists of their weights and of the names of those, and expect them in a pickle."""
        grouped = [[name for name in self._names(*place) if name] for place in self._places()]
        names = [name for group in grouped for name in group]
        weights = [getattr(self, name, None) for name in names]
        return super().__getstate__() | dict(zip(_WEIGHT_LISTS, (grouped, names, weights), strict=True))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name not in _WEIGHT_LISTS})

    def flatten_parameters(self) -> None:
        """Does nothing, since the parameters need not be next to each other in memory."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        if not isinstance(input, Tensor):
            raise ArgumentError(f"expected a tensor or a PackedSequence, got {type(input).__name__}")
        self._check_input(input, 3)
        batched = input.ndim == 3
        sequence = input.unsqueeze(1) if not batched else input.transpose(0, 1) if self.batch_first else input
        if not sequence.shape[0]:
            raise ShapeError(f"a sequence needs at least one step, got shape {tuple(input.shape)}")
        state = self._stacked_state(input, hx, sequence.shape[1:2] if batched else ())
        output, state = self._run(sequence, state if batched else tuple(each.unsqueeze(1) for each in state))
        if output.requires_grad and not self.bidirectional:
            output = output.clone()  # the tape holds it, and the caller may change it
        if not batched:
            output, state = output.squeeze(1), tuple(each.squeeze(1) for each in state)
        elif self.batch_first:
            output = output.transpose(0, 1)
        return output, state if len(state) > 1 else state[0]

    def _forward_packed(self, packed: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        data, read_size = packed.data, observers.size_reader()
        sizes = packed.batch_sizes.tolist() if read_size is None else data.shape[:1]
        if data.shape != (shape := (sum(sizes), self.input_size)):
            raise ShapeError(f"the packed data must have shape {shape}, got {tuple(data.shape)}")
        if read_size is None:
            parts = stretches(sizes, data.device)
            if thread.autocast is not None and sizes[0] == sizes[-1]:  # PyTorch then gives a padded batch's dtypes
                parts = [parts[0]._replace(live=None)]
        else:
            parts = [Stretch(*one_stretch(packed.batch_sizes, data.shape[0], read_size))]
        first = self._stacked_state(data, hx, parts[0].sources.shape[1:])
        state = _reordered(first, None if hx is None else packed.sorted_indices)
        output, state = self._run(data, state, functools.partial(run_packed_layer, parts))
        state = _reordered(state, packed.unsorted_indices)
        return packed._replace(data=output), state if len(state) > 1 else state[0]

    def _stacked_state(self, input: Tensor, given: Any, batch: Sequence[int]) -> Tensors:
        if input.dtype is not (dtype := self.weight_ih_l0.dtype) and thread.autocast is None:
            raise ValueRangeError(f"the input must have the parameters' dtype, {dtype}, got {input.dtype}")
        sizes = [self.proj_size or self.hidden_size, *([self.hidden_size] if self.mode == "LSTM" else [])]
        return self._first_state(input, given, [(self.num_layers * self._directions, *batch, size) for size in sizes])

    def _run(
        self, sequence: Tensor, state: Tensors, run_layer: Callable[..., Any] = run_layer
    ) -> tuple[Tensor, Tensors]:
        firsts, lasts = zip(*(each.unbind(0) for each in state), strict=True), []
        for layer in range(self.num_layers):
            if layer:
                sequence = functional.dropout(sequence, self.dropout, self.training)
            outputs = []
            for direction in range(self._directions):
                weights = Weights(*self._weights(layer, direction))
                output, last = run_layer(self.mode, sequence, next(firsts), weights, reverse=direction == 1)
                outputs.append(output)
                lasts.append(last)
            sequence = cat(outputs, -1) if self.bidirectional else outputs[0]
        return sequence, tuple(stack(parts) for parts in zip(*lasts, strict=True))

    def extra_repr(self) -> str:
        return self._described(
            {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0, "bidirectional": False}
        )


def _reordered(state: Tensors, order: Tensor | None) -> Tensors:
    return state if order is None else tuple(each.index_select(1, order) for each in state)


def _name(kind: str, layer: int, direction: int) -> str:
    return f"{kind}_l{layer}{'_reverse' if direction else ''}"


@functools.cache
def _weight_names(layer: int, direction: int, has_bias: bool, projects: bool) -> tuple[str | None, ...]:
    """In the order of `Weights`, with None for those that there are not."""
    kinds = {"weight_ih": True, "weight_hh": True, "bias_ih": has_bias, "bias_hh": has_bias, "weight_hr": projects}
    return tuple([_name(kind, layer, direction) if used else None for kind, used in kinds.items()])


class RNN(RNNBase):
    """Layers of `RNNCell` over a sequence. Called with the input and optionally h, it gives `output, h`.

    See `RNNBase` for the shapes and the other settings.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in _PLAIN_MODES:
            raise ValueRangeError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
        super().__init__(_PLAIN_MODES[nonlinearity], input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Layers of `GRUCell` over a sequence. Called with the input and optionally h, it gives `output, h`.

    See `RNNBase` for the shapes and the settings.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)


class LSTM(RNNBase):
    """Layers of `LSTMCell` over a sequence. Called with the input and optionally (h, c), it gives `output, (h, c)`.

    With `proj_size`, a further weight maps each h to that size. See `RNNBase` for the shapes and the other settings.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step, for an input of (batch, features) or (features,). The state starts as zeros unless it is given."""

    _mode: str

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: DType | None = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = CELLS[self._mode].gates * hidden_size
        self.weight_ih = new_parameter((rows, input_size), device, dtype)
        self.weight_hh = new_parameter((rows, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter((rows,), device, dtype) if bias else None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        return self._step(self._mode, input, hx)

    def _step(self, mode: str, input: Tensor, given: Any) -> Any:
        self._check_input(input, 2)
        state = self._first_state(input, given, [(*input.shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1))
        rows, *state_rows = (each.unsqueeze(0) if input.ndim == 1 else each for each in (input, *state))
        fed = functional.linear(rows, self.weight_ih, self.bias_ih)
        recurrent = functional.linear(state_rows[0], self.weight_hh, self.bias_hh)
        state = cell_step(fed, recurrent, state_rows[0], state_rows[1] if mode == "LSTM" else None, mode)
        if input.ndim == 1:
            state = tuple(each.squeeze(0) for each in state)
        return state if len(state) > 1 else state[0]

    def extra_repr(self) -> str:
        return self._described({"bias": True})


class RNNCell(RNNCellBase):
    """h' = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with relu."""

    _mode = "RNN_TANH"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in _PLAIN_MODES:
            raise DomainError(f"nonlinearity must be 'tanh' or 'relu', got {self.nonlinearity!r}")
        return self._step(_PLAIN_MODES[self.nonlinearity], input, hx)

    def extra_repr(self) -> str:
        return self._described({"bias": True, "nonlinearity": "tanh"})


class GRUCell(RNNCellBase):
    """h' = (1 - z) n + z h, where n = tanh(W_in x + b_in + r (W_hn h + b_hn)).

    r and z are sigmoids of W_ih x + b_ih + W_hh h + b_hh. The weights' rows are in the order r, z, n.
    """

    _mode = "GRU"


class LSTMCell(RNNCellBase):
    """c' = f c + i g and h' = o tanh(c'), for a state (h, c).

    i, f and o are sigmoids of W_ih x + b_ih + W_hh h + b_hh, and g is its tanh. The weights' rows are in the order
    i, f, g, o.
    """

    _mode = "LSTM"
