import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.tracing import capture, checked_plan, normal
from support.varying import Varying

import rushlight
from rushlight._backends.cpu import compiler
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.cpu.runtime import disk_cache, linker
from rushlight._backends.cpu.runtime.disk_cache import source_digest
from rushlight._backends.cpu.runtime.entry_points import load_driver
from rushlight._backends.loops.machine import Machine
from rushlight._ir.digest import digest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """The graphs that the compiler was given. The cache stays on even if the source is edited while the tests run."""
    monkeypatch.setattr(disk_cache, "source_digest", lambda: "unchanging")
    monkeypatch.setattr(disk_cache, "_may_mix_versions", lambda: False)
    load_driver()
    graphs, compile_graph = [], compiler.compile_graph
    monkeypatch.setattr(compiler, "compile_graph", lambda *args: graphs.append(args[0]) or compile_graph(*args))
    return graphs


@pytest.fixture
def folder(cache_folder):
    """Where the files go. The driver's is not among them."""
    for each in cache_folder.glob("code/*"):
        each.unlink()
    return cache_folder / "code"


def layer(x):
    return [(x @ x.t() + rushlight.tensor([1.0, 2.0, 3.0, 4.0, 5.0])).tanh().sum(0)]


def doubling(x):
    return list(rushlight.while_loop(lambda y: y.abs().sum() < 1000, lambda y: (y * 2,), (x,)))


def differentiated_loop(x):
    x = x.detach().requires_grad_()
    return list(rushlight.autograd.grad(doubling(x)[0].sin().sum(), x))


def sorting(x):
    return [each * 2 for each in x.exp().t().kthvalue(2)]


def image_layers(x):
    image = rushlight.nn.functional.conv2d(x[None, None], rushlight.ones(2, 1, 2, 2))
    return [rushlight.nn.functional.max_pool2d(image, 2).clamp(0, 1)]


@pytest.mark.parametrize("function", [layer, doubling, differentiated_loop, sorting, image_layers])
def test_a_stored_plan_is_not_compiled_again_and_is_the_same(function, compiles):
    cold, warm = (checked_plan(function, normal(5, 7)) for _ in range(2))
    assert len(compiles) == 1
    assert (warm.kernel_count, warm.fallback_ops) == (cold.kernel_count, cold.fallback_ops)
    assert [task.operands for task in warm.program.tasks] == [task.operands for task in cold.program.tasks]


def test_graphs_that_differ_at_all_have_different_digests():
    functions = [
        lambda x: [x + 0.0],
        lambda x: [x + -0.0],
        lambda x: [x - 0.0],
        lambda x: [x.t() + 0.0],
        lambda x: [x + 0.0, x],
        lambda x: [x.double() + 0.0],
        lambda x: [x + rushlight.tensor([0.0] * 11 + [1.0])],
        lambda x: [x + rushlight.tensor([0.0] * 11 + [2.0])],
        lambda x: [rushlight.cond(x.sum() > 0, lambda y: y + 1, lambda y: y + 2, (x,))],
        lambda x: [rushlight.cond(x.sum() > 0, lambda y: y + 1, lambda y: y + 3, (x,))],
    ]
    first, second = ([digest(capture(each, normal(12, 12))[0]) for each in functions] for _ in range(2))
    assert first == second
    assert len(set(first) - {None}) == len(functions)


def test_updates_the_target_the_threads_and_the_source_are_in_the_key(compiles, monkeypatch):
    graph, _ = capture(lambda x: [x * 2], normal(9))
    Plan(graph)
    Plan(graph, {0: 0})
    Plan(graph, target=Target(host().triple, host().cpu, host().features, Machine(8, 16)))
    monkeypatch.setattr("rushlight._backends.cpu.plan.get_num_threads", lambda: 977)
    Plan(graph)
    monkeypatch.setattr(disk_cache, "source_digest", lambda: "another")
    Plan(graph)
    Plan(graph)
    assert len(compiles) == 5


def test_a_stored_plan_runs_the_present_kernel_of_a_users_op(compiles):
    @rushlight.library.custom_op("cached::scaled", mutates_args=())
    def scaled(x: rushlight.Tensor) -> rushlight.Tensor:
        return x * factor

    scaled.register_fake(rushlight.empty_like)
    for factor in (2, 3):
        graph, inputs = capture(lambda x: [scaled(x) + 1], normal(4))
        np.testing.assert_allclose(Plan(graph)(inputs)[0], inputs[0] * factor + 1)
    assert len(compiles) == 1


@pytest.mark.parametrize(("decide", "plans"), [(lambda size: size > 5 and size > 7, 3), (int, 7)])
def test_a_stored_plan_leaves_the_guards_that_planning_would(decide, plans, compiles, monkeypatch):
    def guards(size):
        varying = Varying(lambda x: x.exp().sum(0), ("n", 3), n=(size, 2, 64, 8))
        varying.check(n=size)
        return varying.guards

    compile_graph, sizes = compiler.compile_graph, range(3, 10)
    monkeypatch.setattr(compiler, "compile_graph", lambda *args: (decide(*args[0].sizes), compile_graph(*args))[1])
    with monkeypatch.context() as patch:
        patch.setattr(disk_cache, "source_digest", lambda: None)
        expected = list(map(guards, sizes))
    compiles.clear()
    assert [list(map(guards, sizes)) for _ in range(2)] == [expected] * 2
    assert len(compiles) == plans


