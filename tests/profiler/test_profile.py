import gzip
import json
import threading
import warnings

import pytest
import torch as pytorch

import rushlight as torch
from rushlight._backends import cache
from rushlight._backends.executable import Binding
from rushlight._core.op import Composite, Op
from rushlight._jit.deferred.recording import Recorder
from rushlight.profiler import ProfilerActivity, profile, record_function, schedule


def by_key(profiler, **grouping):
    return {each.key: each for each in profiler.key_averages(**grouping)}


def training(library=torch, width=32):
    library.manual_seed(0)
    nn = library.nn
    model = nn.Sequential(nn.Linear(16, width), nn.Tanh(), nn.Dropout(), nn.Linear(width, 4))
    optimizer = library.optim.Adam(model.parameters())

    def step(x):
        optimizer.zero_grad()
        with library.profiler.record_function("forward"):
            loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def test_ops_labels_and_nodes_have_pytorchs_names_counts_and_shapes():
    def seen(library):
        step, loader = training(library), library.utils.data.DataLoader(library.ones(16, 16), batch_size=8)
        with library.profiler.profile(record_shapes=True) as profiler:
            for x in loader:
                step(x)
        keys = ["forward", "aten::linear", "aten::tanh", "aten::square", "Optimizer.step#Adam.step", "TanhBackward0"]
        keys += ["autograd::engine::evaluate_function: TanhBackward0"]
        keys += ["enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"]
        linears = [each for each in profiler.events() if each.name == "aten::linear"]
        return [by_key(profiler)[key].count for key in keys], [(e.input_shapes, e.cpu_parent.name) for e in linears]

    with warnings.catch_warnings(action="ignore"):
        expected = seen(pytorch)
    assert seen(torch) == expected


def test_own_times_add_up_to_those_of_the_outermost_events():
    step = training()
    with profile() as profiler:
        step(torch.ones(8, 16))
    events = profiler.events()
    assert events.self_cpu_time_total == pytest.approx(sum(e.cpu_time_total for e in events if e.cpu_parent is None))
    assert events.total_average().count == len(events)


@pytest.mark.parametrize("mode", ["eager", "deferred", "compiled"])
def test_it_changes_no_bit_and_no_count_of_compiles(mode, monkeypatch):
    monkeypatch.setattr(cache, "SECONDS_PER_COMPILE", 0.002)

    def losses(profiler, width):
        step, found = training(width=width), []
        step = torch.compile(step, fullgraph=True) if mode == "compiled" else step
        with torch.deferred(mode == "deferred"), profiler:
            for index in range(24):
                found.append(step(torch.randn(8 if index < 8 else 40 * index, 16)).item())
                profiler.step()
        return found, mode == "compiled" and (step.stats.compiles, step.stats.native_calls)

    if mode == "deferred":  # which remembers its programs, so a first run differs from later ones
        losses(profile(schedule=schedule(wait=99, warmup=0, active=1)), 48)
    everything = dict.fromkeys(["record_shapes", "profile_memory", "with_stack", "with_flops", "acc_events"], True)
    profiler = profile(schedule=schedule(wait=1, warmup=0, active=2), **everything)
    assert losses(profiler, 48) == losses(profile(schedule=schedule(wait=99, warmup=0, active=1)), 48)
    assert any(each.name.startswith("native::") for each in profiler.events()) == (mode != "eager")


