"""Where libraries look for the default of `init_process_group`'s timeout."""

from rushlight.distributed._groups import _DEFAULT_TIMEOUT as default_pg_timeout

__all__ = ["default_pg_timeout"]
