"""Stands for `torch._inductor`, of which scripts use only the switches."""

from . import config

__all__ = ["config"]
