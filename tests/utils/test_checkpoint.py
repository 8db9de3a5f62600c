import functools
import tracemalloc

import pytest
import torch.utils.checkpoint  # noqa: F401  (which `torch` alone does not import)
from support.comparison import assert_same
from support.compiled import outcome, twins
from support.deferred import agrees_with_eager
from support.plans import planning
from support.scenarios import assert_agrees, maker

import rushlight
from rushlight import nn
from rushlight._backends.loops.formulas import estimated
from rushlight.errors import AutogradError
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential

both_modes = pytest.mark.parametrize("reentrant", [False, True])


@both_modes
def test_gradients_statistics_and_random_numbers_are_pytorchs(reentrant):
    def program(library, make):
        model = library.nn.Sequential(library.nn.Linear(3, 3), library.nn.BatchNorm1d(3), library.nn.Tanh()).double()

        def block(x, scale, nothing, offset):
            y = model(x + library.randn(3)) * library.rand(3) * scale
            return y, "label", y.argmax(), (y * offset).sum()

        x = make(4, 3).requires_grad_()
        y, label, index, total = library.utils.checkpoint.checkpoint(
            block, x, 2, None, make(3), use_reentrant=reentrant
        )
        (y * library.rand(3) + total).sum().backward()
        slopes = [each.grad for each in (x, *model.parameters())]
        return y, label, index, slopes, dict(model.state_dict()), library.randn(3)

    assert_agrees(program)


@both_modes
def test_segments_and_nests_are_pytorchs(reentrant):
    def program(library, make):
        utilities, x = library.utils.checkpoint, make(2, 3).requires_grad_()
        layers = [each for _ in range(4) for each in (library.nn.Linear(3, 3), library.nn.Tanh())]
        model = library.nn.Sequential(*layers).double()
        segmented = lambda x: utilities.checkpoint_sequential(model, 3, x.sin(), use_reentrant=reentrant)  # noqa: E731
        loss = utilities.checkpoint(segmented, x, use_reentrant=reentrant).sum()
        loss.backward(retain_graph=True)
        loss.backward()
        return loss, [each.grad for each in (x, *model.parameters())]

    assert_agrees(program)


def test_derivatives_within_and_of_a_checkpoint_are_pytorchs():
    def program(library, make):
        x, w = make(3).requires_grad_(), make(3).requires_grad_()

        def force(named, *, weight):
            energy = (named["x"] * weight).sin().exp().sum()
            return {"force": library.autograd.grad(energy, named["x"], create_graph=True)[0] * named["x"]}

        result = library.utils.checkpoint.checkpoint(force, {"x": x}, weight=w, use_reentrant=False)["force"]
        first = library.autograd.grad(result.square().sum(), (x, w), create_graph=True)
        return first, library.autograd.grad(first[0].sum(), (x, w))

    assert_agrees(program)


@both_modes
def test_memory_is_saved(reentrant):
    model = nn.Sequential(*[nn.Tanh() for _ in range(36)])
    x = rushlight.ones(20_000, requires_grad=True)

    def peak(forward):
        tracemalloc.start()
        try:
            forward(x).sum().backward()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(lambda x: checkpoint_sequential(model, 6, x, use_reentrant=reentrant)) < 0.55 * peak(model)


@pytest.mark.parametrize(("early_stop", "expected"), [(True, 1), (False, 2)])
def test_the_second_run_ends_early(early_stop, expected):
    ends, x = [], rushlight.ones(2, requires_grad=True)
    y = checkpoint(lambda x: (x.sin(), ends.append(1))[0], x, use_reentrant=False, early_stop=early_stop)
    y.sum().backward()
    assert len(ends) == expected


@both_modes
@pytest.mark.parametrize("whole_step", [False, True])
def test_a_checkpoint_is_replayed(reentrant, whole_step):
    def program(compile):
        model, make = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Tanh()).double(), maker()
        embedding = nn.Linear(3, 3).double()

        def loss_of(x):
            loss = checkpoint(model, embedding(x), use_reentrant=reentrant).sum()
            return loss.backward() if whole_step else loss

        function = compile(loss_of, fullgraph=True)
        for _ in range(6):
            loss = function(make(4, 3))
            if not whole_step:
                loss.backward()
            yield [each.grad for each in (*model.parameters(), *embedding.parameters())]

    assert twins(program).native_calls >= 3


@both_modes
def test_a_compiled_function_in_a_checkpoint(reentrant):
    def program(compile):
        function, x = compile(lambda x: x.sin().exp()), maker()(3).requires_grad_()
        for _ in range(4):
            (function(x) * checkpoint(function, x, use_reentrant=reentrant)).sum().backward()
            yield x.grad

    assert twins(program).native_calls > 0


def test_transforms_go_through_a_checkpoint():
    x = maker()(3)
    function = lambda x: checkpoint(lambda x: x.sin().exp(), x, use_reentrant=False)  # noqa: E731
    expected = (x.sin().exp() * x.cos()).diag()
    assert_same(rushlight.func.jacrev(function)(x), expected)
    assert_same(rushlight.autograd.functional.jacobian(function, x, vectorize=True), expected)


