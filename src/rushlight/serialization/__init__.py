"""Checkpoints in PyTorch's formats and in safetensors."""

# ruff: noqa: F401
from rushlight.serialization._checkpoints import load, save
from rushlight.serialization._restricted import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from rushlight.serialization._safetensors import load_safetensors, save_safetensors
from rushlight.serialization._tensors import MapLocation as MAP_LOCATION