def test_a_compiled_step_shows_tracing_compiling_and_each_kernel(tmp_path):
    step, x = torch.compile(training(), fullgraph=True), torch.ones(512, 16)
    with profile() as profiler:
        for _ in range(6):
            step(x)
    keys, runs = by_key(profiler), step.stats.native_calls
    assert keys["rushlight::call#step"].count == 6 and keys["rushlight::trace#step"].count == 6 - runs
    assert keys["forward"].count == 6 - runs and keys["rushlight::compile"].cpu_time_total > 0
    kernels = [each for each in profiler.events() if each.name.startswith("native::")]
    assert sum(each.count for each in kernels) == runs * step.stats.kernels
    assert any("tanh" in each.name for each in kernels)
    assert all(each.time_range.end <= each.cpu_parent.time_range.end + 1e-3 for each in kernels)
    profiler.add_metadata("note", 'a "quoted" </script>')
    profiler.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert trace["note"] == 'a "quoted" </script>'
    assert {each.get("cat") for each in trace["traceEvents"]} >= {"cpu_op", "compiling", "native", "kernel"}
    plans = [each for each in trace["traceEvents"] if each["name"] == "rushlight::native"]
    for each in (each for each in trace["traceEvents"] if each["name"].startswith("native::")):
        assert any(plan["ts"] <= each["ts"] <= plan["ts"] + plan["dur"] for plan in plans)


def test_deferred_ops_are_recorded_and_then_run_in_a_flush_that_the_profiler_does_not_cause():
    x = torch.ones(100_003)
    with torch.deferred() as stats:
        with profile(profile_memory=True) as profiler:
            y = x.sinh().cosh()
            y[0].item()
            z = y.sinh()
        assert stats.flushes == 1 and z[0] > 0
    events = {each.name: each for each in profiler.events()}
    assert (events["aten::cosh"].category, events["aten::cosh"].cpu_memory_usage) == ("recording", 0)
    assert events["numpy::cosh"].cpu_parent is events["rushlight::flush"]
    assert events["rushlight::flush"].cpu_memory_usage == 400_012


def test_a_failed_check_in_a_timed_plan_changes_nothing():
    table, other = torch.zeros(5000, 64), torch.ones(4)

    @torch.compile(fullgraph=True)
    def step(rows):
        table.index_add_(0, rows, torch.ones(3, 64))
        return other[table[rows, 0].long()]

    for row in range(4):
        step(torch.tensor([row, 10 + row, 20 + row]))
    with profile():
        for _ in range(3):
            step(torch.tensor([7, 8, 9]))
        with pytest.raises(IndexError):
            step(torch.tensor([7, 8, 9]))
    assert table[7:10, 0].tolist() == [4, 4, 4]  # the eager repeat has added once, before it raised


def test_memory_is_counted_where_it_is_allocated_and_where_it_is_freed():
    x = torch.ones(256)
    with profile(profile_memory=True) as profiler:
        with record_function("block"):
            kept = x.exp().cos().view(16, 16).mul_(2)
        del kept
    found = {key: (each.cpu_memory_usage, each.self_cpu_memory_usage) for key, each in by_key(profiler).items()}
    assert found == {
        "block": (1024, -1024),
        "aten::exp": (1024, 1024),
        "aten::cos": (1024, 1024),
        "aten::view": (0, 0),
        "aten::mul_": (0, 0),
        "[memory]": (-1024, -1024),
    }
    assert "-1.00 KB" in profiler.key_averages().table()


def test_flops_and_stacks(tmp_path):
    with profile(with_flops=True, with_stack=True) as profiler:
        torch.ones(20, 30) @ torch.ones(30, 40)
        torch.ones(20, 30) @ torch.ones(30, 40)
    assert sum(each.flops for each in profiler.events()) == 2 * 2 * 20 * 30 * 40
    lines = [each for each in profiler.key_averages(group_by_stack_n=1) if each.key == "aten::matmul"]
    assert len(lines) == 2 and lines[0].stack[0].endswith("test_flops_and_stacks")
    profiler.export_stacks(tmp_path / "stacks")
    assert "test_flops_and_stacks;aten::matmul " in (tmp_path / "stacks").read_text()


