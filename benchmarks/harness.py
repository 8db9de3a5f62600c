"""What the benchmarks share. Contenders take turns and each keeps its best, so ratios hold on a noisy machine."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import race


def parser_for(description, workloads=None):
    """With options for the workloads and the rounds, if given the default workloads."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if workloads is not None:
        parser.add_argument("--workloads", type=lambda text: text.split(","), default=workloads)
        parser.add_argument("--rounds", type=int, default=1)
    return parser


def best_seconds(runners, seconds):
    """The shortest time of each function, over at least two turns and about this many seconds in all."""
    best = [math.inf] * len(runners)
    deadline, turns = time.perf_counter() + seconds, 0
    while turns < 2 or time.perf_counter() < deadline:
        turns += 1
        for index, run in enumerate(runners):
            for _ in range(1 if best[index] > 0.02 else 10):
                started = time.perf_counter()
                run()
                best[index] = min(best[index], time.perf_counter() - started)
    return best


def run_apart(script, *arguments, cache=None, threads=None, via=()):
    """The JSON that a script here prints last, in a fresh process. Its cache is empty unless a folder is given."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"RUSHLIGHT_CACHE_DIR": cache or empty}
        environment |= {"OMP_NUM_THREADS": str(threads)} if threads else {}
        command = [sys.executable, *via, Path(__file__).with_name(script), *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def train(engine, workload, scale=1, seconds=0.2, **process):
    """The figures of one_training.py."""
    return run_apart("one_training.py", engine, workload, scale, seconds, **process)


def best_of(rounds, measure):
    """`measure` gives a list of trainings that must have the same losses. This has the least of each one's figures."""
    runs = [measure() for _ in range(rounds)]
    if not all(race.agree(each["losses"], runs[0][0]["losses"]) for run in runs for each in run):
        sys.exit(f"WRONG: the losses differ: {[each['losses'] for run in runs for each in run]}")
    return [{name: min(each[name] for each in same) for name in same[0]} for same in zip(*runs, strict=True)]


class Table:
    """Prints rows as they are measured. Each column is a title and a format."""

    def __init__(self, label, columns, label_width=10):
        self._label_width = label_width
        self._cells = [(max(len(title), 7) + 2, style) for title, style in columns]
        self._print(label, [title for title, _ in columns])

    def row(self, label, *figures):
        self._print(label, [format(each, style) for each, (_, style) in zip(figures, self._cells, strict=True)])

    def _print(self, label, texts):
        cells = (text.rjust(width) for text, (width, _) in zip(texts, self._cells, strict=True))
        print(label.ljust(self._label_width) + "".join(cells), flush=True)
