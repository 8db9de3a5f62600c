"""Stands for `torch.utils.data._utils`, from which scripts take the functions that collate."""

from . import collate

__all__ = ["collate"]
