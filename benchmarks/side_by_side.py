"""Timing one call in Rushlight and in PyTorch, in one process, and listing the worst gaps first."""

import ctypes
import math
import re
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import torch
from harness import parser_for

import rushlight

LIBRARIES = (rushlight, torch)
BAR = 0.5  # of PyTorch's speed, for common ops on large inputs
_STATUS, _RESET = Path("/proc/self/status"), Path("/proc/self/clear_refs")


class Result(NamedTuple):
    """Each figure is a pair: Rushlight's and PyTorch's."""

    name: str
    size: str
    part: str
    common: bool
    seconds: tuple
    megabytes: tuple

    @property
    def speed(self):
        return self.seconds[1] / self.seconds[0]

    @property
    def extra_memory(self):
        return self.megabytes[0] - self.megabytes[1]


def parser_with_options(description):
    parser = parser_for(description)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression to search the names for")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--worst", type=int, default=40, help="how many of the slowest rows to print")
    return parser


def use_threads(count):
    for library in LIBRARIES:
        library.set_num_threads(count)


def least_seconds(run, budget, clock):
    """The best of a burst of calls. A library's threads spin after its last call, so turns call by call are unfair."""
    run()
    started = time.perf_counter()
    run()
    first = time.perf_counter() - started
    repeats = max(1, min(20, int(2e-4 / first)))
    best, deadline = math.inf, time.perf_counter() + budget
    while best == math.inf or time.perf_counter() < deadline:
        started = clock()
        for _ in range(repeats):
            run()
        best = min(best, (clock() - started) / repeats)
    return max(best, 1e-7)


def peak_megabytes(run):
    """How far one call raises the resident size, once the allocator has given back what is free. Only on Linux."""

    def resident(field):
        return int(re.search(rf"{field}:\s*(\d+)", _STATUS.read_text()).group(1)) / 1024

    try:
        ctypes.CDLL(None).malloc_trim(0)
        _RESET.write_text("5")
        before = resident("VmRSS")
        kept = run()  # noqa: F841
        return max(resident("VmHWM") - before, 0)
    except (OSError, AttributeError, TypeError):
        return math.nan


def compare(name, size, part, common, runners, budget, clock=None):
    """On one thread the clock is by default the processor's time, which other programs do not disturb."""
    clock = clock or (time.thread_time if torch.get_num_threads() == 1 else time.perf_counter)
    seconds = tuple(least_seconds(run, budget, clock) for run in runners)
    megabytes = tuple(peak_megabytes(run) if size == "large" else 0 for run in runners)
    if sys.stderr.isatty():
        print(f"\r{name:70}\r", end="", file=sys.stderr)
    return Result(name, size, part, common, seconds, megabytes)


def print_rows(title, results):
    print(f"\n{title:64}{'speed':>7}{'us':>10}{'PyTorch':>10}{'peak MB':>9}{'PyTorch':>9}")
    for each in results:
        times = "".join(f"{seconds * 1e6:10.1f}" for seconds in each.seconds)
        peaks = "".join(f"{peak:9.1f}" for peak in each.megabytes) if each.size == "large" else ""
        print(f"{' *'[each.common]} {each.name[:46]:47}{each.size:6}{each.part:9}{each.speed:7.2f}{times}{peaks}")


def report(results, worst):
    """Speeds are multiples of PyTorch's, and means are geometric."""
    by_speed = sorted(results, key=lambda each: each.speed)
    for size in ("large", "small"):
        if rows := [each for each in by_speed if each.size == size]:
            print_rows(
                f"slowest on {size} inputs (* is commonly used)", rows[: worst if size == "large" else worst // 4]
            )
    hungry = sorted((each for each in results if each.extra_memory > 1), key=lambda each: -each.extra_memory)
    if hungry:
        print_rows("most memory beyond PyTorch's", hungry[: worst // 4])

    print(f"\n{'':26}{'rows':>6}{'mean':>7}{'median':>8}{f'under {BAR}':>11}")
    groups = {}
    for each in sorted(results, key=lambda each: (not each.common, each.size)):
        groups.setdefault(f"{'common' if each.common else 'other':7}{each.size:6}{each.part}", []).append(each.speed)
    for label, speeds in groups.items():
        middles = f"{statistics.geometric_mean(speeds):7.2f}{statistics.median(speeds):8.2f}"
        print(f"{label:26}{len(speeds):6}{middles}{sum(speed < BAR for speed in speeds):11}")
    behind = [each for each in by_speed if each.common and each.size == "large" and each.speed < BAR]
    listed = ", ".join(f"{each.name} {each.part} {each.speed:.2f}" for each in behind)
    print(f"\ncommonly used and under {BAR} on large inputs: {listed or 'none'}")
