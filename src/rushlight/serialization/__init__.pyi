# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.serialization._checkpoints import load, save
from rushlight.serialization._restricted import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from rushlight.serialization._safetensors import load_safetensors, save_safetensors
from rushlight.serialization._tensors import MapLocation as MAP_LOCATION

__all__ = [
    "MAP_LOCATION", "add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "load_safetensors",
    "safe_globals", "save", "save_safetensors",
]
