"""Every thread of a program defers. Each program runs in a process of its own, since that cannot be undone."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import queue, sys, threading
from concurrent.futures import ThreadPoolExecutor
import torch
from rushlight._backends import cache
from rushlight._core.interpreters import thread
from rushlight._jit.deferred import pacing, runner

cache.SECONDS_PER_COMPILE = cache.SECONDS_PER_OP = pacing._TRIVIAL_COST = 0
with torch.deferred():
    pass  # which ends the eager start

def is_pending(tensor):
    return tensor._storage.pending is not None

def on_new_thread(function):
    other = threading.Thread(target=function)
    other.start(), other.join()
"""


@pytest.fixture
def run(tmp_path):
    def run(source, *options):
        (tmp_path / "program.py").write_text(PRELUDE + textwrap.dedent(source))
        command = [sys.executable, "-m", "rushlight", "run", *options, "program.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


@pytest.mark.parametrize(("options", "defers"), [([], "True"), (["--eager"], "False")])
def test_threads_run_in_the_programs_mode_even_after_its_end(options, defers, run):
    source = """
        def report():
            print(is_pending(torch.ones(3) * 2))

        on_new_thread(report)
        threading.Thread(target=lambda: (threading.main_thread().join(), report())).start()
    """
    assert run(source, *options) == [defers] * 2


def test_a_thread_for_each_request_compiles_once_for_all(run):
    source = """
        weight, answers = torch.arange(8.0), []
        stats = thread.deferral.stats
        for rows in [9, 5, 12, 7] * 10:
            on_new_thread(lambda: answers.append((torch.ones(rows, 8) * weight).sum().item() / rows))
        print(*set(answers), stats.compiles, stats.native_flushes > 30)
    """
    assert run(source) == ["28.0", "1", "True"]


def test_a_thread_computes_what_it_hands_to_a_future_or_a_queue(run):
    source = """
        with ThreadPoolExecutor(1) as pool:
            print(is_pending(pool.submit(lambda: torch.ones(3) * 2).result()))
        messages, x, loop = queue.Queue(), torch.ones(3) * 2, []
        loop.append(loop)
        for item in ("a line for a log", loop, [0, {"batch": (x, 1)}]):
            messages.put_nowait(item)
            print(is_pending(x), messages.get() is item)
    """
    assert run(source) == ["False", *["True", "True"] * 2, "False", "True"]


def test_a_flush_that_fails_at_the_end_of_a_task_is_the_tasks_error(run):
    source = """
        def fail(*_):
            del runner.shared.run
            raise MemoryError

        with ThreadPoolExecutor(1) as pool:
            runner.shared.run = fail
            print(type(pool.submit(lambda: torch.ones(3) * 2).exception()).__name__)
            print(pool.submit(lambda: torch.ones(3) * 3).result().sum().item())
    """
    assert run(source) == ["MemoryError", "9.0"]


def test_a_compiled_function_that_fills_a_queue_does_so_on_every_call(run):
    source = """
        import warnings
        warnings.simplefilter("ignore")
        results = queue.Queue()
        step = torch.compile(lambda x: results.put(x * 2))
        for value in range(6):
            step(torch.tensor(value))
        print(*[results.get_nowait().item() for _ in range(6)])
    """
    assert run(source) == ["0", "2", "4", "6", "8", "10"]


def test_threads_share_tensors_as_they_do_in_eager_mode(run):
    source = """
        sys.setswitchinterval(1e-5)
        total, weight = torch.zeros(8), torch.ones(8, requires_grad=True)
        lock, passed = threading.Lock(), queue.SimpleQueue()

        def work(_):
            for _ in range(200):
                with lock:
                    passed.put(total.add_(1)[0] * 1)
                (weight * 2).sum().backward()
                yield passed.get().item(), torch.rand((), dtype=torch.float64).item()

        with ThreadPoolExecutor(3) as pool:
            counts, draws = zip(*sum(pool.map(lambda each: list(work(each)), range(3)), []))
        print(sorted(counts) == list(range(1, 601)), len(set(draws)), *set(weight.grad.tolist()))
    """
    assert run(source) == ["True", "600", "1200.0"]


def test_a_loaders_worker_and_its_threads_run_eagerly(run):
    source = """
        class Modes(torch.utils.data.Dataset):
            def __getitem__(self, index):
                found = [thread.deferral is None]
                on_new_thread(lambda: found.append(thread.deferral is None))
                return found

        if __name__ == "__main__":
            (modes,) = torch.utils.data.DataLoader(Modes(), None, sampler=[0], num_workers=1)
            print(*modes)
    """
    assert run(source) == ["True", "True"]
