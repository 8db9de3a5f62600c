"""Modules of `rushlight.autograd` that exist only because PyTorch has them."""
