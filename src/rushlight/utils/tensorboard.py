"""Writing logs for TensorBoard, with PyTorch's signatures. It needs tensorboardX, from the `tensorboard` extra."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, Self

from rushlight._core import dtypes, guards
from rushlight._core.errors import UnsupportedError
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor

__all__ = ["SummaryWriter"]

# tensorboardX imports PyTorch if it can, only to recognise its tensors. That is slow, and we give it none.
_hides_torch = "torch" not in sys.modules
if _hides_torch:
    sys.modules["torch"] = None  # type: ignore[assignment]
try:
    import tensorboardX as _tensorboardx
except ModuleNotFoundError as _error:
    if _error.name != "tensorboardX":
        raise
    raise ModuleNotFoundError(
        "utils.tensorboard needs tensorboardX: pip install 'rushlight[tensorboard]'", name="tensorboardX"
    ) from None
finally:
    if _hides_torch:
        del sys.modules["torch"]


def _plain(value: Any) -> Any:
    """The value with each tensor in it as an array, or as a number if it has no dimensions."""
    if isinstance(value, Tensor):
        value = value.detach().float() if value.dtype in dtypes.HALVES else value.detach()
        return value.numpy() if value.ndim else value.item()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _forwarded(name: str) -> Callable[..., None]:
    """A method that has the same signature in PyTorch and in tensorboardX."""

    @functools.wraps(getattr(_tensorboardx.SummaryWriter, name), assigned=("__name__", "__doc__"))
    def method(self: SummaryWriter, *args: Any, **kwargs: Any) -> None:
        self._write(name, *args, **kwargs)

    return method


class SummaryWriter:
    """Writes events to `log_dir`, by default `runs/` with the time, the host's name and `comment`."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self._writer = _tensorboardx.SummaryWriter(
            log_dir and os.fspath(log_dir), comment, purge_step, max_queue, flush_secs, filename_suffix
        )
        self.log_dir: str = self._writer.logdir

    def _write(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        guards.unreplayable("it writes a TensorBoard log")
        getattr(self._writer, name)(*map(_plain, args), **_plain(kwargs))

    def get_logdir(self) -> str:
        """The folder that the events go to."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Add a point to a curve. TensorBoard shows both styles alike."""
        if double_precision:
            raise UnsupportedError("add_scalar stores float32, so double_precision must be False")
        self._write("add_scalar", tag, scalar_value, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: dict[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Add a run's settings and results to the table of hyperparameters."""
        if hparam_domain_discrete:
            raise UnsupportedError("add_hparams cannot store hparam_domain_discrete; leave it out")
        settings = {name: value for name, value in hparam_dict.items() if value is not None}
        self._write("add_hparams", settings, metric_dict, run_name, global_step)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Warn that no graph is logged: TensorBoard's view of one is made from TorchScript."""
        warn("add_graph logs nothing, since Rushlight has no TorchScript; rushlight.graph can draw a model")

    add_audio = _forwarded("add_audio")
    add_custom_scalars = _forwarded("add_custom_scalars")
    add_embedding = _forwarded("add_embedding")
    add_figure = _forwarded("add_figure")
    add_histogram = _forwarded("add_histogram")
    add_histogram_raw = _forwarded("add_histogram_raw")
    add_image = _forwarded("add_image")
    add_images = _forwarded("add_images")
    add_mesh = _forwarded("add_mesh")
    add_pr_curve = _forwarded("add_pr_curve")
    add_scalars = _forwarded("add_scalars")
    add_text = _forwarded("add_text")
    add_video = _forwarded("add_video")
    flush = _forwarded("flush")
    close = _forwarded("close")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
