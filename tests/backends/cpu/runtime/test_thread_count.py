"""The default thread count, and changing it."""

import ctypes.util
import os
import subprocess
import sys

import numpy as np
import pytest
import threadpoolctl

from rushlight._core import threads


@pytest.fixture(autouse=True)
def unset_count(monkeypatch):
    monkeypatch.setattr(threads, "_count", None)
    for name in threads.COUNT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with threadpoolctl.threadpool_limits():  # restores BLAS's count afterwards
        yield


def test_the_default_is_every_usable_processor():
    assert threads.get_num_threads() == threads.usable_processors()


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "MKL_NUM_THREADS"])
@pytest.mark.parametrize(("setting", "expected"), [("1", 1), (" 37 ", 37), ("5,2", 5)])
def test_a_variable_sets_the_default(name, setting, expected, monkeypatch):
    monkeypatch.setenv(name, setting)
    assert threads.get_num_threads() == expected


def test_mkl_num_threads_comes_before_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    assert threads.get_num_threads() == 3


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "MKL_NUM_THREADS"])
@pytest.mark.parametrize("setting", ["0", "-2", "many"])
def test_a_bad_variable_is_ignored(name, setting, monkeypatch):
    monkeypatch.setenv(name, setting)
    with pytest.warns(UserWarning, match=name):
        assert threads.get_num_threads() == threads.usable_processors()


@pytest.mark.skipif(not ctypes.util.find_library("gomp") or sys.platform != "linux", reason="needs GNU OpenMP")
@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
@pytest.mark.parametrize("kept", [1, None], ids=["under taskset", "on every processor"])
def test_openmp_binding_the_main_thread_does_not_confine_the_pool(setting, kept):
    script = f"""if True:
        import ctypes, os, threading
        os.sched_setaffinity(0, given := set(sorted(os.sched_getaffinity(0))[:{kept}]))
        import rushlight
        from rushlight._core.threads import usable_processors
        from rushlight._backends.cpu.runtime.pool import shared_pool
        expected = usable_processors()
        ctypes.CDLL("libgomp.so.1")
        assert rushlight.get_num_threads() == expected
        rushlight.set_num_threads(2)
        shared_pool()
        worker = threading.enumerate()[-1]
        while os.sched_getaffinity(worker.native_id) != given:
            pass
        assert len(os.sched_getaffinity(0)) == 1
    """
    subprocess.run([sys.executable, "-c", script], env=os.environ | setting, check=True, timeout=60)


def test_setting_the_count_limits_blas_too():
    threads.set_num_threads(np.int64(1))
    assert threads.get_num_threads() == 1
    assert all(info["num_threads"] == 1 for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas")


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (0, "a positive integer"),
        (-1, "a positive integer"),
        (2.0, "an int, but got float"),
        (True, "an int, but got bool"),
    ],
)
def test_bad_counts_raise_what_pytorch_raises(count, message):
    with pytest.raises(RuntimeError, match=f"set_num_threads expects {message}"):
        threads.set_num_threads(count)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "400000 100000"}, 2),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, 8),
        ("4:memory:/\n3:cpu:/docker/1f", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
    ],
)
def test_container_quotas(membership, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    contents = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text + "\n" for name, text in files.items()}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.usable_processors(tmp_path) == expected


@pytest.mark.parametrize(("reported", "expected"), [(6, 6), (None, 1)])
def test_systems_without_affinity(reported, expected, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: reported)
    assert threads.usable_processors(tmp_path) == expected


def test_asking_for_the_count_imports_nothing_heavy():
    script = (
        "import sys; from rushlight._core.threads import get_num_threads; get_num_threads();"
        "assert not {'llvmlite', 'threadpoolctl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
