"""`nn.modules.*`: the paths under which PyTorch's scripts import layers and its pickles name them."""

from __future__ import annotations

import inspect
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rushlight._core.torch_names import explain_in
from rushlight.nn import _attention, _hooks, _lazy, _state, _transformer, _transformer_layers
from rushlight.nn._module import Module

_PACKAGE = "rushlight.nn.modules"

# A class belongs to the first family whose pattern is found in its name.
_FAMILIES = {
    "module": "^Module$",
    "container": "^(Sequential|(Module|Parameter)(List|Dict))$",
    "adaptive": "^AdaptiveLogSoftmax",
    "loss": "Loss",
    "linear": "^Identity$|[Ll]inear$",
    "conv": "Conv",
    "batchnorm": "BatchNorm|^_NormBase$",
    "instancenorm": "InstanceNorm",
    "normalization": "Norm$",
    "pooling": "[Pp]ool",
    "padding": "Pad",
    "dropout": "Dropout",
    "rnn": "RNN|LSTM|GRU",
    "sparse": "^Embedding",
    "transformer": "^Transformer",
    "flatten": "[Ff]latten$",
    "fold": "[Ff]old$",
    "upsampling": "^Upsampl",
    "pixelshuffle": "^Pixel",
    "channelshuffle": "^ChannelShuffle$",
    "distance": "^(PairwiseDistance|CosineSimilarity)$",
    "activation": "",
}
# PyTorch's names for the bases that scripts test for and subclass. Each is the nearest base of that name, or else the
# nearest that the two layers share.
_BASES = {
    "_Loss": ("MSELoss", "NLLLoss"),
    "_WeightedLoss": ("BCELoss", "NLLLoss"),
    "_ConvNd": ("Conv2d", "ConvTranspose2d"),
    "_ConvTransposeNd": ("ConvTranspose1d", "ConvTranspose2d"),
    "_NormBase": ("BatchNorm2d", "InstanceNorm2d"),
    "_BatchNorm": ("BatchNorm1d", "BatchNorm2d"),
    "_InstanceNorm": ("InstanceNorm1d", "InstanceNorm2d"),
    "_MaxPoolNd": ("MaxPool1d", "MaxPool2d"),
    "_AvgPoolNd": ("AvgPool1d", "AvgPool2d"),
    "_AdaptiveMaxPoolNd": ("AdaptiveMaxPool1d", "AdaptiveMaxPool2d"),
    "_AdaptiveAvgPoolNd": ("AdaptiveAvgPool1d", "AdaptiveAvgPool2d"),
    "_DropoutNd": ("Dropout", "Dropout2d"),
}


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that makes a tuple of an iterable, and of anything else by repeating it `n` times."""

    def parse(x: Any) -> tuple[Any, ...]:
        return tuple(x if isinstance(x, Iterable) else itertools.repeat(x, n))

    parse.__name__ = name
    return parse


def _reverse_repeat_tuple(t: Iterable[Any], n: int) -> tuple[Any, ...]:
    """The items from the last, each `n` times."""
    return tuple(item for item in reversed(tuple(t)) for _ in range(n))


_OTHERS: dict[str, list[Any]] = {
    "module": [
        _hooks.register_module_forward_hook,
        _hooks.register_module_forward_pre_hook,
        _hooks.register_module_full_backward_hook,
        _hooks.register_module_full_backward_pre_hook,
        _state._IncompatibleKeys,
        _state._WrappedHook,
    ],
    "lazy": [_lazy.LazyModuleMixin],
    "linear": [_attention.NonDynamicallyQuantizableLinear],
    "transformer": [_transformer._get_clones, _transformer_layers._get_activation_fn],
    "utils": [
        *(_ntuple(n, name) for n, name in enumerate(["_single", "_pair", "_triple", "_quadruple"], 1)),
        _ntuple,
        _reverse_repeat_tuple,
        _state.consume_prefix_in_state_dict_if_present,
    ],
}


def serve_modules(namespace: Mapping[str, Any]) -> ModuleType:
    """Make the package and its modules from the layers in `namespace`, and move each class to its family's module."""
    layers = {
        name: each
        for name, each in namespace.items()
        if isinstance(each, type) and issubclass(each, Module) and each.__module__.startswith("rushlight.nn._")
    }
    package = _new_module(_PACKAGE, is_package=True)
    vars(package).update(layers, __all__=sorted(layers))
    for family in _FAMILIES | _OTHERS:
        setattr(package, family, _new_module(f"{_PACKAGE}.{family}", is_package=False))
    bases = {
        name: _base_of(name, layers[one], layers[other])
        for name, (one, other) in _BASES.items()
        if one in layers and other in layers
    }
    for name, layer in (layers | bases).items():
        _place(getattr(package, next(key for key, sign in _FAMILIES.items() if re.search(sign, name))), name, layer)
    for family, members in _OTHERS.items():
        for member in members:
            _place(getattr(package, family), member.__name__, member)
    return package


def _base_of(name: str, one: type, other: type) -> type:
    shared = [base for base in one.__mro__ if issubclass(other, base)]
    return next((base for base in shared if base.__name__ == name), shared[0])


def _new_module(name: str, is_package: bool) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    explain_in(module)
    module.__spec__ = ModuleSpec(name, None, is_package=is_package)
    if is_package:
        module.__path__ = []
    return module


def _place(module: ModuleType, name: str, member: Any) -> None:
    setattr(module, name, member)
    if isinstance(member, type) and member.__name__ == name:
        vars(module).setdefault("__file__", inspect.getfile(member))  # where `inspect` looks for a class's source
        member.__module__ = module.__name__
