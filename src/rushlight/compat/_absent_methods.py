"""Methods of PyTorch's tensors that Rushlight lacks, and that say so.

`rushlight check` reports them too. It cannot tell which values are tensors, so only names that no common class shares
are listed.
"""

from __future__ import annotations

from typing import NoReturn

from rushlight._core.methods import Methods
from rushlight._torch_names import lacks

ABSENT_METHODS = frozenset(
    """
    align_as align_to chalf int_repr q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale
    q_zero_point qscheme record_stream refine_names rename_ sparse_resize_and_clear_ sspaddmm storage_type to_mkldnn
    to_padded_tensor to_sparse_bsc to_sparse_bsr
    """.split()  # noqa: SIM905
).difference(vars(Methods))  # so declaring one is all that it takes to add it


class _Absent:
    """A descriptor, since a `__getattr__` on Tensor would slow the reading of every attribute."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, tensor: object, owner: type | None = None) -> NoReturn:
        raise lacks("rushlight.Tensor", self.name)


def install() -> None:
    for name in ABSENT_METHODS:
        setattr(Methods, name, _Absent(name))
