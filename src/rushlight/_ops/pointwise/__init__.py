"""Ops on each element alone: arithmetic, comparisons and mathematical functions."""
