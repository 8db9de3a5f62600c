import json
import re
import types

import pytest

import rushlight as torch
from rushlight._backends.cpu.codegen.stopwatch import stopwatch_module
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._jit import explanation
from rushlight.errors import CompileWarning


def called(function, *args, times=4, **kwargs):
    for _ in range(times):
        function(*args, **kwargs)
    return function


@pytest.fixture
def training():
    torch.manual_seed(0)
    first, second = torch.nn.Linear(64, 96), torch.nn.Linear(96, 10)
    parameters = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.Adam(parameters)

    @torch.compile(fullgraph=True)
    def step(x, y):
        optimizer.zero_grad()
        hidden = torch.nn.functional.dropout(first(x).tanh())
        loss = torch.nn.functional.cross_entropy(second(hidden), y)
        loss.backward()
        optimizer.step()
        return loss

    def state():
        moments = [each for values in optimizer.state.values() for each in values.values()]
        tensors = *parameters, *(each.grad for each in parameters), *moments, torch.get_rng_state()
        return [each.tolist() for each in tensors], step.stats.calls, step.stats.compiles

    return types.SimpleNamespace(step=step, state=state, batch=(torch.randn(256, 64), torch.randint(10, (256,))))


def test_kernels_have_times_shapes_and_the_users_lines(training):
    report = torch.explain(called(training.step, *training.batch))
    assert sum(each.runs for each in report.kernels) == training.step.stats.kernels
    assert sum(each.share for each in report.kernels) == pytest.approx(1)
    assert 0 < sum(each.seconds for each in report.kernels) <= report.seconds
    products = [each for each in report.kernels if each.gflops]
    flops = sum(each.gflops * 1e9 * each.seconds for each in products)
    assert flops == pytest.approx(2 * 256 * (2 * 64 * 96 + 3 * 96 * 10))
    of_first = [each for each in products if "first(x)" in each.lines[0]]
    assert sorted(each.lines[0].startswith("gradient of test_explain.py:") for each in of_first) == [False, True]
    assert any(each.shapes == "float32[256, 64], float32[64, 96] -> float32[256, 96]" for each in of_first)
    assert any("sqrt" in each.ops and "optimizer.step()" in each.lines[-1] for each in report.kernels)
    assert report.arena_bytes == training.step._cache.latest.replay.executable.program.arena_bytes
    assert "GFLOP/s" in str(report) and "dummy" in str(report)


def test_without_arguments_nothing_changes(training):
    called(training.step, *training.batch)
    before = training.state()
    torch.explain(training.step)
    assert training.state() == before


def test_with_arguments_it_calls_only_until_a_call_is_native(training):
    report = torch.explain(training.step, *training.batch)
    assert (report.native_calls, report.notes) == (1, [])
    assert torch.explain(training.step, *training.batch).calls == report.calls + 1


def test_modules_and_methods_are_accepted_and_other_things_are_not():
    class Scaler:
        @torch.compile
        def apply(self, x):
            return x.exp()

    assert torch.explain(torch.compile(torch.nn.Linear(3, 2)), torch.ones(4, 3)).kernels
    assert torch.explain(Scaler().apply, x=torch.ones(3)).kernels[0].ops == ("exp",)
    assert "No call has run" in str(torch.explain(torch.compile(torch.sin)))
    with pytest.raises(TypeError, match="a result of compile"):
        torch.explain(torch.sin)


def test_each_compile_names_its_cause():
    model, settings = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Dropout()), types.SimpleNamespace(scale=2)

    @torch.compile
    def function(batch, power=1):
        loss = (model(batch["x"]) ** power).sum() * settings.scale
        return torch.autograd.grad(loss, [each for each in model.parameters() if each.requires_grad])

    small, large = {"x": torch.ones(2, 3)}, {"x": torch.ones(5, 3)}
    called(function, small, 2)
    called(function, large, 2)
    called(function, large, 3)
    settings.scale = 4
    called(function, large, 3)
    model[1].eval()
    called(function, large, 3)
    model[0].bias.requires_grad_(False)
    called(function, large, 3)
    expected = [
        r"it had not been compiled yet",
        r"argument batch\['x'\] was float32\[5, 3\], not float32\[2, 3\]",
        r"argument power was 3, not 2",
        r"settings.scale was 4, not 2",
        r"model.*training was False, not True",
        r"the requires_grad or history of model.*bias.* changed",
    ]
    for pattern, each in zip(expected, torch.explain(function).compiles, strict=True):
        assert re.fullmatch(pattern, each.cause)


def test_it_says_why_calls_run_eagerly():
    function = torch.compile(lambda x: x * x.sum().item())
    with pytest.warns(CompileWarning):
        report = torch.explain(function, torch.ones(3))
    assert not report.kernels
    assert re.search(r"Was not replayed, because .*item.*test_explain.py:\d+", str(report))


