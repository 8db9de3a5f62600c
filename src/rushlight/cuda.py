"""What scripts ask before they choose a device. Rushlight runs on the CPU."""

__all__ = ["is_available"]


def is_available() -> bool:
    """Whether tensors can live on a CUDA device, which they cannot."""
    return False
