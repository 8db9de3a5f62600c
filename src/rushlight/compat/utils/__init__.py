"""Modules of `rushlight.utils` that exist only because PyTorch has them."""
