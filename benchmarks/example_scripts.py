"""Time the plain PyTorch scripts of examples/, run whole under PyTorch and under `rushlight run`.

Each run is a fresh process with an empty cache, so imports and compiling are counted. The two take turns and each keeps
its best. "drift" is the largest relative difference between their printed losses: training amplifies rounding, so the
first loss must agree closely and the rest roughly.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Table, parser_for

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = {path.stem: path for path in [EXAMPLES / "fashion_mnist.py", *sorted(EXAMPLES.glob("pytorch/*.py"))]}
FIRST_TOLERANCE, LATER_TOLERANCE = 1e-3, 0.05


def run_whole(launcher, script):
    """The wall time of a script, and the losses that it prints."""
    with tempfile.TemporaryDirectory() as empty:
        command, environment = [sys.executable, *launcher, script], os.environ | {"RUSHLIGHT_CACHE_DIR": empty}
        started = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return seconds, [float(loss) for loss in re.findall(r" loss (nan|inf|-?\d\S*)", done.stdout)]


def drift_of(losses, expected):
    drifts = [abs(ours / theirs - 1) for ours, theirs in zip(losses, expected, strict=True)]
    if not (drifts[0] <= FIRST_TOLERANCE and all(drift <= LATER_TOLERANCE for drift in drifts)):
        sys.exit(f"WRONG: the losses are {losses}, and PyTorch's are {expected}")
    return max(drifts)


def main():
    parser = parser_for(__doc__, workloads=list(SCRIPTS))
    parser.add_argument("--eager", action="store_true", help="turn deferred mode off")
    arguments = parser.parse_args()
    launcher = ["-m", "rushlight", "run", *(["--eager"] if arguments.eager else [])]

    columns = [("PyTorch s", ".1f"), ("Rushlight s", ".1f"), ("ratio", ".2f"), ("drift", ".2%")]
    table, ratios = Table("script", columns, label_width=16), []
    for name in arguments.workloads:
        rounds = []
        for _ in range(arguments.rounds):
            (theirs, expected), (ours, losses) = run_whole([], SCRIPTS[name]), run_whole(launcher, SCRIPTS[name])
            rounds.append((theirs, ours, drift_of(losses, expected)))
        theirs, ours, drifts = zip(*rounds, strict=True)
        ratios.append(min(theirs) / min(ours))
        table.row(name, min(theirs), min(ours), ratios[-1], max(drifts))
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
