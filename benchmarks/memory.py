"""Peak memory against eager PyTorch, at the race's batch and at ten times it, and how time and memory grow.

    python benchmarks/memory.py [--workloads mlp,gpt | --all] [--rounds 3]

"peak" is the process's largest resident size in MB. "added" leaves out what it had before the first step, which is
mostly the library itself; loading LLVM and the traced calls come later, so they count. Growth is Rushlight's, of the
step's time and of "added".
"""

import functools

import race
from harness import Table, best_of, parser_for, train

SCALE = 10


def measure(workload, scale):
    return [train(engine, workload, scale) for engine in ("rushlight", "torch")]


def main():
    parser = parser_for(__doc__, ["mlp", "lstm", "cnn", "gpt"])
    parser.add_argument("--all", dest="workloads", action="store_const", const=race.WORKLOADS)
    arguments = parser.parse_args()
    sizes = [column for name in ("peak", "added") for column in ((name, ".0f"), ("PyTorch", ".0f"), ("ratio", ".2f"))]
    table = Table("workload", [*sizes, ("time growth", ".1f"), ("memory growth", ".1f")], label_width=12)
    for workload in arguments.workloads:
        first = None
        for scale in (1, SCALE):
            ours, theirs = best_of(arguments.rounds, functools.partial(measure, workload, scale))
            first = first or ours
            pairs = [(ours[name], theirs[name]) for name in ("peak_mb", "added_mb")]
            figures = [figure for one, other in pairs for figure in (one, other, one / max(other, 1))]
            growth = ours["step_ms"] / first["step_ms"], ours["added_mb"] / max(first["added_mb"], 1)
            table.row(f"{workload} x{scale}", *figures, *growth)


if __name__ == "__main__":
    main()
