"""Stands for `torch._inductor`, of which scripts use only the switches."""

from rushlight.compat._inductor import config

__all__ = ["config"]
