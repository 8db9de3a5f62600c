import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import rushlight
from rushlight.utils import data
from rushlight.utils.data import _messages, _pool, _watchdog, _worker

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="these fork, and look in /proc"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.fixture(autouse=True)
def leaves_no_process(monkeypatch):
    monkeypatch.setattr(_pool, "_GRACE_SECONDS", 0.1)
    monkeypatch.setattr(_watchdog, "PATIENCE_SECONDS", 0.4)
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


class Troubled(data.Dataset):
    def __init__(self, trouble):
        self.trouble = trouble

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == 2:
            self.trouble()
        return index


def loader(trouble, **options):
    return data.DataLoader(Troubled(trouble), None, num_workers=2, multiprocessing_context="fork", **options)


def missing_key():
    return {}["label"]


def test_an_error_arrives_in_its_place_with_its_traceback_and_ends_the_workers():
    seen = []
    with pytest.raises(KeyError, match=r"(?s)worker process 0\.\nOriginal Traceback.*in missing_key.*'label'") as held:
        seen.extend(loader(missing_key))
    assert seen == [0, 1]
    assert held.tb is not None and not multiprocessing.active_children()


def test_whoever_holds_the_iterator_may_skip_a_bad_batch():
    batches = iter(loader(missing_key))
    assert [next(batches), next(batches)] == [0, 1]
    with pytest.raises(KeyError):
        next(batches)
    assert list(batches) == [3, 4, 5, 6, 7]
    assert not multiprocessing.active_children()


def test_errors_that_cannot_be_rebuilt_keep_their_text():
    class Local(OSError):
        pass

    def fail():
        raise Local("no disk")

    with pytest.raises(OSError, match="Local: no disk"):
        list(loader(fail))
    with pytest.raises(RuntimeError, match="Caught UnicodeDecodeError"):
        list(loader(b"\xff".decode))


def test_errors_in_starting_and_in_sending_arrive_too():
    with pytest.raises(ZeroDivisionError, match="worker process 0"):
        list(loader(int, worker_init_fn=lambda worker: 1 / 0))
    with pytest.raises(TypeError, match="cannot pickle"):
        list(loader(int, collate_fn=lambda sample: threading.Lock()))


def deadlock():
    lock = threading.Lock()
    with lock, lock:
        pass


shows_system_calls = pytest.mark.skipif(
    not (_watchdog._FUTEX_CALL and os.path.exists("/proc/self/syscall")),
    reason="this system hides what threads wait on",
)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (lambda: os._exit(3), "worker 0 .* exited unexpectedly: its exit code was 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by SIGKILL"),
        (lambda: os.kill(os.getpid(), signal.SIGSTOP), "stalled: it has been stopped"),
        pytest.param(deadlock, "stalled: it is deadlocked", marks=shows_system_calls),
    ],
)
def test_a_worker_that_dies_or_stalls_raises(trouble, message):
    batches = iter(loader(trouble, timeout=60))
    with pytest.raises(RuntimeError, match=message):
        list(batches)
    assert not multiprocessing.active_children()
    with pytest.raises(RuntimeError, match="ended at an earlier error"):
        next(batches)


def test_a_slow_sample_is_no_stall():
    def wait_for_a_thread():
        thread = threading.Thread(target=time.sleep, args=(1,))
        thread.start()
        thread.join()

    assert list(loader(wait_for_a_thread)) == list(range(8))


def test_timeout():
    with pytest.raises(RuntimeError, match=r"timed out after 0\.3 seconds"):
        list(loader(lambda: time.sleep(600), timeout=0.3))


def test_a_break_ends_even_a_busy_worker():
    for _ in loader(lambda: time.sleep(600)):
        break
    assert not multiprocessing.active_children()


def test_out_of_order_a_slow_worker_holds_up_no_other():
    release = multiprocessing.get_context("fork").Event()
    batches = iter(loader(release.wait, in_order=False))
    early = [next(batches) for _ in range(5)]
    release.set()
    assert 2 not in early and sorted([*early, *batches]) == list(range(8))


