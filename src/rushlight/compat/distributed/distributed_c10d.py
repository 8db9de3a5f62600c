"""Where libraries look for the default process group."""

from rushlight.distributed._groups import ProcessGroup, resolve


def _get_default_group() -> ProcessGroup:
    return resolve(None)
