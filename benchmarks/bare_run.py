"""Running a compiled function's plan without the guards and results around it."""


def bare_run(compiled, *args):
    """Call until a call is native. The function that this gives runs the plan again in that call's memory."""
    native_calls = compiled.stats.native_calls
    while compiled.stats.native_calls == native_calls:
        result = compiled(*args)
    replay = compiled._cache.latest.replay
    (workspace,) = replay._idle
    binding = replay.executable.bind()
    binding.buffers[:] = workspace.binding.buffers[:]

    def run(keep_alive=(args, result)):
        binding.launch()

    return run