@pytest.mark.parametrize("counts", [(1, 1, 2, 0, 0, 0), (2, 1, 1, 2, 3, 0), (3, 2, 2, 1, 1, 1), (0, 1, 1, 3, 0, 1)])
def test_schedules_are_pytorchs(counts):
    options = dict(zip(["wait", "warmup", "active", "repeat", "skip_first", "skip_first_wait"], counts, strict=True))
    ours, theirs = schedule(**options), pytorch.profiler.schedule(**options)
    assert [ours(step).name for step in range(30)] == [theirs(step).name for step in range(30)]


def test_each_cycle_is_handed_over_as_it_ends(tmp_path):
    cycles, write = [], torch.profiler.tensorboard_trace_handler(tmp_path / "log", "worker", use_gzip=True)

    def on_trace_ready(profiler):
        cycles.append([each.trace_name for each in profiler.events() if each.is_user_annotation])
        write(profiler)

    with profile(schedule=schedule(wait=1, warmup=1, active=2), on_trace_ready=on_trace_ready) as profiler:
        for _ in range(10):
            torch.ones(3)
            profiler.step()
    assert cycles == [["ProfilerStep#2", "ProfilerStep#3"], ["ProfilerStep#6", "ProfilerStep#7"], ["ProfilerStep#10"]]
    assert list(by_key(profiler)) == ["ProfilerStep*"]
    files = sorted((tmp_path / "log").glob("worker.*.pt.trace.json.gz"))
    assert [len(json.loads(gzip.decompress(each.read_bytes()))["traceEvents"]) > 3 for each in files] == [1, 1, 0]


def test_labels_may_overlap_and_threads_keep_their_own():
    @record_function("work\x1b[2J")
    def work():
        torch.ones(3).exp()

    with profile() as profiler:
        first, second = record_function("first").__enter__(), record_function("never closed").__enter__()
        first.__exit__(None, None, None)
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
    second.__exit__(None, None, None)
    events = {each.name: each for each in profiler.events()}
    assert events["aten::exp"].cpu_parent is events["work\x1b[2J"] and events["work\x1b[2J"].cpu_parent is None
    assert events["never closed"].time_range.end > events["aten::exp"].time_range.end
    assert "\x1b" not in profiler.key_averages().table()


def test_the_table_sorts_and_limits():
    with torch.autograd.profiler.profile() as profiler:
        x = torch.ones(3)
        x.exp().exp().exp().sin().sin()
    rows = profiler.key_averages().table("count", 2, header="Ops", time_unit="ms").splitlines()
    assert [rows[0], *(row.split()[::6] for row in rows[4:6])] == ["Ops", ["aten::exp", "3"], ["aten::sin", "2"]]
    assert len(rows) == 8 and rows[-1].endswith("ms") and "aten::sin" in str(profiler)
    assert profiler.table(sort_by="cuda_time_total") and len(profiler.function_events) == 6
    with torch.autograd.profiler.profile(enabled=False) as nothing:
        assert nothing is None and not torch.autograd._profiler_enabled()


def test_the_hot_paths_are_as_they_were_once_it_stops_even_on_an_error():
    before = [dict(vars(each)) for each in (Op, Composite, Recorder, Binding)]
    with pytest.raises(RuntimeError, match="must match"), profile() as profiler:
        torch.ones(2, 3) @ torch.ones(2, 3)
    assert [dict(vars(each)) for each in (Op, Composite, Recorder, Binding)] == before
    assert "aten::matmul" in by_key(profiler)


def test_misuse_is_named():
    with profile() as profiler:
        with pytest.raises(RuntimeError, match="another profiler"):
            profile().start()
        with pytest.raises(RuntimeError, match="still recording"):
            profiler.events()
        torch.ones(1)
    with pytest.raises(ValueError, match="sort_by"):
        profiler.events().table("speed")
    with pytest.raises(ValueError, match="active step"):
        schedule(wait=1, warmup=1, active=0)
    with pytest.raises(TypeError, match="must give a ProfilerAction"):
        profile(schedule=lambda step: True)
    with pytest.warns(UserWarning, match="only the CPU"):
        profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
