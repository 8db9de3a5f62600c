import json
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("two_ranks.py")
CHECKS = list(runpy.run_path(str(PROGRAM))["CHECKS"])
SECONDS = 120


def launch(*arguments):
    """mpiexec ends its ranks when its own time is up, and when it is killed."""
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment["MPIEXEC_TIMEOUT"] = str(SECONDS)
    command = [launcher, "-n", "2", sys.executable, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=SECONDS + 10)
    assert "TIMED OUT" not in done.stdout + done.stderr
    return done


def test_two_ranks(tmp_path, subtests):
    """One test, so that the job is launched once however tests are spread over processes."""
    done = launch(PROGRAM, tmp_path)
    assert done.returncode != 0, "the first rank gave up a collective, which must end the job with an error"
    failures = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for name in CHECKS:
        with subtests.test(name):
            assert not any(each[name] for each in failures), "\n".join(each[name] or "" for each in failures)


@pytest.mark.parametrize(
    ("second_rank", "message"),
    [
        ("raise KeyError('no such batch')", "KeyError: 'no such batch'"),
        ("os.kill(os.getpid(), 9)", "Killed"),
        ("time.sleep(600)", "not every rank has called barrier within the timeout of 1 s"),
        ("dist.barrier(); dist.destroy_process_group()", None),
    ],
    ids=["raises", "is killed", "is stuck", "finishes"],
)
def test_how_a_job_ends(second_rank, message):
    done = launch(
        "-c",
        "import datetime, os, time, rushlight.distributed as dist\n"
        f"dist.init_process_group(timeout=datetime.timedelta(seconds={1 if 'sleep' in second_rank else 600}))\n"
        f"if dist.get_rank(): {second_rank}\n"
        "else: dist.barrier()",
    )
    if message is None:
        assert (done.returncode, done.stdout + done.stderr) == (0, "")
    else:
        assert done.returncode != 0 and message in done.stdout + done.stderr


def test_a_rank_that_raises_before_it_joins_ends_the_job():
    done = launch("-c", "import os, rushlight.distributed as d; 1 / int(os.environ['RANK']); d.init_process_group()")
    assert done.returncode != 0 and "ZeroDivisionError" in done.stderr
