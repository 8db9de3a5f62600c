"""The types that older TorchScript code takes from here. They are Python's own."""

# ruff: noqa: F401, UP035
from typing import Any, Dict, List, Optional, Tuple, Union
