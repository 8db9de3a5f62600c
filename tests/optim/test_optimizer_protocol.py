"""Hooks, subclasses as people write them, and weight averaging, each run under both libraries."""

import importlib

import pytest
import torch
from support.comparison import assert_same
from support.compiled import twins

import rushlight


def same_in_both(program):
    def run(t):
        t.manual_seed(0)
        return program(t)

    assert_same(run(rushlight), run(torch))


def train(t, model, optimizer, after=lambda: None):
    for _ in range(4):
        optimizer.zero_grad()
        model(t.randn(5, 3)).square().mean().backward()
        optimizer.step()
        after()
    return list(model.state_dict().values())


def test_hooks_run_in_pytorchs_order():
    def program(t):
        module, seen = importlib.import_module(f"{t.__name__}.optim.optimizer"), []
        optimizer = t.optim.RMSprop([t.ones(1)])
        optimizer.register_step_pre_hook(lambda _, args, kwargs: seen.append(len(args)))
        optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: 7}))
        optimizer.register_step_post_hook(lambda *_: seen.append("after"))
        with (
            module.register_optimizer_step_pre_hook(lambda *_: seen.append("first")),
            module.register_optimizer_step_post_hook(lambda *_: seen.append("last")),
        ):
            seen.append(optimizer.step())
        optimizer.register_state_dict_pre_hook(lambda _: seen.append("saving"))
        optimizer.register_state_dict_post_hook(lambda _, saved: saved | {"extra": 1})
        optimizer.register_load_state_dict_pre_hook(lambda _, saved: seen.append(saved["extra"]))
        optimizer.register_load_state_dict_pre_hook(lambda _, saved: saved | {"extra": 2}, prepend=True)
        optimizer.register_load_state_dict_post_hook(lambda _: seen.append("loaded"))
        optimizer.load_state_dict(optimizer.state_dict())
        optimizer.step()
        return seen

    same_in_both(program)


def test_hooks_run_once_around_a_step_that_calls_its_parents():
    class Child(rushlight.optim.SGD):
        def step(self):
            seen.append("step")
            super().step()

    seen, optimizer = [], Child([rushlight.ones(1)])
    optimizer.register_step_pre_hook(lambda *_: seen.append("before"))
    optimizer.step()
    assert seen == ["before", "step"]


def test_a_subclass_that_updates_through_data():
    def program(t):
        required = importlib.import_module(f"{t.__name__}.optim.optimizer").required

        class Signum(t.optim.Optimizer):
            def __init__(self, params, lr=required):
                super().__init__(params, {"lr": lr})

            def step(self, closure=None):
                for group in self.param_groups:
                    for p in group["params"]:
                        mean = self.state[p].setdefault("mean", t.zeros_like(p.data, memory_format=t.preserve_format))
                        mean.mul_(0.9).add_(p.grad.data, alpha=0.1)
                        p.data.addcdiv_(mean, mean.abs().add_(1e-3), value=-group["lr"])

        model = t.nn.Linear(3, 2)
        with pytest.raises(ValueError, match="required"):
            Signum(model.parameters())
        return train(t, model, Signum(model.parameters(), 0.1))

    same_in_both(program)


def test_a_wrapper_that_skips_the_constructor():
    def program(t):
        class Wrapper(t.optim.Optimizer):
            def __init__(self, inner):
                self.inner, self.param_groups, self.state, self.defaults = inner, inner.param_groups, {}, {}

            def zero_grad(self):
                self.inner.zero_grad()

            def step(self):
                self.inner.step()

        model = t.nn.Linear(3, 2)
        optimizer = Wrapper(t.optim.Adagrad(model.parameters()))
        return train(t, model, optimizer, t.optim.lr_scheduler.StepLR(optimizer, 2).step)

    same_in_both(program)


@pytest.mark.parametrize(
    ("name", "operands", "options"),
    [
        *((name, lambda a, b: [], {}) for name in ["sqrt", "sqrt_", "neg", "sign_", "zero_", "norm", "max", "exp"]),
        *((name, lambda a, b: [2.0], {}) for name in ["mul_", "div", "add_", "pow", "norm", "clamp_max_", "maximum"]),
        *((name, lambda a, b: [a], {}) for name in ["copy_", "maximum_", "minimum", "mul", "div_"]),
        ("mul_", lambda a, b: [[2, 3]], {}),
        ("mul_", lambda a, b: [a[0][0]], {}),
        ("sub_", lambda a, b: [a], {"alpha": 0.5}),
        ("lerp_", lambda a, b: [a, 0.3], {}),
        ("addcmul_", lambda a, b: [a, b], {"value": 0.5}),
        ("addcdiv_", lambda a, b: [a, b, [0.5, 2.0]], {}),
    ],
)
def test_foreach_functions(name, operands, options):
    def program(t):
        first, *others = ([t.rand(3) + 1.5, t.rand(2, 2) + 1.5] for _ in range(3))
        results = getattr(t, f"_foreach_{name}")(first, *operands(*others), **options)
        return first if name.endswith("_") else [first, results]

    same_in_both(program)


@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.6)},
        lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.6), "use_buffers": True},
    ],
)
def test_averaged_models(options):
    def program(t):
        swa, model = t.optim.swa_utils, t.nn.Sequential(t.nn.Linear(3, 2), t.nn.BatchNorm1d(2))
        averaged = swa.AveragedModel(model, **options(swa))
        train(t, model, t.optim.SGD(model.parameters(), 0.1), lambda: averaged.update_parameters(model))
        before = [[name, value.clone()] for name, value in averaged.state_dict().items()]
        swa.update_bn([(t.randn(4, 3), None), t.randn(4, 3)], averaged)
        return [before, averaged.eval()(t.ones(1, 3))]

    same_in_both(program)


def test_averaging_and_a_hooks_closure_are_followed_under_compile():
    def program(compile):
        model, factor = rushlight.nn.Linear(3, 2), 0.9
        optimizer, averaged = (
            rushlight.optim.RMSprop(model.parameters()),
            rushlight.optim.swa_utils.AveragedModel(model),
        )
        optimizer.register_step_post_hook(lambda *_: model.bias.data.mul_(factor))

        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
            averaged.update_parameters(model)

        step = compile(step, fullgraph=True)
        for index in range(7):
            factor = 0.9 if index < 6 else 0.1
            step(rushlight.randn(4, 3))
            yield list(averaged.parameters())

    assert twins(program).native_calls > 0
