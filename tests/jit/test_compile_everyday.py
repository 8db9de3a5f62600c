"""Ways of writing a step that must replay, and say the right thing when they cannot."""

import logging

import numpy as np
import pytest
from support.compiled import outcome, twins

import rushlight as rl
from rushlight import nn


def after_a_write(x, i):
    row = x[i]
    x.add_(1)
    return row * 2


def after_the_index_moved(x, i):
    row = x[i]
    i.zero_()
    x.mul_(2)
    row.add_(1)
    return row + 0


def through_another_row(x, i):
    first, second = x[i], x[i][i]
    x[i].mul_(3)
    second.add_(1)
    return first * second


def through_an_alias(x, i):
    row = x[i].detach()
    x.mul_(2)
    row[1:].add_(1)
    return row.sum()


def with_a_gradient(x, i):
    weight = x.clone().requires_grad_()
    hidden = weight.sin()
    row = hidden[i]
    hidden.mul_(weight)
    row.mul_(2)
    return rl.autograd.grad(row.square().sum() + hidden.sum(), weight)


def around_a_loop(x, i):
    row = x[i]
    total = rl.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, y + x.add_(1)[n] + row), (rl.tensor(0), row))[1]
    return total + row


def of_an_intermediate(x, i):
    return x.exp()[i]


@pytest.mark.parametrize(
    "body",
    [
        *(after_a_write, after_the_index_moved, through_another_row, through_an_alias),
        *(with_a_gradient, around_a_loop, of_an_intermediate),
    ],
)
def test_indexing_by_one_position_gives_a_view(body):
    def program(compile):
        function = compile(body, fullgraph=True)
        for step in range(5):
            yield function(x := rl.randn(3, 3), rl.tensor(step % 3)), x

    assert twins(program).native_calls == 3


@pytest.mark.parametrize(
    "pick", [lambda x, i: x[i], lambda x, i: x[1:, -i], lambda x, i: x[i][i], lambda x, i: x[i, i]]
)
@pytest.mark.parametrize("needs_grad", [False, True])
def test_such_a_view_is_returned_as_a_view(pick, needs_grad):
    def program(compile):
        table = rl.randn(3, 3, 2, requires_grad=needs_grad)
        function = compile(lambda x, i: (row := pick(table, i), pick(x, i), row.exp()), fullgraph=True, verify=5)
        for step in range(7):
            row, other, computed = function(x := rl.randn(3, 3), rl.tensor(step % 3))
            if needs_grad:
                (row.square() + computed).sum().backward()
            table.data.add_(1), other.zero_()
            yield row, x, table.grad, row.stride(), row.storage_offset(), row._base is table

    assert twins(program).native_calls == 4


def test_a_part_of_such_a_view_cannot_be_returned():
    with pytest.raises(rl.errors.CaptureError, match=r"returns x\[i\]"):
        list(map(rl.compile(lambda x, i: x[i][1:], fullgraph=True), rl.ones(3, 2, 2), rl.tensor([0, 1, 0])))


@pytest.mark.parametrize("is_own", [False, True])
def test_seeding_inside(is_own):
    def program(compile):
        @compile
        def function(x):
            before = rl.randn(3)
            generator = rl.Generator().manual_seed(3) if is_own else rl.manual_seed(-3)
            return before + x * rl.randn(3, generator=generator)

        for step in range(6):
            rl.manual_seed(step)
            yield function(rl.randn(3)), rl.initial_seed(), rl.randn(1)

    assert twins(program).native_calls == 4


def test_an_unpredictable_seed_is_not_frozen():
    with pytest.raises(rl.errors.CaptureError, match="unpredictably"):
        rl.compile(lambda: rl.Generator().seed(), fullgraph=True)()


@pytest.mark.parametrize("base", [object, nn.Module])
@pytest.mark.parametrize("is_read", [False, True])
def test_a_counter_named_like_a_method(base, is_read):
    class Trainer(base):
        def __init__(self):
            super().__init__()
            self.model, self.step, self.sum = nn.Linear(2, 1), 0, []
            self.optimizer = rl.optim.Adam(self.model.parameters())

        def scale(self):
            return self.step

        def fit(self, x):
            self.optimizer.zero_grad()
            loss = self.model(x).sum() * (self.scale() if is_read else 1)
            loss.backward()
            self.optimizer.step()
            return loss

    def program(compile):
        trainer = Trainer()
        fit = compile(trainer.fit)
        for _ in range(14):
            yield fit(rl.randn(3, 2))
            trainer.step += 1
            trainer.sum.append(0)

    stats = twins(program, warns=["self.step keeps changing"] if is_read else None)
    assert stats.native_calls == (0 if is_read else 12)


def test_a_setting_that_costs_nothing_is_not_blamed():
    def program(compile):
        optimizer = rl.optim.SGD([weight := rl.ones(2, requires_grad=True)], lr=0.1)
        step = compile(lambda: (optimizer.zero_grad(), weight.square().sum().backward(), optimizer.step()))
        for number in range(14):
            optimizer.param_groups[0] |= {"lr": 0.1 / (1 + number), "iteration": number}
            yield step(), weight

    twins(program, warns=["['iteration'] keeps changing"])


@pytest.mark.parametrize(
    ("make", "calls", "advice"), [(lambda n: np.full(2, n), 4, "from_numpy"), (lambda n: [n / 2], 70, "batch[0] was")]
)
def test_an_argument_that_keeps_changing_is_named(make, calls, advice):
    def program(compile):
        function = compile(lambda batch: rl.tensor(batch * 2))
        yield [function(make(number)) for number in range(calls)]

    twins(program, warns=["arguments keep changing", advice])


def test_assertions_and_silent_logging_under_output_capture(capsys, caplog):
    def program(compile):
        model, log = nn.Linear(2, 2), logging.getLogger("training")

        @compile
        def function(x):
            assert x.shape == (3, 2), f"got {x.shape}"
            log.debug("a batch of %d", len(x))
            return model(x)

        for step in range(8):
            yield function(rl.randn(3, 2))
            print("step", step)
            log.warning("step %d", step)

    assert twins(program).native_calls >= 5


@pytest.mark.parametrize("clears_first", [True, False])
def test_gradients_and_versions_after_steps_that_nobody_watched(clears_first):
    def program(compile):
        model = nn.Linear(2, 3)
        optimizer = rl.optim.SGD(model.parameters(), lr=0.1)
        drop = compile(lambda: setattr(model.bias, "grad", None))

        @compile
        def step(x, y):
            if clears_first:
                optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            if not clears_first:
                optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        def steps(count):
            for _ in range(count):
                step(rl.randn(4, 2), rl.randint(3, (4,)))

        kept = []
        for count in (5, 1, 2, 3, 4):
            pending = model.weight.square().sum()
            steps(count)
            kept.append(model.weight.grad[1:])
            yield outcome(pending.backward), kept
            for disturb in (drop, optimizer.zero_grad, lambda: setattr(model.bias, "fresh_grad", True)):
                steps(count)
                disturb()
                steps(1)
                yield model.bias.grad, model.bias.fresh_grad
            steps(count)
            yield outcome(step, rl.randn(4, 2), rl.full((4,), 7)), model.weight.grad
            steps(count)
            yield rl.autograd.grad(model.weight.square().sum(), model.weight), model.bias.grad

    twins(program)
