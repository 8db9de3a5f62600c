"""Writing logs for TensorBoard, with PyTorch's signatures. It needs tensorboardX, from the `tensorboard` extra."""

import importlib as _importlib
import sys as _sys

__all__ = ["SummaryWriter"]

# tensorboardX imports PyTorch if it can, only to recognise its tensors. That is slow, and we give it none.
_hides_torch = "torch" not in _sys.modules
if _hides_torch:
    _sys.modules["torch"] = None  # type: ignore[assignment]
try:
    _importlib.import_module("tensorboardX")
except ModuleNotFoundError as _error:
    if _error.name != "tensorboardX":
        raise
    raise ModuleNotFoundError(
        "utils.tensorboard needs tensorboardX: pip install 'rushlight[tensorboard]'", name="tensorboardX"
    ) from None
finally:
    if _hides_torch:
        del _sys.modules["torch"]

from rushlight.utils.tensorboard.writer import SummaryWriter  # noqa: E402
