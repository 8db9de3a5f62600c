"""The wrapper that trains one model in several processes."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from rushlight._core.errors import DeviceError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight.autograd._backward import after_backward
from rushlight.distributed import _replicas
from rushlight.distributed._errors import DistError
from rushlight.distributed._groups import ProcessGroup, resolve
from rushlight.nn.modules.module import Module

_DEFAULT_BUCKET_MB = 25


class DistributedDataParallel(Module):
    """Calls `module`, whose gradients are averaged over the ranks at the end of the next backward pass.

    Parameters and buffers start as the first rank's, and buffers are set to its again before each forward pass.
    Ranks may leave different parameters unused only under `find_unused_parameters`. The keys of the state dict start
    with "module.".
    """

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if device_ids or output_device is not None:
            raise DeviceError("device_ids and output_device are for GPUs; leave them None for a module on the CPU")
        self.process_group = resolve(process_group)
        if self.process_group.rank() < 0:
            raise ValueRangeError("this process is not a member of process_group")
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise DistError("DistributedDataParallel is not needed for a module with no parameter that requires grad")
        self.module = module
        self.device_ids, self.output_device, self.dim = None, None, dim
        self.broadcast_buffers = broadcast_buffers is None or broadcast_buffers
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.bucket_bytes_cap = int((_DEFAULT_BUCKET_MB if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._averages = False  # whether a forward pass outside `no_sync` still waits for its backward pass
        if init_sync and self.process_group.size() > 1:
            state = [*module.parameters(), *(module.buffers() if self.broadcast_buffers else ())]
            _replicas.check_alike(state, self.process_group)
            _replicas.copy_first_rank(state, self.process_group, self.bucket_bytes_cap)
        self._watch_gradients()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.process_group.size() > 1:
            if self.broadcast_buffers and self.require_forward_param_sync:
                _replicas.copy_first_rank(self.module.buffers(), self.process_group, self.bucket_bytes_cap)
            self._set("require_forward_param_sync", thread.grad_enabled and self.require_backward_grad_sync)
            if self.require_forward_param_sync:
                self._set("_averages", True)
        return self.module(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in this context stay local, and are averaged with those of the next one."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    @property
    def reducer(self) -> _Reducer:
        """For trainers that run backward passes inside `forward`, and announce each."""
        return _Reducer(self)

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        """PyTorch's statistics and advice, of which there are none."""
        return {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._watch_gradients()  # a copy of a tensor has no hooks

    def _set(self, name: str, value: bool) -> None:
        """An assignment to a module makes compiled functions check all their guards, even if it changes nothing."""
        if getattr(self, name) != value:
            setattr(self, name, value)

    def _watch_gradients(self) -> None:
        hook = functools.partial(_on_gradient, weakref.ref(self))
        for parameter in self.module.parameters() if self.process_group.size() > 1 else ():
            was_trained = parameter.requires_grad
            if parameter.dtype._is_inexact:  # a frozen one may be unfrozen later
                parameter.requires_grad_(True).register_post_accumulate_grad_hook(hook)
                parameter.requires_grad_(was_trained)

    def _average_gradients(self) -> None:
        self._set("_averages", False)
        parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        may_differ = self.find_unused_parameters or self.static_graph
        _replicas.average_gradients(parameters, self.process_group, self.bucket_bytes_cap, may_differ)


class _Reducer(NamedTuple):
    wrapper: DistributedDataParallel

    def prepare_for_backward(self, outputs: list[Tensor]) -> None:
        """Have the next backward pass average the gradients."""
        self.wrapper._set("_averages", True)

    def _rebuild_buckets(self) -> bool:
        """Whether the buckets changed. They are made for each exchange, so there are none to rebuild."""
        return False


def _on_gradient(reference: weakref.ref[DistributedDataParallel], parameter: Tensor) -> None:
    if (wrapper := reference()) is not None and wrapper._averages:
        after_backward(wrapper._average_gradients)
