"""An error is raised by the call that raises it in eager mode, and leaves the same state."""

import contextlib
import math
import subprocess
import sys
import threading

import pytest
import torch
from support.deferred import agrees_with_eager, fresh_deferred

import rushlight
from rushlight import nn, optim
from rushlight._jit.deferred import compiling, interpreting, previews
from rushlight.errors import CaptureError
from rushlight.nn import functional


def in_place(x, divisor):
    x //= divisor
    return x


# Each takes a library and an integer vector, and fails if that is 9 in place of 1.
FAILING = {
    "index": lambda rl, n: rl.arange(4.0)[n],
    "assignment": lambda rl, n: rl.zeros(4).index_put_((n,), rl.ones(1)),
    "gather": lambda rl, n: rl.ones(4).gather(0, n),
    "embedding": lambda rl, n: rl.nn.functional.embedding(n, rl.ones(4, 2)),
    "one_hot": lambda rl, n: rl.nn.functional.one_hot(n, 4),
    "label": lambda rl, n: rl.nn.functional.cross_entropy(rl.ones(1, 4).exp(), n),
    "index_of_floats": lambda rl, n: rl.arange(4.0)[(n + 0.5).floor().long()],
    "divisor": lambda rl, n: rl.arange(4) // (9 - n),
    "divisor_in_place": lambda rl, n: in_place(rl.arange(4), 9 - n),
    "known_divisor": lambda rl, n: rl.arange(4) % rl.tensor([9 - int(n)]),
    "number_as_divisor": lambda rl, n: rl.arange(4).fmod(9 - int(n)),
    "divisor_that_wraps": lambda rl, n: rl.arange(4, dtype=rl.uint8) % (247 + int(n)),
    "probability": lambda rl, n: rl.bernoulli(n / 2),
    "binary_entropy": lambda rl, n: rl.nn.functional.binary_cross_entropy(n / 2, rl.ones(1)),
    "weights": lambda rl, n: rl.multinomial(rl.ones(3) * (2 - n), 1),
    "deviation": lambda rl, n: rl.normal(rl.zeros(1), 2.0 - n),
    "parameter": lambda rl, n: rl.distributions.Normal(rl.zeros(1), 2.0 - n).sample(),
    "support": lambda rl, n: rl.distributions.Categorical(rl.ones(4)).log_prob(n),
    "cholesky": lambda rl, n: rl.linalg.cholesky(rl.eye(2) * (2 - n)),
    "mapped_index": lambda rl, n: rl.vmap(lambda row, at: row.gather(0, at))(rl.ones(1, 4), n[None]),
}
SOURCES = {
    "known": lambda n: rushlight.tensor([n]),
    "pending": lambda n: rushlight.tensor([n + 1]) - 1,
    "written": lambda n: rushlight.tensor([0]).add_(n),
    "expensive": lambda n: (rushlight.ones(500, 500).exp().amax() * 0 + n).long().view(1),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", FAILING)
def test_an_error_of_values_reaches_its_handler_and_nothing_after_it_runs(name, source):
    with pytest.raises(Exception) as expected:
        FAILING[name](torch, torch.tensor([9]))
    kind = next(each for each in (IndexError, ValueError, RuntimeError) if isinstance(expected.value, each))

    def program():
        before, after, log = rushlight.zeros(()), rushlight.zeros(()), []
        for n in (1, 1, 1, 1, 9, 1, 9):
            try:
                before += rushlight.rand(())
                earlier = before * 2
                result = FAILING[name](rushlight, SOURCES[source](n))
                log.append("went on")
                after += rushlight.rand(())
            except kind as error:
                log.append(str(error))
            yield earlier, result, before, after, rushlight.rand(2)
        assert log.count("went on") == 5
        yield log

    agrees_with_eager(program)


def test_errors_of_shape_and_dtype_are_raised_at_the_call():
    with fresh_deferred():
        x = rushlight.ones(2, 3) * 2
        for call in (lambda: x @ x, lambda: x.long().add_(x), lambda: x[0].add_(x), lambda: x.long() + 10**30):
            with pytest.raises(RuntimeError):
                call()
        assert (x + 1).sum().item() == 18


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.long().copy_(math.nan),
        lambda x: functional.pad(x.long(), (1, 1), value=math.inf),
        lambda x: x.long().addcmul_(x.long(), x.long(), value=1e39),
        lambda x: x.add(x, alpha=1j),
    ],
)
def test_a_number_that_does_not_fit_raises_at_the_call(call):
    with fresh_deferred():
        x = rushlight.ones(2) * 2
        with pytest.raises((RuntimeError, TypeError)):
            call(x)
        assert x.tolist() == [2, 2]


def test_a_missing_library_is_reported_at_the_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with fresh_deferred(), pytest.raises(ImportError, match="needs SciPy"):
        rushlight.special.airy_ai(rushlight.ones(2))
        pytest.fail("it went on")


