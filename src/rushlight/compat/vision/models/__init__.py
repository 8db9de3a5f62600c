"""Modules of `rushlight.vision.models` that exist only because torchvision has them."""
