"""Convolutions: their lowering to jobs of one table-driven contraction."""
