"""How the library tells a compiled function what it depends on, besides the ops that it calls."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from rushlight._core.interpreters import thread, using

if TYPE_CHECKING:
    from rushlight._core.tensor import Tensor

Choice = TypeVar("Choice")

structure_version = 0
"""Rises whenever an existing tensor is restructured. Guards on shapes, memory and hooks hold while it stands still."""
gradient_user: object = None
"""Stands for the replay that last used any tensor's `.grad` or `fresh_grad`. None if other code has since."""
_REMEMBERED = 64
_recent_owners = [0] * _REMEMBERED


class Selection(Protocol):
    """Some elements of a tensor: those at `indices` along the first dimensions in `order`."""

    indices: tuple[Tensor, ...]
    order: tuple[int, ...]

    def read(self, target: Tensor) -> Tensor: ...

    def write(self, target: Tensor, values: Tensor) -> None: ...


class Observer(Protocol):
    """Watches one call of a compiled function."""

    def read_grad(self, tensor: Tensor) -> None:
        """`tensor.grad` is about to be read."""

    def write_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        """`tensor.grad` is about to be set."""

    def read_fresh(self, tensor: Tensor) -> None:
        """`tensor._fresh`, whether a backward pass has reached it since the last step, is about to be read."""

    def write_fresh(self, tensor: Tensor, fresh: bool) -> None:
        """`tensor._fresh` is about to be set."""

    def restructure(self, tensor: Tensor) -> None:
        """A tensor is about to be changed other than in its values."""

    def scalar(self, mapping: Mapping[str, Any], key: str, item: int | None) -> Tensor:
        """A float64 tensor of no dimensions that each replay fills from `mapping[key]`, or from that item of it."""

    def read_settings(self) -> None:
        """The code that called the caller is taking an optimizer's groups, and may use numbers without `scalar`."""

    def choice(self, read: Callable[[], object], value: object) -> None:
        """`value` decided which ops run, so the graph may be replayed only while `read()` returns its equal."""

    def borrowed(self, tensor: Tensor) -> None:
        """A new tensor shares the memory of an array, which Python may change or replace between calls."""

    def aliased(self, alias: Tensor, tensor: Tensor) -> None:
        """A new tensor was made over the memory of another."""

    def selected(self, copy: Tensor, source: Tensor, selection: Selection) -> None:
        """A copy of some elements stands in for a view of them."""

    def wrote(self, target: Tensor) -> bool:
        """A tensor was written. True if it is such a copy, and the write has been passed on."""

    def differentiate(self, nodes: Sequence[Any], targets: Sequence[tuple[Any, int]]) -> None:
        """A backward pass is about to go through these nodes of the tape, towards these edges."""

    def assume(self, flag: Tensor) -> bool | None:
        """The value of a bool that decides what Python does next, which a replay checks. None if it must stay open."""

    def going_through(self, nodes: Iterable[Any]) -> Iterator[Any]:
        """The same nodes. The ops between one and the next are its derivative."""

    def host_call(self, name: str, code: Callable[..., Any], call: Callable[[], Any] | None) -> Any:
        """Make a call that runs the user's `code`, as each replay will. None if it is only put in a loop or branch."""

    def traced_body(self, written: Sequence[Tensor]) -> None:
        """A loop's body or a branch has run on stand-ins, and writes to these tensors outside it."""

    def unreplayable(self, reason: str) -> None:
        """Something happened that a replay would not repeat."""


def restructure(tensor: Tensor) -> None:
    """Report that a tensor's shape, memory, hooks or need for a gradient is about to change."""
    global structure_version
    identity = id(tensor)  # first, so that no other thread can run between the next two lines
    _recent_owners[structure_version % _REMEMBERED] = identity
    structure_version += 1
    if thread.observer is not None:
        thread.observer.restructure(tensor)


def may_have_restructured(owners: Container[int], since: int) -> bool:
    """Whether anything with one of these ids may have been restructured since that `structure_version`."""
    if since < 0 or structure_version - since > _REMEMBERED:
        return True
    found = any(_recent_owners[version % _REMEMBERED] in owners for version in range(since, structure_version))
    return found or structure_version - since > _REMEMBERED


def unreplayable(reason: str) -> None:
    """Report an act that no graph can hold, as a clause: "it calls .item()"."""
    if thread.observer is not None:
        thread.observer.unreplayable(reason)


def scalar(mapping: Mapping[str, Any], key: str, item: int | None = None) -> Any:
    """Read a number that may change between steps, such as a learning rate, so that a change costs no compile."""
    if thread.observer is not None:
        return thread.observer.scalar(mapping, key, item)
    return mapping[key] if item is None else mapping[key][item]


def choice(read: Callable[[], Choice]) -> Choice:
    """Read settings that decide which ops run, such as whether there is momentum, so that a change is noticed."""
    value = read()
    if thread.observer is not None:
        thread.observer.choice(read, value)
    return value


def before_capture() -> AbstractContextManager[None]:
    """A context for making state lazily: what it does counts as done before the compiled function was called."""
    return using(tracer=None, observer=None, deferral=None)
