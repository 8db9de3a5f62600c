"""Rushlight has no `DTensor`. Libraries describe how they would shard one as they are imported, so that much works."""

from .placement_types import Partial, Placement, Replicate, Shard

__all__ = ["Partial", "Placement", "Replicate", "Shard"]
