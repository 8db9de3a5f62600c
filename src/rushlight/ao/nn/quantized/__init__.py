"""Layers with quantized weights."""
