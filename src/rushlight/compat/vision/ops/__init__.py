"""Modules of `rushlight.vision.ops` that exist only because torchvision has them."""
