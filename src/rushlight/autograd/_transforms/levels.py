"""What all transforms share: a level of the interpreter stack, and the tensors that belong to it.

A level unwraps its own tensors and passes ops down, so the tape and the tracer only ever see plain ones. It also wraps
what is made within it but does not vary, such as `zeros(3)`. When something that does vary is written there, that
tensor and all its views can then start to vary, which is how derivative rules fill their buffers.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, NoReturn

from rushlight._core.call_hook import hook_users, unhooked
from rushlight._core.calls import Place
from rushlight._core.errors import TransformError, UnsupportedError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.layout import Layout
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor, map_tensors
from rushlight.autograd._tape import edge_of

_STATE = [name for name in Tensor.__slots__ if not name.startswith("__")]
_OF_WRAPPERS = ("_level", "_inner", "_source", "_remake", "_views", "_tangent", "_history")


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(self: Wrapper, *_: Any, **__: Any) -> NoReturn:
        self._level.check_active()
        raise TransformError(f"{what} is not possible for a tensor inside {self._level.name}")

    return refuse


_touch_memory = _refusal("direct use of the memory")
_touch_tape = _refusal("running the tape, or changing the history,")


class Wrapper(Tensor):
    """A tensor of one level. Whatever would bypass the level raises, so that nothing silently loses what it adds."""

    __slots__ = ()  # its state is in `__dict__`, so that it can change class

    _is_wrapper = True
    _level: Level
    _inner: Tensor

    def __new__(cls, *args: Any) -> Any:
        return object.__new__(cls)

    def __init__(self, level: Level, inner: Tensor, layout: Layout) -> None:
        self._level, self._inner, self._layout = level, inner, layout
        self._version_counter = inner._version_counter
        self._view = self._grad = None
        self._fresh = False

    def _get_storage(self) -> Any:
        """Dispatch reads this of every operand that gets below the transforms, which catches those that escaped."""
        self._level.check_active()
        return self._inner._storage

    _storage: Any = property(_get_storage, _touch_memory)
    _array: Any = property(_touch_memory)
    _window: Any = property(_touch_memory, _touch_memory)
    _offset: Any = property(_touch_memory, _touch_memory)
    _requires_grad: Any = property(lambda self: self._inner.requires_grad, _touch_tape)
    _node: Any = property(_touch_tape, _touch_tape)
    _output_index: Any = property(_touch_tape, _touch_tape)
    grad_fn: Any = property(lambda self: self._inner.grad_fn)

    def _elements(self, through: str) -> Any:
        return self._inner._elements(through)

    def __repr__(self) -> str:
        with using(transforms=self._level.below):
            return f"{type(self).__name__}({self._inner!r})"

    def __format__(self, spec: str) -> str:
        return format(self._inner, spec)

    def _set_class(self, cls: type[Tensor]) -> None:
        self.__class__ = type(self) if cls is Tensor else _mixed(type(self), cls)  # type: ignore[arg-type]

    def become(self, other: Tensor) -> None:
        """Take the class and the state of another tensor, for all who hold this one."""
        kept = {name: value for name, value in vars(self).items() if name not in _OF_WRAPPERS}
        subclass = self._subclass
        vars(self).clear()
        self.__class__ = type(other)  # type: ignore[assignment]
        vars(self).update(vars(other) | kept)
        for name in _STATE:
            if not isinstance(getattr(type(other), name), property):
                setattr(self, name, getattr(other, name))
        if subclass is not None:
            self._set_class(subclass)


@functools.lru_cache(maxsize=256)
def _mixed(wrapper: type[Wrapper], subclass: Any) -> Any:
    """The class of a tensor that is of both a transform and a user's subclass."""
    wrapper = wrapper if wrapper._subclass is None else wrapper.__bases__[0]
    members = {"__slots__": (), "_subclass": subclass, "__torch_function__": subclass.__torch_function__}
    return type(subclass)(subclass.__name__, (wrapper, subclass), members)


class Invariant(Wrapper):
    """A tensor that was made within a level, and does not vary with it so far."""

    __slots__ = ()

    def __init__(self, level: Level, inner: Tensor) -> None:
        super().__init__(level, inner, inner._layout)
        self._source: Invariant | None = None  # of a view
        self._remake: Callable[[Tensor], Tensor] | None = None  # from the source
        self._views: list[weakref.ref[Invariant]] = []
        level.wrappers[id(self)] = self

    _array: Any = property(lambda self: self._inner._array)
    _readable: Any = property(lambda self: self._inner._readable)
    _window: Any = property(lambda self: self._inner._window, _touch_memory)
    _offset: Any = property(lambda self: self._inner._offset, _touch_memory)
    _node: Any = property(lambda self: edge_of(self._inner) and self._inner._node, _touch_tape)
    _output_index: Any = property(lambda self: self._inner._output_index, _touch_tape)


