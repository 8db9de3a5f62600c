"""One plan for all sizes: what follows a `Dim`, what leaves a guard, and what is left behind afterwards."""

import collections
import copy
import dataclasses
import gc
import json
import math
import threading
import warnings

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn
from rushlight._core.layout import Layout
from rushlight._core.shown_sizes import RetiredFloat
from rushlight.compat._dynamo import mark_dynamic
from rushlight.errors import CompileWarning
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint

SIZES = 6, 9, 7, 12, 5, 33, 2, 17, 70, 8


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, torch.Tensor):
        assert {type(size) for size in (*got.shape, *got.stride())} <= {int}
        assert (got.shape, got.requires_grad) == (expected.shape, expected.requires_grad)
        assert got.is_contiguous() == expected.is_contiguous()
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)
    elif isinstance(got, (tuple, list)):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(got, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif dataclasses.is_dataclass(got):
        assert_same(vars(got), vars(expected))
    else:
        assert got == expected


def rows(n):
    return (torch.randn(n, 4),)


def compared(function, make=rows, sizes=SIZES, **options):
    compiled = torch.compile(function, **{"fullgraph": True} | options)
    torch.manual_seed(0)
    for size in sizes:
        args = make(size)
        others = copy.deepcopy(args)
        assert_same((compiled(*args), args), (function(*others), others))
    return compiled.stats


@dataclasses.dataclass
class Result:
    values: torch.Tensor
    count: int


def attention(x):
    n = x.shape[0]
    scores = x @ x.T / math.sqrt(x.size(-1))
    mask = torch.arange(n)[:, None] < torch.arange(n)
    return scores.masked_fill(mask, -math.inf).softmax(-1) @ x


FOLLOWED = {
    "floats": lambda x: x / x.shape[0] ** 0.5 + 1 / len(x),
    "halves": lambda x: x[: len(x) // 2 + 1].sum(0) + x[-1],
    "padding": lambda x: F.pad(x, (0, 0, 0, -len(x) % 8 + 8)),
    "attention": attention,
    "triangle": lambda x: torch.ones(len(x), len(x)).tril() @ x,
    "views": lambda x: (x.T, x[1:].T, x.reshape(-1), x),
    "in place": lambda x: x[1:].mul_(len(x)),
    "sizes": lambda x: (x + 1, x.shape, x.numel(), [len(x) / 2], {"n": len(x) + 1}, Result(-x, len(x))),
    "size as a tensor": lambda x: x * torch.tensor(x.shape).sum(),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_one_plan_serves_every_size(name):
    stats = compared(FOLLOWED[name], sizes=[size + 2 for size in SIZES])
    assert (stats.compiles, stats.native_calls) == (1, len(SIZES) - 3)


def test_zero_and_one_and_sizes_beyond_the_bound():
    compared(lambda x: (x * 2).sum(0) + x[1:].sum(), sizes=[*SIZES, 1, 0, 1, 0, 1, 0, 5000, 5001, 5002, 3])


@pytest.mark.parametrize(("dynamic", "native"), [(None, 7), (True, 8), (False, 0)])
def test_the_option(dynamic, native):
    assert compared(lambda x: x.sum(0), dynamic=dynamic).native_calls == native


def test_a_marked_axis_is_dynamic_at_once():
    compiled = torch.compile(lambda x: x.sum(0))
    for size in 5, 5, 9:
        mark_dynamic(x := torch.ones(size, 3), 0)
        assert compiled(x).tolist() == [size] * 3
    assert compiled.stats.native_calls == 1


def test_a_size_with_a_plan_of_its_own_keeps_it():
    stats = compared(lambda x: x.sum(0), sizes=[8, 8, 8, 3, 8, 4, 8, 5, 8, 6])
    assert (stats.compiles, stats.native_calls) == (2, 6)


GUARDED = {
    "comparison": lambda x: x * 2 if len(x) > 8 else x - 1,
    "equality": lambda x: x * 2 if len(x) == 7 else x - 1,
    "remainder": lambda x: x * 2 if len(x) % 2 else x - 1,
    "set": lambda x: x * (len(x) in {7, 12}),
    "dict": lambda x: x * {9: 2, 12: 3}.get(x.shape[0], 5),
    "text": lambda x: (x + 1, f"{len(x)} rows of {x.shape}"),
    "range": lambda x: sum(x[row] for row in range(len(x) // 4 + 1)),
    "clipped slice": lambda x: x[:8].mean(0),
    "min": lambda x: x[: min(len(x), 8)] * 2,
    "NumPy": lambda x: x / float(np.sqrt(len(x))),
    "float": lambda x: x * (len(x) / 4 > 2),
    "branch": lambda x: torch.cond(x.sum() > 0, lambda x: x * len(x), lambda x: -x, (x,)),
    "contiguity": lambda x: x.T[:, :7].is_contiguous() or x.T.contiguous()[:, :7].is_contiguous(),
    "aliasing": lambda x: (y := x.T.contiguous(), y[:, :7].contiguous().zero_(), y[:, :9].reshape(-1).add_(1)),
}


@pytest.mark.parametrize("name", GUARDED)
def test_what_no_dim_follows_is_guarded(name):
    assert compared(GUARDED[name], sizes=[6, 9, 12, 7] * 5).native_calls >= 4


def test_a_step_that_keeps_fixing_sizes_runs_deferred():
    with pytest.warns(CompileWarning, match=r"(?s)uses a size as a plain number.*math.sqrt"):
        compared(lambda x: x / math.sqrt(len(x)), sizes=range(2, 70), fullgraph=False)


def test_code_that_cannot_be_replayed_never_meets_a_dim():
    with pytest.warns(CompileWarning):
        compared(lambda x: json.dumps({"rows": len(x), "sum": round(x.sum().item())}), fullgraph=False)


def test_related_arguments_and_ints():
    def make(n):
        return torch.randn(n, 3), torch.randn(n + 1, 2 * n).T, n - 1, (n, 3)

    stats = compared(lambda x, y, start, shape: y[:, 1:] @ x.view(shape) + x[start:] * start, make, range(4, 20))
    assert stats.compiles <= 2 and stats.native_calls >= 10


def test_sizes_that_were_equal_by_chance_come_apart():
    stats = compared(
        lambda x, y: x @ y.T, lambda n: (*rows(n[0]), *rows(n[1])), [(n, max(n, 9)) for n in range(15, 2, -1)]
    )
    assert stats.native_calls >= 7


def test_numpy_arguments():
    def double(array):
        return torch.from_numpy(array) * len(torch.from_numpy(array))

    compiled = torch.compile(double, fullgraph=True)
    for size in SIZES:
        assert compiled(np.ones(size)).tolist() == [size] * size
    assert compiled.stats.native_calls == 7


def test_errors_are_eager_modes():
    def function(x, y):
        return x.view(-1, 3) + y

    compiled = torch.compile(function)
    for size in 3, 6, 7, 9, 12, 8, 15:
        args = torch.ones(size, 4), torch.ones(3)
        if size % 3:
            with pytest.raises(RuntimeError) as expected:
                function(*args)
            with pytest.raises(RuntimeError) as got:
                compiled(*args)
            assert got.value.args == expected.value.args and type(args[0].shape[0]) is int
        else:
            assert_same(compiled(*args), function(*args))


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.rows = len(x)
        return x * ctx.rows

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.rows


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))

    def forward(self, x):
        return Scaled.apply(self.layers(x) / x.shape[2] ** 0.5).flatten(2)[..., 1:]


@pytest.mark.parametrize("inside", [False, True])
def test_training(inside):
    def trainer(compiles):
        torch.manual_seed(0)
        model = Images()
        model = torch.compile(model, fullgraph=True) if compiles and not inside else model
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

        def step(x):
            optimizer.zero_grad()
            loss = model(x).square().mean() if inside else (model(x) * 0.5).mean()
            loss.backward()
            optimizer.step()
            return loss.detach(), x.grad

        return model, torch.compile(step, fullgraph=True) if compiles and inside else step

    (model, step), (twin, eager) = trainer(True), trainer(False)
    for size in SIZES:
        x = torch.randn(size % 3 + 2, 2, size + 4, 90 - size)
        assert_same(step(x.clone().requires_grad_()), eager(x.clone().requires_grad_()))
    assert_same(model.state_dict(), twin.state_dict())
    assert (step if inside else model).stats.native_calls >= 5


def test_backward_passes_of_several_sizes_wait_and_can_be_differentiated():
    def function(x):
        return (x[1:].sin() / len(x) ** 0.5).T

    def gradients(f):
        torch.manual_seed(0)
        inputs = [torch.randn(size + 1, 4, requires_grad=True) for size in SIZES]
        total = sum(f(x).square().sum() for x in inputs)
        plain = torch.autograd.grad(total, inputs, retain_graph=True)
        first = torch.autograd.grad(total, inputs, create_graph=True)
        return plain, torch.autograd.grad(sum(each.square().sum() for each in first), inputs)

    assert_same(gradients(compiled := torch.compile(function, fullgraph=True)), gradients(function))
    assert compiled.stats.native_calls == 7


def test_a_size_that_a_backward_pass_closes_over_is_fixed():
    def function(x):
        n = len(x)
        return checkpoint(lambda y: y.sin() * n, x, use_reentrant=True)

    compiled = torch.compile(function)
    for size in [6, 9, 7, 12] * 4:
        compiled(x := torch.zeros(size, requires_grad=True)).sum().backward()
        assert x.grad.tolist() == [size] * size


@pytest.mark.parametrize("computed", [False, True])
def test_a_window_is_checked_at_every_size(computed):
    compiled = torch.compile(lambda x: (x * 1 if computed else x).as_strided((7,), (1,)) * 2)
    for size in 8, 9, 10, 11, 12:
        assert compiled(torch.ones(size)).tolist() == [2] * 7
    with pytest.raises(RuntimeError, match="does not fit"):
        compiled(torch.ones(5))


class Decoder:
    def __init__(self):
        self.keys, self.position, self.shape = torch.zeros(2, 4), 2, None

    def __call__(self, x):
        self.keys = torch.cat([self.keys, x + self.position])
        self.position += len(x)
        self.shape = self.keys.shape
        return self.keys.mean(0)


def test_a_growing_cache_and_stored_sizes():
    eager, state = Decoder(), Decoder()
    compiled = torch.compile(state)
    for size in SIZES * 2:
        x = torch.randn(size, 4)
        assert_same((compiled(x), vars(state)), (eager(x), vars(eager)))
    assert compiled.stats.native_calls >= 12


def test_no_dim_outlives_a_call_that_is_not_replayed():
    kept, table, notes = [], {}, collections.deque()

    def function(x):
        half = x[: len(x) // 2]
        kept.append((half, half.shape, len(x) / 2, Result(half, len(x))))
        table["n"] = len(x)
        notes.append(len(x))
        return x.sum().item() + half.sum()

    compiled = torch.compile(function, dynamic=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CompileWarning)
        compiled(x := torch.ones(6, 4))
    assert_same((kept, table), ([(x[:3], x[:3].shape, 3.0, Result(x[:3], 6))], {"n": 6}))
    assert torch.zeros(notes[0]).shape == (6,) and repr(notes) == "deque([6])"
    tensors = [each for each in gc.get_objects() if type(each) is Layout]
    assert not any(isinstance(size, RetiredFloat) for each in tensors for size in each.shape)


def test_threads_share_tensors_while_they_are_traced():
    inputs, failures = [torch.randn(size, 4) for size in SIZES], []
    expected = list(map(attention, inputs))
    compiled = torch.compile(attention)

    def work():
        try:
            for _ in range(3):
                for x, wanted in zip(inputs, expected, strict=True):
                    assert_same((compiled(x), attention(x)), (wanted, wanted))
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    for error in failures:
        raise error
    assert type(vars(torch.Tensor)["_layout"]).__name__ == "member_descriptor"


def test_verify_traces_with_the_same_symbols():
    assert compared(FOLLOWED["sizes"], verify=2).native_calls == 3


def test_explain_shows_each_guard_and_its_line():
    def function(x, y):
        return x + y if len(x) > 4 else x

    compiled = torch.compile(function, dynamic=True)
    for size in 5, 6, 7:
        compiled(torch.ones(size, 3), torch.ones(3))
    for report in torch.explain(compiled), torch.explain(compiled, torch.ones(9, 3), torch.ones(3)):
        assert "x.shape[0] >= 5  (at test_dynamic_sizes.py" in report.text() and "if len(x) > 4" in report.text()
        assert ("y.shape[0] == x.shape[1]", None) in report.guards and report.seconds
