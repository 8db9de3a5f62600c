"""Modules of `rushlight.vision` that exist only because torchvision has them."""
