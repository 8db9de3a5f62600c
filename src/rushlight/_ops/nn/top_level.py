"""Declaring the form in which PyTorch offers a function of `nn.functional` at the top level: with ATen's arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.errors import DomainError
from rushlight._core.op import Op

Enumerations = Mapping[str, tuple[str, Sequence[str]]]
"""For an argument that ATen takes as a number: its name in `nn.functional`, and the word for each number."""

_REDUCTION: Enumerations = {"reduction": ("reduction", ("none", "mean", "sum"))}


def declare_top_level(
    target: Op, arguments: str, name: str | None = None, enumerations: Enumerations = _REDUCTION, **fixed: Any
) -> None:
    """The op passes its arguments to `target` by name, along with those that are `fixed`."""

    def call(*args: Any) -> Any:
        given = dict(fixed)
        for arg, value in zip(op.schema.args, args, strict=True):
            if arg.name in enumerations:
                key, words = enumerations[arg.name]
                if not 0 <= value < len(words):
                    raise DomainError(f"{arg.name} must be an index into {words}, got {value}")
                given[key] = words[value]
            elif "cudnn" not in arg.name:
                given["training" if arg.name == "train" else arg.name] = value
        return target(**given)

    schema = f"{name or target.name}.top({arguments}) -> {'Any' if 'return_indices' in fixed else 'Tensor'}"
    doc = f"`nn.functional.{target.name}`, with the arguments that PyTorch's operator takes."
    op = composite(schema, doc=doc, autocast=target.autocast)(call)
