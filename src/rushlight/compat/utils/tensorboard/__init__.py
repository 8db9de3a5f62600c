"""Modules of `rushlight.utils.tensorboard` that exist only because PyTorch has them."""
