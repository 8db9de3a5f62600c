import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "benchmarks" / "conformance.py"
FEWEST_PASSING = 557


def test_pytorchs_own_operator_samples_pass_and_none_is_wrong():
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    passing, wrong = map(int, re.match(r"(\d+) of \d+ pass; (\d+) wrong", done.stdout.splitlines()[-1]).groups())
    assert passing >= FEWEST_PASSING and not wrong, done.stdout
