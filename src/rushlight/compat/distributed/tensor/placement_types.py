"""Descriptions of how a tensor would lie along one axis of a mesh of devices."""

from dataclasses import dataclass

__all__ = ["Partial", "Placement", "Replicate", "Shard"]


class Placement:
    """The base of the three kinds."""

    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        return isinstance(self, Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        return isinstance(self, Partial) and reduce_op in (None, self.reduce_op)


@dataclass(frozen=True)
class Shard(Placement):
    """Each device has a piece of this dimension."""

    dim: int


@dataclass(frozen=True)
class Replicate(Placement):
    """Each device has all of it."""


@dataclass(frozen=True)
class Partial(Placement):
    """Each device has one term of a reduction."""

    reduce_op: str = "sum"