def test_persistent_workers_start_afresh_after_a_break():
    persistent = loader(int, persistent_workers=True, collate_fn=lambda index: (index, os.getpid()))
    first = next(iter(persistent))
    again = list(persistent)
    assert again[0] == first and [index for index, _ in again] == list(range(8))


def test_a_row_travels_without_the_rest_of_its_tensor():
    (row,) = next(iter(data.DataLoader(data.TensorDataset(rushlight.ones(1000, 3)), None, num_workers=1)))
    assert row.add_(1).tolist() == [2, 2, 2] and row.untyped_storage().nbytes() == 12


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.bfloat16])
def test_large_batches_arrive_whole_even_if_their_memory_is_reused(dtype):
    reused = rushlight.empty(700, 300, dtype=dtype).t()
    ramp = (rushlight.arange(700) % 7).expand(300, 700)
    batches = list(loader(int, collate_fn=lambda index: reused.copy_(ramp + index)))
    assert all(batch.sub_(index).equal(ramp.to(dtype)) for index, batch in enumerate(batches)) and len(batches) == 8


SCRIPT = """
import os, sys, time
if __name__ == "__main__":
    import rushlight
    rushlight.compat.install()
import torch
from torch.utils.data import DataLoader, Dataset

class Slow(Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, index):
        time.sleep(600 * (index > 1))
        return torch.__name__, os.getpid()

if __name__ == "__main__":
    for name, pid in DataLoader(Slow(), None, num_workers=2, multiprocessing_context=sys.argv[1]):
        print(name, pid, flush=True)
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("method", "ending"), [("fork", signal.SIGINT), ("fork", signal.SIGKILL), ("spawn", signal.SIGKILL)]
)
def test_workers_know_torch_as_rushlight_and_end_with_their_parent(tmp_path, method, ending):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, script, method],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        try:
            names, pids = zip(*(parent.stdout.readline().split() for _ in range(2)), strict=True)
        finally:
            parent.send_signal(ending)
    deadline = time.monotonic() + 30
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert names == ("rushlight", "rushlight") and not any(map(is_running, pids))


HANDLING_SCRIPT = """
import os, signal, sys, time
from rushlight.utils.data import DataLoader

def note(number, frame):
    os.write(1, b"handled ")

signal.signal(signal.SIGUSR1, note)
signal.signal(signal.SIGTERM, note)
os.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), signal.SIGUSR1))
if __name__ == "__mp_main__":
    os.kill(os.getpid(), signal.SIGUSR1)

class Signalling:
    def __getitem__(self, number):
        os.kill(os.getpid(), number)
        return number

if __name__ == "__main__":
    for number in (signal.SIGUSR1, signal.SIGINT, signal.SIGTERM):
        loader = DataLoader(Signalling(), None, sampler=[number], num_workers=1, multiprocessing_context=sys.argv[1])
        try:
            print(list(loader) == [number], end=" ", flush=True)
        except RuntimeError as error:
            print("killed by SIGTERM" in str(error), end=" ", flush=True)
    os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_never_run_the_scripts_signal_handlers(tmp_path, method):
    (tmp_path / "train.py").write_text(HANDLING_SCRIPT)
    output = subprocess.check_output([sys.executable, tmp_path / "train.py", method], text=True, timeout=120)
    assert output == "True True True handled "


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (MemoryError(), MemoryError, "batch from DataLoader worker"),
        (OSError(12, "Cannot allocate memory"), RuntimeError, "Cannot allocate"),
        (ValueError("odd"), RuntimeError, "odd"),
    ],
)
def test_a_reader_that_dies_raises(monkeypatch, error, raised, message):
    def receive(connection):
        raise error

    monkeypatch.setattr(_messages, "receive", receive)
    with pytest.raises(raised, match=message):
        list(loader(int, timeout=60))


@pytest.mark.parametrize("name", ["send", "receive"])
def test_a_worker_whose_own_thread_dies_raises(monkeypatch, name):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(_worker, name, fail)
    with pytest.raises(RuntimeError, match="exit code was 1"):
        list(loader(int, timeout=60))
