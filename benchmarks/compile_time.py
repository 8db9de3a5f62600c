"""Seconds to compile each workload with an empty disk cache and with a warm one, beside JAX with no cache.

    python benchmarks/compile_time.py [--workloads mlp,gpt] [--rounds 3]

Each is a fresh process. The times include the traced calls and loading LLVM, which no cache saves.
"""

import functools
import tempfile

import race
from harness import Table, best_of, parser_for, train


def measure(workload):
    with tempfile.TemporaryDirectory() as cache:
        cold, warm, jax = (train(engine, workload, cache=cache) for engine in ("rushlight", "rushlight", "jax"))
    if warm["ran_compiler"]:
        print(f"{workload} missed the warm cache")
    return [cold, warm, jax]


def main():
    arguments = parser_for(__doc__, race.WORKLOADS).parse_args()
    table = Table("workload", [(title, ".2f") for title in ("cold", "warm", "JAX", "warm / cold", "cold / JAX")])
    for workload in arguments.workloads:
        cold, warm, jax = (
            each["compile_s"] for each in best_of(arguments.rounds, functools.partial(measure, workload))
        )
        table.row(workload, cold, warm, jax, warm / cold, cold / jax)


if __name__ == "__main__":
    main()
