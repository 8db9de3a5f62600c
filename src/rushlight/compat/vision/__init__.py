"""Modules of `rushlight.nn` that exist only because PyTorch has them."""