def test_source_that_was_edited_after_the_import_has_no_digest(tmp_path, monkeypatch):
    def digest_of(text, imported_at):
        (tmp_path / "module.py").write_text(text)
        monkeypatch.setattr(disk_cache, "IMPORTED_AT", imported_at)
        return source_digest.__wrapped__()

    monkeypatch.setattr(disk_cache, "PACKAGE_FOLDER", str(tmp_path))
    later = time.time_ns() + 10**12
    assert digest_of("a = 1", later) == digest_of("a = 1", later) != digest_of("a = 2", later)
    assert digest_of("a = 1", 0) is None


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_replaced(damage, folder, compiles, generated):
    checked_plan(layer, normal(5, 7))
    for file in folder.glob("?" * 64):
        file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        linker._loaded.clear()
        checked_plan(layer, normal(5, 7))
    assert len(compiles) == 2


def test_a_file_under_another_name_is_refused(folder):
    disk_cache.store(["a" * 64], b"code")
    (folder / ("a" * 64)).rename(folder / ("b" * 64))
    assert disk_cache.load("b" * 64) is None


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_costs_one_warning(code, folder, monkeypatch):
    def refuse(*args):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.warns(UserWarning, match=os.strerror(code)) as caught:
        for rows in (2, 3):
            checked_plan(lambda x: [x.exp()], normal(rows))
    assert len(caught) == 1
    assert os.listdir(folder) == ["tally"]


def test_a_file_in_place_of_the_folder_costs_one_warning(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="cannot be cached"):
        checked_plan(layer, normal(5, 7))
    checked_plan(layer, normal(5, 7))


@posix_only
def test_only_what_is_private_to_the_user_is_believed(folder, monkeypatch):
    key = "a" * 64
    disk_cache.store([key], b"code")
    assert (folder.stat().st_mode & 0o777, (folder / key).stat().st_mode & 0o777) == (0o700, 0o600)
    for path in (folder, folder / key):
        mode = path.stat().st_mode
        path.chmod(mode | 0o020)
        assert disk_cache.load(key) is None
        path.chmod(mode)
    assert disk_cache.load(key) == b"code"
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert disk_cache.load(key) is None
    with pytest.warns(UserWarning, match="other users"):
        disk_cache.store([key], b"code")


def test_the_least_recently_used_files_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 4 * disk_cache.LEAST_CHARGE)
    keys, folder = [f"{number:064x}" for number in range(6)], tmp_path / "code"
    for age, key in enumerate(keys[:4]):
        disk_cache.store([key], b"code")
        os.utime(folder / key, (age, age))
    (folder / "notes.txt").touch()
    disk_cache.load(keys[0])
    for key in keys[4:]:
        disk_cache.store([key], b"code")
    assert sorted(os.listdir(folder)) == [keys[0], *keys[3:], "notes.txt", "tally"]


def test_the_folder_is_measured_only_after_much_has_been_stored_by_any_process(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 64 * disk_cache.LEAST_CHARGE)
    measured, files = [], disk_cache._Folder._files
    monkeypatch.setattr(disk_cache._Folder, "_files", lambda folder: measured.append(folder) or files(folder))
    for number in range(0, 200, 2):
        disk_cache._folder_at.cache_clear()
        disk_cache.store([f"{number:064x}", f"{number + 1:064x}"], b"code")
        assert len(list(tmp_path.glob("code/" + "?" * 64))) <= 64
    assert len(measured) == 50


@pytest.mark.parametrize("has_links", [True, False])
def test_one_payload_can_have_several_keys(has_links, folder, monkeypatch):
    def refuse(*args):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    first, second, third = (letter * 64 for letter in "abc")
    disk_cache.store([first, second], b"old\ncode")
    disk_cache.store([third, second], b"new")
    assert list(map(disk_cache.load, (first, second, third))) == [b"old\ncode", b"new", b"new"]


TRAINING = """
import sys
import rushlight as torch

torch.manual_seed(0)
model = torch.nn.Linear(3, 2)
optimizer = torch.optim.Adam(model.parameters())

@torch.compile(fullgraph=True)
def step(x):
    optimizer.zero_grad()
    loss = torch.nn.functional.dropout(model(x)).square().mean()
    loss.backward()
    optimizer.step()
    return loss

losses = [step(torch.randn(4, 3)).item() for _ in range(6)]
assert step.stats.native_calls
compilers = "compiler", "loops.planner", "codegen.routines", "codegen.driver"
print(any(f"rushlight._backends.cpu.{name}" in sys.modules for name in compilers), losses)
"""


def test_processes_can_write_at_once_and_a_later_one_imports_no_compiler(tmp_path, monkeypatch):
    def train(_=None):
        command = [sys.executable, "-W", "error", "-c", TRAINING]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split(" ", 1)

    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(train, range(2))
    assert "True" in (first[0], second[0])
    assert first[1] == second[1]
    assert train() == ["False", first[1]]
    assert not list(tmp_path.glob("code/.*"))  # no partial file
