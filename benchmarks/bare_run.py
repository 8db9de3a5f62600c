"""Running a compiled function's plan without the guards and results around it."""

from rushlight._backends.loops.program import FIRST_EXTERNAL


def bare_run(compiled, *args):
    """Call until a call is native. The function that this gives runs the plan again in that call's memory."""
    native_calls = compiled.stats.native_calls
    while compiled.stats.native_calls == native_calls:
        result = compiled(*args)
    (workspace,) = compiled._cache.latest.replay._idle
    frame = workspace.plan.frame()
    frame.slots[FIRST_EXTERNAL:] = workspace.frame.slots[FIRST_EXTERNAL:]

    def run(keep_alive=(args, result)):
        frame.run(None)

    return run
