"""The classes of the named tuples that ops such as `max` and `sort` give, each under its op's name."""

from rushlight._core.result_types import RESULT_TYPES as _RESULT_TYPES

globals().update(_RESULT_TYPES)
__all__ = sorted(_RESULT_TYPES)
