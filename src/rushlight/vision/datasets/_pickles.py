"""Reading a pickle of plain data and arrays of integers, without running anything that it names."""

from __future__ import annotations

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rushlight._core.storage import Array
from rushlight.vision.datasets._in_memory import unreadable


class _DType:
    """NumPy's own would let a file describe objects, and so pointers."""

    def __init__(self, code: str, *options: Any) -> None:
        if code not in [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]:
            raise pickle.UnpicklingError(f"it holds an array of {code!r}, and only integers are expected")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *placeholders: Any) -> None:
        self.values: Array | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_column_major, data = state
        self.values = _from_buffer(data, dtype, shape, "F" if is_column_major else "C")


def _from_buffer(data: Any, dtype: _DType, shape: tuple[int, ...], order: Any) -> Array:
    return np.frombuffer(_as_bytes(data) if isinstance(data, str) else data, dtype.dtype).reshape(shape, order=order)


def _as_bytes(text: str, encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


_STAND_INS = {
    ("_codecs", "encode"): _as_bytes,
    ("numpy", "dtype"): _DType,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: int(_from_buffer(data, dtype, (), "C")),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))
        if found is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only plain data is loaded")
        return found


def read_dict(path: Path) -> dict[str, Any]:
    """The dict in a file that Python 2 or 3 wrote, with its keys as text."""
    try:
        content = _Unpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()
    except OSError:
        raise
    except Exception as error:  # pickle sets no bounds on what damaged data makes it raise
        raise unreadable(path, f"it is truncated or not a pickle of plain data ({error})") from None
    if not isinstance(content, dict):
        raise unreadable(path, f"it holds a {type(content).__name__}, where a dict is expected")
    return {as_text(key): value.values if isinstance(value, _Array) else value for key, value in content.items()}


def as_text(value: Any) -> Any:
    return value.decode("latin1") if isinstance(value, bytes) else value
