"""The functions that build each model, and finding them and their weights by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any, TypeVar

from rushlight import nn
from rushlight._core.errors import ValueRangeError
from rushlight.vision.models._weights import WeightsEnum

_Model = TypeVar("_Model", bound=nn.Module)
_Patterns = str | Iterable[str] | None
_MODELS: dict[str, tuple[Callable[..., nn.Module], type[WeightsEnum]]] = {}


def builder(
    choices: type[WeightsEnum], make: Callable[..., _Model], *args: Any, **preset: Any
) -> Callable[..., _Model]:
    """Register a model that is `make(*args, **preset)`. Its name is that of its weights, in lower case."""

    def build(pretrained: bool = False, progress: bool = True, *, weights: Any = None, **kwargs: Any) -> _Model:
        if weights is None and pretrained:  # the older spelling
            weights = pretrained if isinstance(pretrained, (str, WeightsEnum)) else "IMAGENET1K_V1"
        chosen = choices.verify(weights or None)
        if chosen is None:
            return make(*args, **preset | kwargs)
        if kwargs.get("num_classes", 1000) != 1000:
            raise ValueRangeError(f"{chosen} has 1000 classes, got num_classes={kwargs['num_classes']}")
        state = chosen.get_state_dict(progress)
        model = make(*args, **preset | chosen._model_options() | kwargs)
        model.load_state_dict(state)
        return model

    name = choices.__name__.removesuffix("_Weights")
    build.__name__ = build.__qualname__ = name.lower()
    build.__module__ = choices.__module__
    build.__doc__ = f"{name}, with `weights` from {choices.__name__} or untrained. The model's class takes the rest."
    _MODELS[build.__name__] = build, choices
    return build


def _entry(name: str) -> tuple[Callable[..., nn.Module], type[WeightsEnum]]:
    if name.lower() not in _MODELS:
        raise ValueRangeError(f"Rushlight has no model {name!r}; list_models() names those that it has")
    return _MODELS[name.lower()]


def get_model_builder(name: str) -> Callable[..., nn.Module]:
    """The function with this name, such as "resnet18"."""
    return _entry(name)[0]


def get_model(name: str, **config: Any) -> nn.Module:
    """Call the function with this name."""
    return get_model_builder(name)(**config)


def get_model_weights(name: str | Callable[..., nn.Module]) -> type[WeightsEnum]:
    """The enum of weights for a model's name or function."""
    return _entry(name if isinstance(name, str) else name.__name__)[1]


def get_weight(name: str) -> WeightsEnum:
    """The member with a full name such as "ResNet50_Weights.IMAGENET1K_V2"."""
    owner, _, member = name.partition(".")
    for _, choices in _MODELS.values():
        if choices.__name__ == owner and member in choices.__members__:
            return choices[member]
    raise ValueRangeError(f"Rushlight has no weights {name!r}; a name is like 'ResNet50_Weights.IMAGENET1K_V2'")


def list_models(module: ModuleType | None = None, include: _Patterns = None, exclude: _Patterns = None) -> list[str]:
    """The names, in order, of the models in a package that match a wildcard in `include` and none in `exclude`."""
    wanted, unwanted = ([each] if isinstance(each, str) else list(each) for each in (include or "*", exclude or ()))
    return sorted(
        name
        for name, (build, _) in _MODELS.items()
        if (module is None or build.__module__.rpartition(".")[0] == module.__name__)
        and any(fnmatchcase(name, each) for each in wanted)
        and not any(fnmatchcase(name, each) for each in unwanted)
    )
