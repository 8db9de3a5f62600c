"""Layers that stand in for those of `nn` in a quantized model."""
