"""Milliseconds for a training step on one thread and on two, beside eager PyTorch.

python benchmarks/threads.py [--workloads mlp,gpt] [--rounds 3] [--threads 4]
"""

import functools

from harness import Table, best_of, parser_for, train


def measure(workload, most):
    engines = "rushlight", "torch"
    return [train(engine, workload, seconds=1, threads=threads) for engine in engines for threads in (1, most)]


def main():
    parser = parser_for(__doc__, ["cnn", "gpt", "resnet"])
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    most = arguments.threads
    titles = "1 thread", f"{most} threads", "speed-up", "PyTorch 1", f"PyTorch {most}", "speed-up"
    table = Table("workload", [(title, ".2f") for title in titles])
    for workload in arguments.workloads:
        results = best_of(arguments.rounds, functools.partial(measure, workload, most))
        one, many, their_one, their_many = (each["step_ms"] for each in results)
        table.row(workload, one, many, one / many, their_one, their_many, their_one / their_many)


if __name__ == "__main__":
    main()
