"""Modules of `rushlight.distributed` that exist only because PyTorch has them."""