def test_the_gradient_of_a_determinant_with_nan_does_not_raise():
    with fresh_deferred():
        matrix = rushlight.tensor([[0, math.nan], [0, 1]], requires_grad=True)
        matrix.det().backward()
        assert matrix.grad.isnan().all()


@pytest.mark.filterwarnings("error")
def test_a_result_that_overflows_its_dtype_gives_no_warning():
    with fresh_deferred():
        assert rushlight.special.hermite_polynomial_he(rushlight.tensor(300.0), 30).item() == math.inf


def test_generators_contexts_and_finally_see_the_error_where_it_arises():
    @contextlib.contextmanager
    def noting():
        try:
            yield
        except IndexError:
            log.append("context")
            raise
        finally:
            log.append("finally")

    def rows():
        at = rushlight.tensor(0)
        while True:
            with noting():
                row = rushlight.eye(2)[at.view(1)]
            yield row
            at = at + 1

    log = []
    with fresh_deferred(), contextlib.suppress(IndexError):
        for _ in rows():
            log.append("row")
    assert log == ["finally", "row", "finally", "row", "context", "finally"]


def test_another_thread_gets_the_values_and_none_of_the_errors():
    seen = []
    with fresh_deferred():
        earlier = rushlight.ones(2) * 2
        with pytest.raises(IndexError):
            earlier[rushlight.arange(2) + 1]
        reader = threading.Thread(target=lambda: seen.append(earlier.tolist()))
        reader.start()
        reader.join()
    assert seen == [[2, 2]]


@pytest.mark.parametrize("fault", ["token", "label", "norm", "backward"])
def test_a_loop_that_skips_bad_batches_trains_as_in_eager_mode(fault):
    class Checking(rushlight.autograd.Function):
        @staticmethod
        def forward(ctx, x, divisor):
            ctx.divisor = divisor
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad * (2 // ctx.divisor), None

    def program():
        model = nn.Sequential(nn.Embedding(5, 4), nn.Dropout(0.3), nn.Linear(4, 3))
        optimizer, skipped = optim.Adam(model.parameters(), lr=0.1), []
        for step in range(12):
            bad = {name: step % 6 == 5 and name == fault for name in ("token", "label", "norm", "backward")}
            tokens, labels = (
                rushlight.randint(5, (8,)) + 5 * bad["token"],
                rushlight.randint(3, (8,)) + 3 * bad["label"],
            )
            try:
                optimizer.zero_grad()
                logits = model(tokens)
                if fault == "backward":
                    logits = Checking.apply(logits, rushlight.tensor(1) - int(bad["backward"]))
                (functional.cross_entropy(logits, labels) * (rushlight.inf if bad["norm"] else 1.0)).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
                optimizer.step()
            except (IndexError, RuntimeError):
                skipped.append(step)
                yield [each.grad is None for each in model.parameters()]
        assert skipped == [5, 11]
        yield list(model.parameters()), list(optimizer.state.values()), rushlight.rand(2)

    assert agrees_with_eager(program).native_flushes


@pytest.mark.parametrize("mode", [contextlib.nullcontext, fresh_deferred])
@pytest.mark.parametrize("fault", ["hook", "overwritten", "nan"])
@pytest.mark.filterwarnings("ignore:Error detected")
def test_a_backward_pass_that_fails_keeps_the_gradients_that_pytorch_keeps(fault, mode):
    def refuse(grad):
        raise RuntimeError

    def gradients(library):
        early, late, both = leaves = [library.zeros(2, requires_grad=True) for _ in range(3)]
        late.register_hook(lambda grad: grad * 5)
        with library.autograd.set_detect_anomaly(fault == "nan"), pytest.raises(RuntimeError):
            hidden = (early + both).sqrt()
            if fault == "hook":
                hidden.register_hook(refuse)
            loss = (hidden * 0 + late + both).sum()
            if fault == "overwritten":
                hidden.detach().add_(1)
            loss.backward()
        return [None if each.grad is None else each.grad.tolist() for each in leaves]

    with mode():
        assert gradients(rushlight) == gradients(torch) == [None, [5, 5], None]


SPOILERS = {
    "pruned": lambda weight, group: setattr(weight, "data", rushlight.ones(2, 2)),
    "expanded": lambda weight, group: setattr(weight, "data", rushlight.ones(1).expand(3)),
    "beta": lambda weight, group: group.update(betas=(1.0, 0.9)),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_an_update_that_fails_leaves_the_gradients_and_the_state_of_eager_mode(spoiler):
    def program():
        weights = [nn.Parameter(rushlight.randn(3)) for _ in range(2)]
        optimizer = optim.Adam(weights, lr=0.1)
        with pytest.raises((RuntimeError, ZeroDivisionError)):
            for step in range(8):
                optimizer.zero_grad()
                (weights[0] * weights[1]).sum().backward()
                if step == 7:
                    SPOILERS[spoiler](weights[1], optimizer.param_groups[0])
                optimizer.step()
        yield step, weights, [each.grad for each in weights], list(optimizer.state.values())

    assert agrees_with_eager(program).native_flushes


def test_anomaly_detection_names_the_forward_line_and_spares_earlier_passes():
    def differentiate():
        x = rushlight.zeros(2, requires_grad=True)
        root = x.clone().sqrt()
        (root * 0).sum().backward()
        return x.grad

    with fresh_deferred():
        for _ in range(5):
            earlier = differentiate()
            with rushlight.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError) as caught:
                differentiate()
            assert caught.match(r"^Function 'SqrtBackward0'.*\n.*forward call was at .* root = x.clone")
            assert earlier.isnan().all()


def test_a_check_within_a_bundle_is_made_at_the_call():
    def lookup(table, at):
        return (table[at],)

    with fresh_deferred():
        deferral, table = rushlight._core.interpreters.thread.deferral, rushlight.ones(3)
        assert [deferral.bundle("key", lambda: lookup, (table, rushlight.tensor([7])), 0) for _ in range(3)] == [
            None
        ] * 3


def test_checking_computed_indices_leaves_a_step_in_one_graph():
    def program():
        tokens, places, head = nn.Embedding(7, 4), nn.Embedding(5, 4), nn.Linear(4, 7)
        optimizer = optim.SGD([*tokens.parameters(), *places.parameters(), *head.parameters()], lr=0.1)
        text = rushlight.tensor([each * each % 7 for each in range(40)])
        for _ in range(10):
            noise = rushlight.randn(3, 5, 4)
            windows = text[rushlight.randint(34, (3, 1)) + rushlight.arange(6)]
            logits = head(tokens(windows[:, :-1]) + places(rushlight.arange(5)) + noise)
            optimizer.zero_grad()
            functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).backward()
            optimizer.step()
        yield tokens.weight, head.weight, rushlight.rand(2)

    stats = agrees_with_eager(program)
    assert (stats.compiles, stats.fallback_ops) == (1, ()) and stats.flushes <= 13


