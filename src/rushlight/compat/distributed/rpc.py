"""Remote procedure calls, which Rushlight lacks."""


def is_available() -> bool:
    """Whether they can be made, which they cannot."""
    return False
