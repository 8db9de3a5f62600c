"""The older name of `ao.quantization`."""

from rushlight.ao.quantization import (
    default_dynamic_qconfig,
    float16_dynamic_qconfig,
    per_channel_dynamic_qconfig,
    quantize_dynamic,
)

__all__ = ["default_dynamic_qconfig", "float16_dynamic_qconfig", "per_channel_dynamic_qconfig", "quantize_dynamic"]