@both_modes
def test_an_argument_that_was_written_to_raises(reentrant):
    x = rushlight.ones(2, requires_grad=True) * 1
    y = checkpoint(rushlight.sin, x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(AutogradError, match="inplace"):
        y.sum().backward()


@pytest.mark.parametrize(("second", "message"), [(lambda x: x[:1].sin(), "run again"), (rushlight.clone, "fewer")])
def test_a_function_that_changes_raises(second, message):
    runs = iter([rushlight.sin, second])
    y = checkpoint(lambda x: next(runs)(x), rushlight.ones(2, requires_grad=True), use_reentrant=False)
    with pytest.raises(CheckpointError, match=message):
        y.sum().backward()


def test_the_limits_of_the_reentrant_form_are_explained():
    x = rushlight.ones(2, requires_grad=True)
    with (
        pytest.warns(UserWarning, match="pass use_reentrant"),
        pytest.raises(AutogradError, match="use_reentrant=False"),
    ):
        rushlight.autograd.grad(checkpoint(rushlight.sum, x), x)
    with pytest.warns(UserWarning, match="None of the inputs"):
        assert not checkpoint(lambda y: y * x, x.detach(), use_reentrant=True).requires_grad
    with pytest.raises(ValueError, match="keyword"):
        checkpoint(rushlight.sum, x, dim=0, use_reentrant=True)


def deep_net(reentrant, closes_over_input=False):
    """With `reentrant` None it has no checkpoints."""
    blocks = [nn.Sequential(*[each for _ in range(4) for each in (nn.Linear(16, 16), nn.Tanh())]) for _ in range(8)]
    for block in blocks[::3]:
        block.insert(2, nn.Dropout(0.25))

    def forward(h):
        for block in blocks:
            function, args = (functools.partial(block, h), ()) if closes_over_input else (block, (h,))
            h = h + (block(h) if reentrant is None else checkpoint(function, *args, use_reentrant=reentrant))
        return h.sum()

    return forward, nn.Sequential(*blocks)


def training_steps(compile, *options):
    forward, model = deep_net(*options)
    step = compile(lambda x: forward(x).backward())
    for _ in range(6):
        model.zero_grad()
        step(x := rushlight.randn(1024, 16, requires_grad=True))
        yield x.grad, model[0][0].weight.grad


@pytest.mark.parametrize("options", [(False,), (True,), (False, True)], ids=["plain", "reentrant", "closure"])
def test_a_compiled_step_saves_memory(options):
    with planning() as plans:
        twins(lambda compile: training_steps(compile, *options))
    assert plans[-1].program.arena_bytes < 20 * 1024 * 16 * 4  # of its 32 activations, and 8 inputs of blocks


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_deferred_step_saves_memory(reentrant):
    with planning() as plans:
        assert agrees_with_eager(lambda: training_steps(lambda function: function, reentrant)).native_flushes
    assert max(estimated(each.program.arena_bytes) for each in plans) < 20 * 1024 * 16 * 4


@pytest.mark.parametrize("rows", [[512] * 5, [512, 400, 300, 500, 310, 510]], ids=["fixed", "varying"])
def test_a_compiled_forward_pass_keeps_only_the_arguments(rows):
    kept = []

    def program(compile):
        forward, model = deep_net(False)
        forward = compile(forward)
        for count in rows:
            loss = forward(x := rushlight.randn(count, 16, requires_grad=True))
            kept[:] = {each.data_ptr() for each in getattr(loss.grad_fn, "_saved", ()) if each.numel() >= x.numel()}
            yield rushlight.autograd.grad(loss, [x, *model.parameters()], retain_graph=True)
        (slope,) = rushlight.autograd.grad(loss, x, create_graph=True)
        yield rushlight.autograd.grad(slope.square().sum(), model[7][0].weight)

    with planning() as plans:
        assert twins(program).native_calls >= 2
    assert len(kept) == 8
    assert estimated(plans[-1].program.arena_bytes) < 16 * 512 * 16 * 4


def test_a_replay_makes_again_what_was_changed_after_the_checkpoint():
    def program(compile):
        function = compile(lambda x: checkpoint(rushlight.tanh, x, use_reentrant=False).mul_(2).sum())
        for _ in range(4):
            yield rushlight.autograd.grad(function(x := rushlight.randn(5, requires_grad=True)), x)
        loss = function(y := x.clone())
        y.add_(1)
        yield outcome(loss.backward)

    assert twins(program).native_calls


def assigns(x, i):
    y = x.sin()
    y[i] = x[0].exp()
    return y


def branches(x, i):
    return rushlight.cond(i > 1, x.sin, lambda: x * x.cos())


@pytest.mark.parametrize(
    "block",
    [
        branches,
        lambda x, i: checkpoint(branches, x, i, use_reentrant=False),
        lambda x, i: rushlight.scan(lambda h, row: ((h * row).sin(), h * row), x[0], x)[1],
        lambda x, i: rushlight.while_loop(lambda n, y: n < i, lambda n, y: (n + 1, y.sin() * x), (i * 0, x))[1],
        lambda x, i: x[i],
        lambda x, i: x[i, rushlight.arange(2)],
        assigns,
    ],
)
def test_an_eager_second_run_matches_a_traced_first_one(block):
    def program(compile):
        function = compile(lambda x, i: checkpoint(lambda: block(x.tanh(), i).sin().exp(), use_reentrant=False).sum())
        for i in range(4):
            x = rushlight.randn(4, 4, requires_grad=True)
            yield rushlight.autograd.grad(function(x, rushlight.tensor(i)), x)

    assert twins(program).native_calls
