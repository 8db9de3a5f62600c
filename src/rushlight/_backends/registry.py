"""The evaluators that nodes may go to, and their devices."""

from __future__ import annotations

import functools
import numbers
import re
from collections.abc import Sequence
from typing import TypeVar

from rushlight._backends.cpu.evaluator import NativeEvaluator
from rushlight._backends.devices import DeviceRuntime
from rushlight._backends.protocol import BuiltInEvaluator, Evaluator
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._core.device import CPU, META, RUNTIMES, Device, is_same_device
from rushlight._core.errors import ArgumentError, DeviceError, ValueRangeError

Named = str | Evaluator | type[Evaluator]
Choice = Named | Sequence[Named] | None
_E = TypeVar("_E", bound=Evaluator | type[Evaluator])

_registered: dict[str, Evaluator] = {}


def _instance(evaluator: Named) -> Evaluator:
    if isinstance(evaluator, str):
        return get(evaluator)
    if isinstance(evaluator, type) and issubclass(evaluator, Evaluator):
        evaluator = next((each for each in _registered.values() if type(each) is evaluator), None) or evaluator()
    if not isinstance(evaluator, Evaluator):
        raise ArgumentError(f"expected an evaluator's name, a subclass of Evaluator or an instance, got {evaluator!r}")
    if not isinstance(getattr(evaluator, "name", None), str) or not evaluator.name:
        raise ArgumentError(f"the evaluator {type(evaluator).__name__} needs a `name`")
    if not isinstance(evaluator.priority, numbers.Real):
        raise ArgumentError(f"the priority of {evaluator.name!r} must be a number, got {evaluator.priority!r}")
    return evaluator


def register(cls: _E) -> _E:
    """Let nodes go to a subclass of `Evaluator`, or to an instance of one. This also works as a class decorator.

    It replaces an earlier evaluator of the same name, unless that is built in.
    """
    evaluator = _instance(cls)
    earlier = _registered.get(evaluator.name)
    if evaluator.name in ("reference", "native") and earlier is not None and type(earlier) is not type(evaluator):
        raise ValueRangeError(f"the name {evaluator.name!r} belongs to a built-in evaluator")
    if _has_memory(evaluator) and {CPU, META} & set(devices_of([evaluator])):
        raise ValueRangeError(f"{evaluator.name!r} has memory of its own, so its devices cannot be the CPU or meta")
    _registered.pop(evaluator.name, None)
    _registered[evaluator.name] = evaluator
    _note_change()
    return cls


def unregister(name: Named) -> None:
    """Remove an evaluator. Only the results of `Graph.compile` keep using it."""
    del _registered[get(name if isinstance(name, str) else name.name).name]
    _note_change()


def _has_memory(evaluator: Evaluator) -> bool:
    return type(evaluator).allocate is not Evaluator.allocate


def _note_change() -> None:
    """A device's tensors belong to the first evaluator that has memory there."""
    Evaluator._revise()
    for device in RUNTIMES.keys() - {META}:
        del RUNTIMES[device]
    for evaluator in filter(_has_memory, ranked(None)):
        for device in map(_interned, devices_of([evaluator])):
            RUNTIMES.setdefault(device, DeviceRuntime(evaluator, device))


@functools.cache
def _interned(device: Device) -> Device:
    """Layouts compare devices by identity, and outlive a registration."""
    return device


def get(name: str) -> Evaluator:
    """The registered evaluator of that name."""
    if name not in _registered:
        raise ValueRangeError(f"there is no evaluator named {name!r}; the registered ones are {available()}")
    return _registered[name]


def available() -> list[str]:
    """The names of the registered evaluators, from the highest priority. Among equals, the last registered leads."""
    return [each.name for each in ranked(None)]


def ranked(choice: Choice) -> list[Evaluator]:
    """The evaluators to ask, in order: one that is chosen goes before the rest, and a list stands alone."""
    if isinstance(choice, (list, tuple)):
        return [_instance(each) for each in choice]
    by_priority = sorted(_registered.values(), key=lambda each: each.priority)[::-1]
    if choice is None:
        return by_priority
    first = _instance(choice)  # type: ignore[arg-type]
    rest = [each for each in by_priority if each is not first]
    # Asking for a built-in evaluator by name is a way to leave other people's kernels out.
    return [
        first,
        *(each for each in rest if isinstance(each, BuiltInEvaluator) or not isinstance(first, BuiltInEvaluator)),
    ]


def default_device() -> Device:
    """Where graphs run unless they say otherwise."""
    return CPU


def parse_device(name: str | Device) -> Device:
    """The device that a name spells, whether or not anything runs on it."""
    if name is CPU:
        return CPU
    match = re.fullmatch(r"/?(?:device:)?([a-z]+(?::\d+)?)", str(name).lower())
    if match is None or not isinstance(name, (str, Device)):
        raise DeviceError(f"expected a device such as 'cpu', 'cpu:0', '/cpu:0' or '/device:CPU:0', got {name!r}")
    device = Device(match[1])
    return CPU if is_same_device(device, CPU) else device


def devices_of(evaluators: Sequence[Evaluator]) -> list[Device]:
    return list(dict.fromkeys(parse_device(device) for each in evaluators for device in each.supported_devices()))


def query_device(name: str | Device) -> Device:
    """The device of a registered evaluator that a name such as `cpu`, `cpu:0`, `/cpu:0` or `/device:CPU:0` means."""
    wanted, devices = parse_device(name), devices_of(ranked(None))
    for device in devices:
        if is_same_device(device, wanted):
            return device
    raise DeviceError(f"no evaluator has the device {str(name)!r}; the devices are {[str(each) for each in devices]}")


register(ReferenceEvaluator)
register(NativeEvaluator)
