"""Train one of the race's workloads in this process, and print its figures as JSON. Other benchmarks start it.

    python benchmarks/one_training.py ENGINE WORKLOAD SCALE SECONDS

The batch is repeated SCALE times. Compile time is what the first steps cost beyond steady ones, as in the race.
"""

import json
import resource
import statistics
import sys
import time

import race

FIRST_STEPS = 5


def repeat_batches(engine, scale):
    if engine.startswith("rushlight"):
        import rushlight.compat

        rushlight.compat.install()
    import torch
    import workloads

    build = workloads.build

    def build_larger(name):
        model, loss, batch = build(name)
        return model, loss, [torch.cat([each] * scale) for each in batch]

    workloads.build = build_larger


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(engine, workload, scale, seconds):
    if int(scale) > 1:
        repeat_batches(engine, int(scale))
    step = race.trainer(engine, workload)
    before, started = peak_megabytes(), time.perf_counter()
    losses = [step() for _ in range(FIRST_STEPS)]
    first_seconds, times = time.perf_counter() - started, []
    deadline = time.perf_counter() + float(seconds)
    while len(times) < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    steady = statistics.median(times)
    figures = {
        "step_ms": steady * 1e3,
        "compile_s": max(first_seconds - FIRST_STEPS * steady, 0),
        "peak_mb": peak_megabytes(),
        "added_mb": peak_megabytes() - before,
        "ran_compiler": "rushlight._backends.cpu.compiler" in sys.modules,
        "losses": losses,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
