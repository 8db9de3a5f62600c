"""The default thread count, and changing it."""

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
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpoolctl.threadpool_limits():  # restores BLAS's count afterwards
        yield


def test_the_default_is_every_usable_processor():
    assert threads.get_num_threads() == threads.usable_processors()


@pytest.mark.parametrize(("setting", "expected"), [("1", 1), (" 37 ", 37), ("5,2", 5)])
def test_omp_num_threads_sets_the_default(setting, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads.get_num_threads() == expected


@pytest.mark.parametrize("setting", ["0", "-2", "many"])
def test_a_bad_omp_num_threads_is_ignored(setting, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    with pytest.warns(UserWarning, match="OMP_NUM_THREADS"):
        assert threads.get_num_threads() == threads.usable_processors()


def test_setting_the_count_limits_blas_too():
    threads.set_num_threads(np.int64(1))
    assert threads.get_num_threads() == 1
    assert all(info["num_threads"] == 1 for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas")


def test_blas_keeps_to_a_containers_quota(monkeypatch):
    monkeypatch.setattr(threads, "_allowed_processors", lambda: 64)
    monkeypatch.setattr(threads, "_quotas", lambda root: [0.5])
    threadpoolctl.threadpool_limits(2, user_api="blas")
    threads.fit_blas_to_quota()
    assert {info["num_threads"] for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas"} <= {1}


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