def test_a_check_sees_the_writes_before_it_and_none_after():
    def program():
        table, at = rushlight.arange(9.0), rushlight.tensor([0, 0])
        for _ in range(4):
            old = at + 0
            at += 1
            yield table[old], table[at * 1]
            at[:1] += 1
            yield table[at + 0]
            at[0].item()

    agrees_with_eager(program)


def test_checks_that_share_operands_see_the_writes_between_them():
    def program():
        table = rushlight.arange(9.0)
        for _ in range(4):
            at = rushlight.arange(2) + 1
            first, again = table[at], table[at + 1]
            at *= 3
            yield first, again, table[at], table[at - 1]
            at[0].item()

    agrees_with_eager(program)


def test_the_search_for_previews_grows_only_as_a_recording_does(monkeypatch):
    def needed(log, *args, **options):
        searched.append(len(log) // previews.FIELDS)
        return original(log, *args, **options)

    original, searched = previews._needed, []
    monkeypatch.setattr(previews, "_needed", needed)
    with fresh_deferred():
        table, at, total = rushlight.ones(3, requires_grad=True), rushlight.arange(600) % 2, 0
        for each in at.split(1):
            total = total + table[each + 1]
        assert total.item() == 600
    assert 0 < sum(searched) < 300 * 600


def test_a_tensor_too_large_to_allocate_raises_at_the_call():
    with fresh_deferred():
        x = rushlight.ones(1) * 2
        for call in (lambda: rushlight.empty(1 << 55), lambda: x.expand(1 << 55) + 1):
            with pytest.raises(MemoryError):
                call()
        assert x.item() == 2


HOARDING = """
import resource, rushlight
with rushlight.deferred():
    x, kept = rushlight.ones(1 << 23), []
    x[0].item()
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20),) * 2)
    try:
        for count in range(20):
            kept.append(x + count)
    except MemoryError:
        print(len(kept) < 8, [each[0].item() for each in kept[:3]])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_pending_results_count_towards_a_limit_on_memory():
    done = subprocess.run([sys.executable, "-c", HOARDING], capture_output=True, text=True, check=True)
    assert done.stdout == "True [1.0, 2.0, 3.0]\n"


def test_a_plan_that_finds_no_memory_loses_nothing(monkeypatch):
    def exhausted(*args):
        raise MemoryError

    monkeypatch.setattr(compiling.Compiled, "run", exhausted)
    with fresh_deferred() as stats:
        total = rushlight.tensor(0.0)
        assert [(total.add_(1) * 2).item() for _ in range(5)] == [2, 4, 6, 8, 10]
    assert stats.compiles


def test_a_result_that_a_flush_had_no_memory_for_raises_whenever_it_is_used(monkeypatch):
    def exhausted(*args):
        monkeypatch.undo()
        raise MemoryError

    with fresh_deferred():
        x = rushlight.ones(2) * 2
        monkeypatch.setattr(interpreting, "as_results", exhausted)
        with pytest.raises(MemoryError):
            x.tolist()
        for use in (x.tolist, x.exp):
            with pytest.raises(CaptureError, match="has no values"):
                use()
