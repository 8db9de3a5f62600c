"""Modules of `rushlight.utils.data` that exist only because PyTorch has them."""
