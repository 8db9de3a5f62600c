"""Stands for `torch.utils.data._utils`, from which scripts take the functions that collate."""

from rushlight.utils.data._utils import collate

__all__ = ["collate"]
