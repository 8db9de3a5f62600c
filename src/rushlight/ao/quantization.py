"""Dynamic quantization: linear layers with 8-bit or 16-bit weights, for inference."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple, TypeVar

from rushlight import nn
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.location import warn
from rushlight.ao.nn.quantized import dynamic
from rushlight.nn._hooks import CALL_TABLES
from rushlight.nn.utils.parametrize import type_before_parametrizations

__all__ = ["default_dynamic_qconfig", "float16_dynamic_qconfig", "per_channel_dynamic_qconfig", "quantize_dynamic"]

_M = TypeVar("_M", bound=nn.Module)


class _QConfig(NamedTuple):
    weight: DType


default_dynamic_qconfig = per_channel_dynamic_qconfig = _QConfig(dtypes.qint8)
float16_dynamic_qconfig = _QConfig(dtypes.float16)

_LEFT_IN_FLOAT = (nn.LSTM, nn.GRU, nn.RNNCell, nn.LSTMCell, nn.GRUCell)  # which PyTorch would quantize
_FORWARD_TABLES = [table for table in CALL_TABLES if table.startswith("_forward")]


def quantize_dynamic(
    model: _M,
    qconfig_spec: AbstractSet[type | str] | Mapping[type | str, Any] | None = None,
    dtype: DType = dtypes.qint8,
    mapping: Mapping[type, Any] | None = None,
    inplace: bool = False,
) -> _M:
    """A copy of the model in evaluation mode, or the model itself if `inplace`, with its linear layers quantized.

    `qconfig_spec` chooses modules by type or by name, with all that is inside them. It is a set, for which `dtype` is
    `qint8` or `float16`, or a dict that gives each a qconfig, or None to leave it. `mapping` has, for each type to
    replace, a class whose `from_float` makes the replacement.
    """
    if not isinstance(model, nn.Module):
        raise ArgumentError(f"expected an nn.Module, got {type(model).__name__}")
    mapping = {nn.Linear: dynamic.Linear} if mapping is None else mapping
    replacements: dict[int, Any] = {}
    chosen, left = [], set()
    for module, qconfig in _configured(model, "", _as_dict(qconfig_spec, dtype), None):
        kind = type_before_parametrizations(module)
        if module is not model and kind in mapping and id(module) not in replacements:
            replacements[id(module)] = _converted(module, qconfig, mapping[kind])
            chosen.append((module, replacements[id(module)]))
        elif kind in _LEFT_IN_FLOAT and kind not in mapping:
            left.add(kind.__name__)
    if left:
        warn(f"only linear layers are quantized, so {' and '.join(sorted(left))} layers keep their weights")

    if inplace:
        for parent in list(model.modules()):
            for name, child in list(parent._modules.items()):
                if id(child) in replacements:
                    setattr(parent, name, replacements[id(child)])
    else:  # As the memo, they take their layers' places, whose weights are never copied.
        model = copy.deepcopy(model, replacements)
    for old, new in chosen:
        for table in _FORWARD_TABLES:
            hooks = getattr(old, table)
            getattr(new, table).update(hooks if inplace else copy.deepcopy(hooks, replacements))
    return model.eval()


def _as_dict(spec: Any, dtype: DType) -> Mapping[type | str, Any]:
    if isinstance(spec, Mapping):
        return spec
    if spec is not None and not isinstance(spec, AbstractSet):
        raise ArgumentError(f"qconfig_spec must be a set or a dict of types and names, got {type(spec).__name__}")
    if dtype not in (dtypes.qint8, dtypes.float16):
        raise ValueRangeError(f"dtype must be torch.qint8 or torch.float16, got {dtype}")
    return dict.fromkeys((nn.Linear, *_LEFT_IN_FLOAT) if spec is None else spec, _QConfig(dtype))


def _configured(
    module: nn.Module, name: str, spec: Mapping[type | str, Any], inherited: Any
) -> Iterator[tuple[nn.Module, Any]]:
    """Those with a qconfig. A module's own comes first, then that of its name, of its type, and of its parent."""
    qconfig = getattr(module, "qconfig", spec.get(name, spec.get(type_before_parametrizations(module), inherited)))
    if qconfig is not None:
        if not isinstance(qconfig, _QConfig):
            raise ArgumentError(f"expected a qconfig such as default_dynamic_qconfig, got {qconfig!r}")
        yield module, qconfig
    for child_name, child in module.named_children():
        yield from _configured(child, f"{name}.{child_name}" if name else child_name, spec, qconfig)


def _converted(module: nn.Module, qconfig: _QConfig, replacement: Any) -> Any:
    """`from_float` reads the qconfig from the module, which must be left as it was.

    It is in evaluation mode meanwhile, since in training a parametrization may be random or change its buffers.
    """
    modes, lacks_qconfig = [(each, each.training) for each in module.modules()], not hasattr(module, "qconfig")
    try:
        if lacks_qconfig:
            vars(module)["qconfig"] = qconfig
        return replacement.from_float(module.eval())
    finally:
        if lacks_qconfig:
            del vars(module)["qconfig"]
        for each, training in modes:
            each.training = training
