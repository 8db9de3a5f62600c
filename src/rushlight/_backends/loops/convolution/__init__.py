"""Convolutions: their lowering to one routine, the contraction."""
