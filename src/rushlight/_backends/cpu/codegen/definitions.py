"""Functions as pieces of LLVM IR that can be cached one by one, and put together into modules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

_ATTRIBUTES = 'attributes #0 = { nounwind "no-builtins" }'


class Definition(NamedTuple):
    """A function whose name stands for its code, in every process that runs the same Rushlight.

    One that counts on LLVM's optimiser has what it inlines in its text, and needs a module to itself.
    """

    name: str
    text: str
    declarations: Mapping[str, str]  # of all that it calls
    calls: Mapping[str, Callable[[], Definition]]  # the shared functions among those
    optimize: bool = False


def module_text(definitions: Sequence[Definition]) -> str:
    defined = {each.name for each in definitions}
    external = {name: text for each in definitions for name, text in each.declarations.items() if name not in defined}
    return "\n".join([*external.values(), *(each.text for each in definitions), _ATTRIBUTES])


def with_inlined(caller: Definition, callees: Sequence[Definition]) -> Definition:
    """The caller with private copies of those, and of what they share, for the optimiser to put into it."""
    inlined = {each.name: each for each in (*shared_functions(callees), *callees)}
    texts = [
        each.text.replace("define", "define internal", 1).replace(" #0 {", " #0 alwaysinline {", 1)
        for each in inlined.values()
    ]
    everything = *inlined.values(), caller
    external = {name: text for each in everything for name, text in each.declarations.items() if name not in inlined}
    return Definition(caller.name, "\n".join([*texts, caller.text]), external, {}, optimize=True)


def with_shared(caller: Definition, callees: Sequence[Definition]) -> Definition:
    """The caller, with those as shared functions."""
    return caller._replace(calls={each.name: functools.partial(Definition, *each) for each in callees})


def shared_functions(
    callers: Iterable[Definition], exists: Callable[[str], bool] = lambda name: False
) -> list[Definition]:
    """Those that are called, directly or not, and do not exist yet. Each comes after the ones that it calls."""
    found: dict[str, Definition] = {}

    def visit(caller: Definition) -> None:
        for name, define in caller.calls.items():
            if name not in found and not exists(name):
                visit(definition := define())
                found[name] = definition

    for caller in callers:
        visit(caller)
    return list(found.values())
