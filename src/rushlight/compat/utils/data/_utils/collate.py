"""Where these functions were before they became public."""

from rushlight.utils.data._collate import default_collate, default_convert

__all__ = ["default_collate", "default_convert"]
