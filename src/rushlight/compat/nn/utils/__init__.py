"""Modules of `rushlight.nn.utils` that exist only because PyTorch has them."""
