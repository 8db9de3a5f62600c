"""The older interface to the profiler."""

from __future__ import annotations

from typing import Any, Self

from rushlight import profiler as _profiler
from rushlight.profiler._event_list import EventList
from rushlight.profiler._events import FunctionEvent, FunctionEventAvg
from rushlight.profiler._labels import record_function

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "profile", "record_function"]


class profile(_profiler.profile):
    """`profiler.profile` with no schedule. Unless it is `enabled`, entering it does nothing and gives None."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        experimental_config: Any = None,
        acc_events: bool = False,
    ) -> None:
        super().__init__(
            activities=[_profiler.ProfilerActivity.CPU if use_cpu or not enabled else _profiler.ProfilerActivity.CUDA],
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
            with_modules=with_modules,
            experimental_config=experimental_config,
            acc_events=acc_events,
            use_cuda=enabled and (use_cuda or use_device not in (None, "cpu")),
        )
        self.enabled = enabled

    def __enter__(self) -> Self | None:  # type: ignore[override]
        return super().__enter__() if self.enabled else None

    def __str__(self) -> str:
        return "<unfinished profile>" if self._is_started else self.table()

    @property
    def function_events(self) -> EventList:
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        return self.events().self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        """That of `function_events`."""
        return self.events().table(*args, **kwargs)

    def total_average(self) -> FunctionEventAvg:
        return self.events().total_average()
