"""Keeping OpenBLAS's idle threads off the pool's processors.

After each threaded matrix product they spin for about a tenth of a second. One eager product between compiled steps
would thus keep them spinning for good, which more than doubles the time of a step.
"""

from __future__ import annotations

import os
import sys
import threading

import threadpoolctl

_SETTING = "OPENBLAS_THREAD_TIMEOUT"
_LOG2_CYCLES = 18  # about 100 us
_shortened = False


def shorten_blas_spinning() -> None:
    """Make OpenBLAS's threads sleep soon after their work, unless the user has chosen how soon.

    OpenBLAS takes the time only from the environment, and only when its threads start. So they are stopped the way it
    stops them before a fork, and the next product restarts them.
    """
    global _shortened
    if _shortened or _SETTING in os.environ:
        return
    _shortened = True
    for controller in threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers:
        read_settings = getattr(controller.dynlib, "openblas_read_env", None)
        stop_threads = getattr(controller.dynlib, "blas_thread_shutdown_", None)
        if read_settings is None or stop_threads is None or controller.threading_layer != "pthreads":
            continue
        os.environ[_SETTING] = str(_LOG2_CYCLES)
        try:
            read_settings()
        finally:
            del os.environ[_SETTING]
        if _other_threads_are_waiting():  # stopping in the middle of another thread's product would hang it
            stop_threads()


def _other_threads_are_waiting() -> bool:
    return all(
        thread == threading.get_ident() or frame.f_code is threading.Condition.wait.__code__
        for thread, frame in sys._current_frames().items()
    )
