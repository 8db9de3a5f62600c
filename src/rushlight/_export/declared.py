"""The axes that the user declares dynamic, and their ranges."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._core import pytree
from rushlight._core.errors import ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.tensor import Tensor

if TYPE_CHECKING:
    from rushlight._export.recording import Example

UNBOUNDED = 2**31 - 1
"""The upper bound of a size that has no `max`."""


class Hint(enum.Enum):
    """An axis with no name, whose range is whatever one graph can serve."""

    AUTO = enum.auto()  # which may be the example's size alone
    DYNAMIC = enum.auto()
    STATIC = enum.auto()

    def __call__(self, min: int | None = None, max: int | None = None) -> Root:
        if self is Hint.STATIC:
            raise ValueRangeError("Dim.STATIC takes no range")
        return Root("", *_checked_range(min, max), self)

    def __repr__(self) -> str:
        return f"Dim.{self.name}"


class Root(NamedTuple):
    """A size that others follow. A bound that was not declared is None."""

    name: str
    min: int | None = None
    max: int | None = None
    hint: Hint | None = None


class Axis(NamedTuple):
    """A dynamic axis, whose size is `scale * root + shift`."""

    root: Root
    scale: int = 1
    shift: int = 0

    @property
    def name(self) -> str:
        scaled = self.root.name if self.scale == 1 else f"{self.scale}*{self.root.name}"
        return f"{scaled} {'-+'[self.shift > 0]} {abs(self.shift)}" if self.shift else scaled


Axes = dict[int, Axis]
"""Those of one tensor."""


class Dim:
    """A named size from `min` to `max`, for `dynamic_shapes`. Axes that share one are equal.

    `2 * size + 1` is an axis that follows it. With no `min`, the range starts at 1. A bound that is left out gives way
    to the sizes that the model itself refuses.

    >>> from rushlight.export import Dim
    >>> (2 * Dim("blocks", max=8) + 1).max
    17
    """

    AUTO, DYNAMIC, STATIC = Hint.AUTO, Hint.DYNAMIC, Hint.STATIC

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueRangeError(f"the name of a Dim must be an identifier, got {name!r}")
        self._axis = Axis(Root(name, *_checked_range(min, max)))

    @property
    def __name__(self) -> str:
        return self._axis.name

    @property
    def min(self) -> int:
        root, scale, shift = self._axis
        return scale * (1 if root.min is None else root.min) + shift

    @property
    def max(self) -> int:
        root, scale, shift = self._axis
        return UNBOUNDED if root.max is None else scale * root.max + shift

    def _derived(self, scale: Any, shift: Any) -> Dim:
        if type(scale) is not int or type(shift) is not int or scale < 1:
            raise UnsupportedError(f"{self.__name__} may only be multiplied by a positive int, or have an int added")
        derived, (root, own_scale, own_shift) = object.__new__(Dim), self._axis
        derived._axis = Axis(root, scale * own_scale, scale * own_shift + shift)
        return derived

    def __add__(self, other: int) -> Dim:
        return self._derived(1, other)

    def __sub__(self, other: int) -> Dim:
        return self._derived(1, -other if type(other) is int else other)

    def __mul__(self, other: int) -> Dim:
        return self._derived(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        root = self._axis.root
        bounds = [f", {key}={bound}" for key, bound in (("min", root.min), ("max", root.max)) if bound is not None]
        return f"Dim({root.name!r}{''.join(bounds)})" if self.__name__ == root.name else self.__name__


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` of this range for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)


def _checked_range(*bounds: Any) -> tuple[int | None, int | None]:
    lower, upper = (None if each is None else operator.index(each) for each in bounds)
    if (lower or 0) < 0 or (upper is not None and upper <= (lower or 0)):
        raise ValueRangeError(f"expected 0 <= min < max, got min={lower} and max={upper}")
    return lower, None if upper is None or upper >= UNBOUNDED else upper


def declared_axes(
    example: Example,
    dynamic_shapes: Any = None,
    dynamic_axes: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
) -> list[Axes]:
    """The dynamic axes of each input. `dynamic_axes` goes by the inputs' `names`, by default the example's."""
    names, dynamic_axes = names or example.input_names, dynamic_axes or {}
    if unknown := [name for name in dynamic_axes if name not in names]:
        raise ValueRangeError(f"dynamic_axes has {unknown[0]!r}, but the inputs are {list(names)}")
    found = []
    for name, array, sizes in zip(names, example.inputs, _for_each_input(dynamic_shapes, example), strict=True):
        given = sizes if sizes is not None else numbered(name, dynamic_axes.get(name, ()))
        found.append(tensor_axes(name, given, array.shape))
    return found


def numbered(tensor: str, given: Any) -> Mapping[int, Any]:
    """An item of `dynamic_axes` as a mapping. One that lists axes gives them no names."""
    if isinstance(given, Mapping):
        return given
    return {axis: f"{tensor}_dynamic_axes_{number}" for number, axis in enumerate(given, 1)}


def tensor_axes(tensor: str, given: Any, shape: Sequence[int]) -> Axes:
    """From a mapping of some axes to sizes, or from a sequence of a size for each axis."""
    if isinstance(given, (tuple, list)) and len(given) == len(shape):
        given = dict(enumerate(given))
    if not isinstance(given, Mapping):
        raise ValueRangeError(f"{tensor!r} needs {{axis: size}} or a size for each of {len(shape)} axes, got {given!r}")
    found = {}
    for axis, size in given.items():
        if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
            raise ValueRangeError(f"{tensor!r} has {len(shape)} dimensions, so its axis {axis!r} cannot be dynamic")
        axis %= len(shape)
        if type(size) is int and size != shape[axis]:
            raise ShapeError(f"axis {axis} of {tensor!r} is declared as {size}, but the example has {shape[axis]}")
        if size is None or size is Hint.STATIC or type(size) is int:
            continue
        if isinstance(size, Dim):
            found[axis] = size._axis
        elif isinstance(size, (Hint, Root)):
            found[axis] = Axis((size() if isinstance(size, Hint) else size)._replace(name=f"{tensor}_size_{axis}"))
        elif isinstance(size, str) and size:
            found[axis] = Axis(Root(size))
        else:
            raise ValueRangeError(f"a dynamic axis needs an export.Dim or a string for its name, got {size!r}")
    return dict(sorted(found.items()))


def _for_each_input(shapes: Any, example: Example) -> Iterator[Any]:
    arguments = [name for name, _ in example.arguments]
    if shapes is not None and not isinstance(shapes, Mapping):
        if not isinstance(shapes, (tuple, list)) or len(shapes) != len(arguments):
            raise ValueRangeError(f"dynamic_shapes must have an item for each of the arguments {arguments}")
        shapes = dict(zip(arguments, shapes, strict=True))
    shapes = shapes or {}
    if unknown := [name for name in shapes if name not in (*arguments, *example.input_names)]:
        raise ValueRangeError(f"dynamic_shapes has {unknown[0]!r}, but the arguments are {arguments}")
    names = iter(example.input_names)
    for name, argument in example.arguments:
        for sizes in _matched(name, argument, shapes.get(name)):
            yield shapes.get(next(names), sizes)


def _matched(name: str, argument: Any, shapes: Any) -> Iterator[Any]:
    """The part of `shapes` for each tensor in an argument, whose containers it repeats."""
    if isinstance(argument, Tensor):
        yield shapes
        return
    children, spec = pytree.flatten(argument, lambda each: each is not argument)
    if shapes is None:
        parts = [None] * len(children)
    elif spec is not None and isinstance(shapes, Mapping) and spec[1] and set(shapes) <= set(spec[1]):
        parts = [shapes.get(key) for key in spec[1]]
    elif spec is not None and isinstance(shapes, (tuple, list)) and len(shapes) == len(children):
        parts = list(shapes)
    else:
        raise ValueRangeError(f"dynamic_shapes has {shapes!r} for {name!r}, which is a {type(argument).__name__}")
    for child, part in zip(children, parts, strict=True) if spec is not None else ():
        yield from _matched(name, child, part)


def example_sizes(axes: Sequence[Axes], shapes: Sequence[Sequence[int]]) -> dict[Root, int]:
    """The value of each root in the example, in the order of their first axes."""
    found: dict[Root, int] = {}
    for own, shape in zip(axes, shapes, strict=True):
        for at, axis in own.items():
            root, (value, rest) = axis.root, divmod(shape[at] - axis.shift, axis.scale)
            if rest or not (root.min or 0) <= value <= (root.max or UNBOUNDED):
                raise ShapeError(f"the dynamic axis {axis.name!r} cannot be {shape[at]}, as it is in the example")
            if found.setdefault(root, value) != value:
                raise ShapeError(f"the dynamic axis {root.name!r} has two sizes, {found[root]} and {value}")
            if any(other.name == root.name and other != root for other in found):
                raise ValueRangeError(f"the dynamic axis {root.name!r} is declared with two ranges")
    return found