class Level:
    """One call of a transform."""

    name: ClassVar[str]
    keeps_values = False  # whether a tensor that varies is still of use afterwards, as its value alone

    def __init__(self) -> None:
        self.below = thread.transforms
        # Those that may outlive the level.
        self.wrappers: weakref.WeakValueDictionary[int, Wrapper] = weakref.WeakValueDictionary()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Afterwards, tensors that never varied are ordinary again, so a cache filled within stays usable."""
        try:
            with self.active():
                yield
        finally:
            for tensor in list(self.wrappers.values()):
                if self.keeps_values or isinstance(tensor, Invariant):
                    tensor.become(tensor._inner)
                    if isinstance(tensor, Wrapper):
                        tensor._level.wrappers[id(tensor)] = tensor

    def active(self) -> AbstractContextManager[None]:
        return using(transforms=(*self.below, self))

    def suspended(self) -> AbstractContextManager[None]:
        return using(transforms=self.below)

    def check_active(self) -> None:
        if self not in thread.transforms:
            raise TransformError(f"a tensor has escaped from {self.name}; return it from the function instead")

    def owns(self, value: Any) -> bool:
        return isinstance(value, Wrapper) and value._level is self

    def varies(self, value: Any) -> bool:
        """Whether the value, or an item of it, carries what this level adds."""
        if type(value) is tuple:
            return any(map(self.varies, value))
        return self.owns(value) and not isinstance(value, Invariant)

    def varying_operands(self, args: Arguments) -> dict[Place, Tensor]:
        found: dict[Place, Tensor] = {}
        for position, arg in enumerate(args):
            if type(arg) is tuple:
                found.update({(position, at): item for at, item in enumerate(arg) if self.varies(item)})
            elif self.varies(arg):
                found[position] = arg
        return found

    def inner(self, value: Any) -> Any:
        """The value as the levels below see it."""
        if type(value) is tuple:
            return tuple(map(self.inner, value))
        return value._inner if self.owns(value) else value

    def invariant(self, value: Any) -> Any:
        return map_tensors(lambda tensor: Invariant(self, tensor), value)

    def apply(self, op: Op, args: Arguments) -> Any:
        if hook_users and (thread.modes or not thread.disabled):  # a rule calls methods of the tensors within
            with unhooked():
                return Level.apply(self, op, args)
        stack, thread.transforms = thread.transforms, self.below  # `suspended` would cost more than a small op
        try:
            if op.mutates:
                return self._write(op, *args)
            if op.is_view:
                return self._view(op, args)
            return self.transform(op, args) if self.varies(args) else self.pass_down(op, args)
        finally:
            thread.transforms = stack

    def apply_function(self, function: Any, args: Arguments) -> Any:
        with self.suspended():
            run = self.transform_function if self.varies(args) else self.pass_function_down
            return run(function, args)

    def pass_function_down(self, function: Any, args: Arguments) -> Any:
        given = {id(self.inner(arg)): arg for arg in args}  # one that is marked dirty comes back as it went in
        result = function._dispatch(self.inner(args))
        return map_tensors(lambda each: given[id(each)] if id(each) in given else Invariant(self, each), result)

    def drawn(self, draw: Callable[[Layout], Tensor], wanted: Layout) -> Tensor:
        """Random samples whose use of the generator depends on how many are drawn at once."""
        with self.suspended():
            return Invariant(self, draw(wanted))

    def pass_down(self, op: Op, args: Arguments) -> Any:
        """Run an op that makes new tensors from operands that do not vary."""
        return self.invariant(op.apply(self.inner(args)))

    def transform(self, op: Op, args: Arguments) -> Any:
        """Run an op with an operand that varies."""
        raise NotImplementedError

    def transform_function(self, function: Any, args: Arguments) -> Any:
        """Run a custom Function with an operand that varies."""
        raise NotImplementedError

    def write(self, op: Op, target: Tensor, source: Tensor) -> None:
        """Write to a target that varies."""
        raise NotImplementedError

    def varying(self, tensor: Tensor) -> Wrapper:
        """A tensor of this level with the values of one from below."""
        raise NotImplementedError

    def passes_through(self, op: Op) -> bool:
        """Whether the result of this view op varies if its source does."""
        return True

    def can_vary(self, tensor: Tensor) -> bool:
        return tensor.dtype._is_inexact

    def unsupported(self, op: Op, reason: str) -> UnsupportedError:
        return UnsupportedError(f"{self.name} does not support {op.name.lstrip('_')}: {reason}")

    def _view(self, op: Op, args: Arguments) -> Any:
        source = args[0]
        result = self.transform(op, args) if self.varies(source) else self._invariant_view(op, args)
        if self.owns(source) and source._write_back is not None:  # a wrapper has no base on which a write would find it
            for view in result if type(result) is tuple else (result,):
                view._write_back = lambda _: source._write_back(source)
        return result

    def _invariant_view(self, op: Op, args: Arguments) -> Any:
        source, attributes, grad_enabled = args[0], args[1:], thread.grad_enabled
        result = op.apply(self.inner(args))
        if not self.owns(source):
            return result

        def link(inner: Tensor, output: int | None) -> Invariant:
            def remake(source: Tensor) -> Tensor:
                with using(grad_enabled=grad_enabled):
                    views = self.transform(op, (source, *attributes))
                return views if output is None else views[output]

            view = Invariant(self, inner)
            if self.passes_through(op):
                view._source, view._remake = source, remake
                source._views.append(weakref.ref(view))
            return view

        return tuple(map(link, result, range(len(result)))) if type(result) is tuple else link(result, None)

    def _write(self, op: Op, target: Tensor, source: Tensor) -> Tensor:
        if self.varies(source) and not self.varies(target) and self.can_vary(target):
            if not self.owns(target):
                raise TransformError(
                    f"a value that depends on the inputs of {self.name} cannot be written to a tensor from outside it"
                )
            self._start_varying(target)
        if self.varies(target):
            self.write(op, target, source)
        else:
            op.apply(self.inner((target, source)))
        return target

    def _start_varying(self, tensor: Any) -> None:
        while tensor._source is not None:
            tensor = tensor._source
        with using(grad_enabled=True):
            pending = [(tensor, self.varying(tensor._inner))]
        while pending:
            old, new = pending.pop()
            views = [view for reference in old._views if (view := reference()) is not None]
            pending += [(view, view._remake(new)) for view in views]
            old.become(new)
