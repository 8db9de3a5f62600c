"""What models ask about export to ONNX."""

__all__ = ["is_in_onnx_export"]


def is_in_onnx_export() -> bool:
    """Whether a model is being exported."""
    return False
