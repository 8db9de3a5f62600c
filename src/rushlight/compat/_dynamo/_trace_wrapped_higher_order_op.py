"""What libraries wrap around a `vmap` whose function indexes a tensor with its arguments."""

from contextlib import nullcontext

__all__ = ["TransformGetItemToIndex"]


class TransformGetItemToIndex(nullcontext[None]):
    """Lets a batched tensor with no dimensions be an index, as it always may here."""
