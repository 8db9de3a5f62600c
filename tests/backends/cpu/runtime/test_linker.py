import collections
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.tracing import capture, checked_plan, normal

import rushlight
from rushlight._backends.cpu.codegen.definitions import shared_functions
from rushlight._backends.cpu.codegen.routines import emit_routine
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.plan import Plan, after_passes
from rushlight._backends.cpu.runtime import disk_cache, linker, loader
from rushlight._backends.cpu.runtime.linker import Linker, Unit
from rushlight._backends.loops.planner import plan_program


@pytest.fixture(autouse=True)
def cache_stays_on(monkeypatch):
    """Even if the source is edited while the tests run."""
    monkeypatch.setattr(disk_cache, "source_digest", lambda: "unchanging")
    monkeypatch.setattr(disk_cache, "_may_mix_versions", lambda: False)


def product(x, y):
    return [(x @ y).tanh()]


def sums(x, y):
    return [x.exp().sum(0), y.sin()]


def both(x, y):
    return [*sums(x, y), *product(x, y)]


def operands(*batch):
    return normal(*batch, 24, 40) / 9, normal(*batch, 40, 48)


def names(generated):
    return [name for module in generated for name in module]


def path_of(name, cache_folder):
    return cache_folder / "code" / Linker(host())._key(name)


@pytest.mark.parametrize("source", ["process", "disk"])
def test_a_new_graph_of_known_routines_compiles_nothing(source, generated, monkeypatch):
    if source == "process":
        monkeypatch.setattr(disk_cache, "source_digest", lambda: None)
    for function in (product, sums):
        checked_plan(function, *operands())
    assert generated
    generated.clear()
    if source == "disk":
        linker._loaded.clear()
    checked_plan(both, *operands())
    assert not generated


def test_other_kinds_of_product_share_their_tiles(generated):
    checked_plan(product, *operands())
    assert any(name.startswith("tile.") for name in names(generated))
    generated.clear()
    linker._loaded.clear()
    checked_plan(product, *operands(2, 3))
    assert generated and all(name.startswith("routine.") for name in names(generated))


@pytest.mark.parametrize("kind", ["tile.", "routine."])
def test_code_that_has_left_the_disk_is_compiled_again(kind, generated, cache_folder):
    checked_plan(product, *operands())
    lost = names([module for module in generated if any(name.startswith(kind) for name in module)])
    for name in lost:
        path_of(name, cache_folder).unlink()
    for is_missing in (True, False):
        generated.clear()
        linker._loaded.clear()
        checked_plan(product, *operands())
        assert set(lost) <= set(names(generated)) if is_missing else not generated


def test_units_that_define_the_same_routine_load_together(generated, cache_folder):
    checked_plan(lambda x: [x.exp(), x[0].sin()], normal(5, 7))
    for name in names(generated):
        path_of(name, cache_folder).rename(cache_folder / name)
    linker._loaded.clear()
    checked_plan(lambda x: [x.exp(), x[1, :3].cos()], normal(5, 7))  # as a process that raced with the first
    for name in generated[0]:
        (cache_folder / name).replace(path_of(name, cache_folder))
    assert set(generated[0]) & set(generated[1])
    generated.clear()
    linker._loaded.clear()
    checked_plan(lambda x: [x.exp(), x[0].sin(), x[1, :3].cos()], normal(5, 7))
    assert not generated


def test_units_that_call_each_other_are_a_miss():
    for name, other in (("first", "second"), ("second", "first")):
        disk_cache.store([Linker(host())._key(name)], pickle.dumps(tuple(Unit(b"", (name,), (other,)))))
    assert not Linker(host()).finds("first")


def test_code_lives_as_long_as_its_plans_and_the_latest_a_little_longer(generated, monkeypatch):
    monkeypatch.setattr(linker, "_latest", collections.deque(maxlen=2))
    checked_plan(product, *operands())
    graph, inputs = capture(product, *operands(2, 3))
    kept = Plan(graph)  # whose tiles are in the first plan's library
    expected = kept(inputs)
    for size in range(2, 8):
        checked_plan(lambda x: [x.exp()], normal(size))
        gc.collect()
    assert len(set(linker._loaded.values())) == 4
    assert len(loader._unused_engines) <= 1
    np.testing.assert_array_equal(kept(inputs), expected)


def test_threads_that_want_the_same_routines_compile_each_once(generated):
    barrier, traces = threading.Barrier(4), [capture(both, *operands()) for _ in range(4)]

    def results(trace):
        barrier.wait()
        return [each.tobytes() for each in Plan(trace[0])(traces[0][1])]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(results, traces)
    assert others == [first] * 3
    assert len(names(generated)) == len(set(names(generated))) > 0


def test_a_thread_does_not_wait_for_routines_that_it_does_not_need(generated, monkeypatch):
    def emit_after_another_compile(*arguments):
        monkeypatch.setattr(Target, "emit_object", emit)
        pool.submit(checked_plan, sums, *operands()).result(timeout=60)
        return emit(*arguments)

    emit = Target.emit_object
    monkeypatch.setattr(Target, "emit_object", emit_after_another_compile)
    with ThreadPoolExecutor(1) as pool:
        checked_plan(product, *operands())
    assert len(generated) >= 3


def test_the_name_of_a_shared_function_stands_for_one_body(machine):
    def step(x, y, images, kernel):
        products = x @ y, y.t() @ x.t(), x @ y.t().contiguous().t(), x.t().contiguous()
        return [*products, rushlight.nn.functional.conv2d(images, kernel, padding=1)]

    bodies, random = collections.defaultdict(set), np.random.default_rng(0)
    for dtype in (rushlight.float32, rushlight.float64) * 10:
        m, n, k = random.choice([1, 3, 10, 17, 48, 130, 600], 3).tolist()
        shapes = (m, k), (k, n), (2, min(k, 20), 6, 6), (n, min(k, 20), 3, 3)
        graph, _ = capture(step, *[rushlight.zeros(shape, dtype=dtype) for shape in shapes])
        for task in plan_program(after_passes(graph), {}, machine, threads=2).program.tasks:
            for each in shared_functions([emit_routine(task.routine)]):
                bodies[each.name].add(each.text)
    assert len(bodies) > 10 and [name for name, texts in bodies.items() if len(texts) > 1] == []
