"""What scripts ask before they train in several processes."""

__all__ = ["is_available", "is_initialized"]


def is_available() -> bool:
    """Whether process groups can be made, which they cannot."""
    return False


def is_initialized() -> bool:
    """Whether this process has joined a group."""
    return False
