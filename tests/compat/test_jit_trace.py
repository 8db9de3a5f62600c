"""`jit.trace`."""

import copy

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import jit, nn

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore::torch.jit.TracerWarning")


def both(program):
    def seeded(library):
        library.manual_seed(0)
        return program(library)

    assert_same(seeded(rushlight), seeded(torch))


@pytest.mark.parametrize("check_trace", [False, True])
def test_a_random_function_follows_pytorchs_stream(check_trace):
    def program(torch):
        traced = torch.jit.trace(lambda x: x + torch.rand(2), torch.ones(2), check_trace=check_trace)
        return [traced(torch.ones(2)) for _ in range(4)]

    both(program)


def test_a_module_shares_its_parameters_and_trains():
    def program(torch):
        model, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh()), torch.randn(5, 3)
        traced = torch.jit.trace(model, x)
        assert isinstance(traced, torch.jit.ScriptModule) and list(traced.state_dict()) == ["0.weight", "0.bias"]
        optimizer = torch.optim.SGD(traced.parameters(), lr=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            traced(x).square().sum().backward()
            optimizer.step()
        return [model(x), traced(x[:2])]

    both(program)


def test_a_module_keeps_the_mode_that_it_was_traced_in():
    def program(torch):
        model, x = torch.nn.Sequential(torch.nn.Dropout()).eval(), torch.ones(8)
        traced = torch.jit.trace(model, x)
        model.train()
        results = [traced(x), traced.train()(x)]
        traced.eval()
        return [*results, model(x)]

    both(program)


def test_methods_keywords_and_freezing():
    def program(torch):
        class Model(torch.nn.Linear):
            def twice(self, x):
                return self(x) * 2

        model, x = Model(2, 2).eval(), torch.randn(2)
        traced = torch.jit.trace_module(model, {"forward": x, "twice": (x,)})
        by_keyword = torch.jit.trace(model, example_kwarg_inputs={"input": x})
        frozen = torch.jit.freeze(torch.jit.trace(model.forward, x))
        return [traced(x), traced.twice(x), by_keyword(input=x), frozen(x)]

    both(program)


def test_it_runs_natively_and_follows_a_branch_on_a_size():
    traced = jit.trace(lambda x: x.exp() if len(x) == 2 else -x, rushlight.ones(2))
    assert traced.stats.native_calls
    assert traced(rushlight.ones(3)).tolist() == [-1, -1, -1]


def test_a_copy_has_its_own_parameters():
    traced = jit.trace(nn.Linear(1, 1, bias=False), rushlight.ones(1))
    copied = copy.deepcopy(traced)
    copied.load_state_dict({"weight": rushlight.tensor([[7.0]])})
    assert copied(rushlight.ones(1)) == 7 != traced(rushlight.ones(1))


def test_what_cannot_be_done_raises(tmp_path):
    traced, path = jit.trace(nn.Tanh(), rushlight.ones(1)), tmp_path / "model.pt"
    with pytest.raises(NotImplementedError, match="cannot write TorchScript"):
        traced.save(path)
    with pytest.raises(NotImplementedError, match=r"lacks torch\.jit\.save"):
        jit.save(traced, path)
    with pytest.raises(NotImplementedError, match=r"lacks torch\.jit\.load"):
        jit.load(path)
    with pytest.raises(TypeError, match="needs example_inputs"):
        jit.trace(nn.Tanh())
    with pytest.raises(RuntimeError, match="eval mode"):
        jit.freeze(traced)
    assert not path.exists()


def test_a_function_that_cannot_be_replayed_warns_and_then_runs_as_it_is():
    with pytest.warns(rushlight.errors.CompileWarning, match="reads a tensor's values"):
        traced = jit.trace(lambda x: x if x > 0 else -x, rushlight.ones(()))
    assert [traced(rushlight.tensor(float(each))).item() for each in range(-9, 9)] == list(map(abs, range(-9, 9)))
    assert traced.stats.calls < 10
