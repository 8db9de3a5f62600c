"""Rushlight: a small deep-learning framework with PyTorch's API and a native compiler."""

from importlib import import_module as _import_module
from math import e, inf, nan, pi
from typing import Any as _Any

from rushlight import _ops, _torch_names, autograd
from rushlight._backends.cpu import eager as _eager
from rushlight._core import dtypes as _dtypes
from rushlight._core import registry as _registry
from rushlight._core.device import Device as device
from rushlight._core.device import MemoryFormat as memory_format
from rushlight._core.device import StorageLayout as layout
from rushlight._core.dtypes import DType as dtype
from rushlight._core.dtypes import get_default_dtype, qint8
from rushlight._core.generator import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from rushlight._core.layout import Size
from rushlight._core.limits import finfo, iinfo
from rushlight._core.printing import set_printoptions
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import as_tensor, asarray, from_dlpack, from_numpy, frombuffer, tensor
from rushlight._ops.tensor.dtype_rules import get_default_device, set_default_device, set_default_dtype
from rushlight._ops.tensor.queries import is_tensor
from rushlight._version import __version__
from rushlight.autograd import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)

newaxis = None
contiguous_format = legacy_contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d

# These hide built-in names such as `float`, `abs` and `sum`, so no code in this module may rely on those.
globals().update(layout.__members__)
globals().update(_dtypes.BY_NAME)
globals().update(_dtypes.ALIASES)
globals().update(_ops.tensor.tensor_types.TENSOR_TYPES)
globals().update(_registry.FUNCTIONS[None])
globals().update(_ops.tensor.foreach.FUNCTIONS)

# These are imported on first use, as submodules are, which keeps `import rushlight` quick.
_LAZY = {
    "_core.threads": ["get_num_threads", "set_num_threads"],
    "_core.untyped_storage": ["UntypedStorage"],
    "_export.native": ["export_native"],
    "_jit.api": ["compile", "explain"],
    "_jit.deferred.mode": ["deferred"],
    "_ops.sparse.construction": [
        "_convert_indices_from_coo_to_csr",
        "_convert_indices_from_csr_to_coo",
        "sparse_compressed_tensor",
        "sparse_coo_tensor",
        "sparse_csc_tensor",
        "sparse_csr_tensor",
    ],
    "_ops.sparse.products": ["dsmm", "spmm"],
    "_ops.tensor.tensor_types": ["set_default_tensor_type"],
    "_tracing.control_flow": ["cond", "scan", "while_loop"],
    "amp": ["GradScaler", "autocast"],
    "amp.autocast_mode": ["get_autocast_dtype", "is_autocast_enabled"],
    "autograd.anomaly_mode": ["is_anomaly_check_nan_enabled", "is_anomaly_enabled", "set_anomaly_enabled"],
    "compat._checks": [
        "_assert",
        "_assert_async",
        "_check",
        "_check_tensor_all",
        "_check_tensor_all_with",
        "_check_with",
    ],
    "compat._internals": ["_softmax_backward_data", "get_device_module", "sym_max", "sym_min", "typename"],
    "compat._settings": [
        "are_deterministic_algorithms_enabled",
        "clear_autocast_cache",
        "get_deterministic_debug_mode",
        "get_float32_matmul_precision",
        "get_num_interop_threads",
        "is_deterministic_algorithms_warn_only_enabled",
        "set_float32_matmul_precision",
        "set_flush_denormal",
        "set_num_interop_threads",
        "use_deterministic_algorithms",
    ],
    "cuda": ["OutOfMemoryError"],
    "func": ["vmap"],
    "jit": ["ScriptModule"],
    "library._namespaces": ["ops"],
    "serialization": ["load", "save"],
}
_DEFINED_IN = {name: module for module, names in _LAZY.items() for name in names}


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return [name for name in __dir__() if not name.startswith("_")]
    if name in _DEFINED_IN:
        return globals().setdefault(name, getattr(_import_module(f"rushlight.{_DEFINED_IN[name]}"), name))
    return _torch_names.import_submodule(__name__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_DEFINED_IN, *_torch_names.submodules(__name__)})


# The public packages import this file for the ops, so it reaches them and `compat` only by name.
for _name in ("compat._overlay", "compat._absent_methods", "_migrations"):
    _import_module(f"rushlight.{_name}").install()