def test_fallbacks_are_timed_and_users_ops_are_not_run():
    seen = []

    @torch.library.custom_op("explained::noting", mutates_args=())
    def noting(x: torch.Tensor) -> torch.Tensor:
        seen.append(1)
        return x + 1

    noting.register_fake(torch.empty_like)
    function = called(torch.compile(lambda x: noting(x).kthvalue(2).values * 2), torch.randn(9))
    report = torch.explain(function)
    assert len(seen) == 4
    assert report.fallback_ops == function.stats.fallback_ops
    assert {"skipped", "fallback"} <= {each.kind for each in report.kernels if each.seconds and each.runs == 1}


def test_a_loop_counts_its_iterations_and_one_that_dummy_arguments_never_end_is_given_up(monkeypatch):
    @torch.compile(fullgraph=True)
    def function(count, x):
        return torch.while_loop(lambda n, y: n != 0, lambda n, y: (n - 1, (y @ y).tanh()), (count - 1, x))

    report = torch.explain(function, torch.tensor(8), torch.randn(48, 48))
    assert [each.runs for each in report.kernels if each.gflops] == [7]
    monkeypatch.setattr(explanation, "_MOST_SECONDS_WITH_DUMMIES", 0.02)
    report = torch.explain(function)
    assert report.kernels and report.seconds is None
    assert "not timed" in str(report)


def test_the_trace_has_every_kernel_and_keeps_the_users_text_as_text(training, tmp_path):
    name = training.step._name = '"}]\x1b[2J\n</script>\udc80'
    report = torch.explain(training.step, *training.batch, trace=tmp_path / "trace.json")
    title, *events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert title["args"]["name"] == name
    assert {each["name"] for each in events} == {" ".join(each.ops) for each in report.kernels}
    assert all(0 <= each["ts"] <= each["ts"] + each["dur"] <= report.seconds * 1e6 for each in events)
    assert all(line.isprintable() for line in str(report).split("\n"))


def test_the_stopwatch_compiles_for_arm():
    assert Target("aarch64-unknown-linux-gnu", "", "", host().machine).emit_object(str(stopwatch_module()))


@pytest.mark.parametrize("dynamic", [None, False, True])
def test_it_reports_on_the_plan_that_took_the_most_time_and_not_on_a_ragged_last_batch(dynamic):
    function = torch.compile(lambda x: (x @ x.T).tanh(), dynamic=dynamic)
    for rows in [300] * 12 + [7] * 30:
        function(torch.ones(rows, 64))
    assert "float32[300, 300]" in torch.explain(function).kernels[0].shapes
    assert "float32[7, 7]" in torch.explain(function, torch.ones(7, 64)).kernels[0].shapes


def test_many_small_calls_outweigh_one_large_one():
    function = torch.compile(lambda x: x.tanh(), dynamic=False)
    called(function, torch.ones(4000), times=2000)
    report = torch.explain(called(function, torch.ones(8000)))
    assert report.kernels[0].shapes == "float32[4000]" and "Of 2 plans" in report.notes[0]


def test_kernels_carry_their_modules_paths_and_modules_have_totals():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(16, 2, 40, 0.0), 2)

        def forward(self, x):
            return self.encoder(x)

    model, criterion = Model(), torch.nn.MSELoss()

    @torch.compile
    def step(x):
        model.zero_grad()
        criterion(model(x), x).backward()

    report = torch.explain(step, torch.randn(6, 4, 16))
    of_products = {path for each in report.kernels if each.gflops and "40" in each.shapes for path in each.modules}
    assert of_products >= {f"encoder.layers.{layer}.linear{at}" for layer in (0, 1) for at in (1, 2)}
    assert any("encoder.layers.1.linear2" in each.modules and "gradient" in each.lines[0] for each in report.kernels)
    totals = {path: seconds for path, seconds, _ in report.modules}
    assert totals["model"] == pytest.approx(totals["encoder.layers.0"] + totals["encoder.layers.1"])
    assert totals["encoder.layers.0"] > totals["encoder.layers.0.linear1"] > 0 and totals["criterion"] > 0
    assert totals["model"] + totals["criterion"] <= report.seconds and report.modules[0].path == "model"
    assert "in encoder.layers." in str(report) and str(report).count("  encoder.layers.0\n") == 1


def test_the_paths_of_several_models_start_with_their_names():
    actor, critic = (torch.nn.Sequential(torch.nn.Linear(4, width)) for width in (5, 6))
    report = torch.explain(torch.compile(lambda x: (actor(x), critic(x))), torch.ones(3, 4))
    assert {each.path for each in report.modules} == {"actor", "actor.0", "critic", "critic.0"}
    assert {each.path for each in torch.explain(torch.compile(actor), torch.ones(3, 4)).modules} == {"Sequential", "0"}
