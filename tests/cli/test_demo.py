"""The demo, as its users run it."""

import os
import re
import signal
import subprocess
import sys

import pytest

import rushlight
from rushlight.cli import _demo, main

DEMO = [sys.executable, "-m", "rushlight", "demo"]


@pytest.fixture
def small_demo(monkeypatch):
    for name, value in {"BATCH": 2, "SAMPLE_LENGTH": 5, "HELD_OUT_BATCHES": 1, "STEPS_PER_LINE": 1}.items():
        monkeypatch.setattr(_demo, name, value)


def losses_in(output):
    return {int(step): float(loss) for step, loss in re.findall(r"^step (\d+) loss (\S+)$", output, re.MULTILINE)}


def test_it_learns_from_a_file_and_prints_safely_on_an_ascii_stream(tmp_path):
    (tmp_path / "text").write_text("añb\x1b[31m 日本\n" * 100, encoding="utf-16")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*DEMO, tmp_path / "text", "--steps", "30"], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    losses = losses_in(done.stdout)
    assert list(losses) == [1, 20, 30] and losses[30] < losses[1] / 4
    assert re.search(r"held-out loss 0\.\d+\ncompile time [\d.]+ s\nsteps per second [\d.]+\n", done.stdout)
    assert "a?b?[31m ??\n" in done.stdout and "\x1b" not in done.stdout


def test_compiled_and_eager_runs_agree(small_demo, capsys):
    runs = []
    for options in [[], ["--eager"]]:
        assert main(["demo", "--steps", "8", *options]) == 0
        runs.append(losses_in(capsys.readouterr().out))
    assert len(runs[0]) == 8 and runs[0] == pytest.approx(runs[1], abs=2e-3)


def test_the_shortest_text_trains_with_a_bar_on_a_terminal(small_demo, tmp_path, capsys, monkeypatch):
    (tmp_path / "text").write_text("x" * _demo.SHORTEST_TEXT)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["demo", str(tmp_path / "text"), "--steps", "2", "--eager"]) == 0
    output = capsys.readouterr().out
    assert "2/2" in output and not losses_in(output) and output.endswith("xxxxx\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")
@pytest.mark.parametrize(
    ("stop", "status"),
    [(lambda demo: demo.send_signal(signal.SIGINT), 130), (lambda demo: demo.stdout.close(), 141)],
    ids=["Ctrl-C", "closed pipe"],
)
def test_it_stops_quietly(stop, status):
    def hear_interrupts():  # a shell starts its background jobs deaf to them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DEMO, "--eager"], preexec_fn=hear_interrupts, **pipes) as demo:
        demo.stdout.readline()
        stop(demo)
        assert (demo.stderr.read(), demo.wait()) == (b"", status)


@pytest.mark.parametrize("steps", ["0", "-5", "1.5", "many", ""])
def test_a_bad_step_count_gets_one_line(steps, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--steps", steps])
    (line,) = capsys.readouterr().err.splitlines()
    assert f"--steps: expected a whole number of 1 or more, got {steps!r}" in line


def test_without_a_command_it_names_those_there_are(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "demo" in capsys.readouterr().err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"rushlight {rushlight.__version__}\n"
