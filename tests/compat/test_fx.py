"""Symbolic tracing."""

import copy
import math
import pickle

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import fx, nn

fx.wrap("len")


@fx.wrap
def signed(x):
    return x if x.sum() > 0 else -x


def network(torch):
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
            self.gain = torch.nn.Parameter(torch.rand(2))
            self.register_buffer("shift", torch.rand(2))

        def forward(self, input, extra=None, *, power=2):
            rows, columns = input.shape
            x = torch.nn.functional.relu(self.body(input) + self.gain * 2 + self.shift)
            x += 1
            joined = torch.cat([x, 1 - x], dim=0).sum(0)[..., :rows] / math.sqrt(columns)
            return {"joined": joined**power, "others": (x.to(torch.float64).clamp(max=math.inf), torch.ones(2) * x)}

    torch.manual_seed(0)
    return Network()


def test_the_graph_and_its_results_are_pytorchs():
    def traced(torch):
        module = torch.fx.symbolic_trace(network(torch))
        result = module(torch.randn(3, 2), power=3)
        result["joined"].sum().backward()
        nodes = [(node.op, node.name, str(node.args), list(map(str, node.users))) for node in module.graph.nodes]
        return nodes, [result["joined"], *result["others"], module.gain.grad]

    (nodes, results), (expected_nodes, expected) = traced(rushlight), traced(torch)
    assert nodes == expected_nodes
    assert_same(results, expected)


def test_it_shares_state_and_replays():
    original, x = network(rushlight), rushlight.randn(3, 2)
    module = fx.symbolic_trace(original)
    assert module.state_dict().keys() == original.state_dict().keys()
    compiled = rushlight.compile(module, fullgraph=True)
    with rushlight.no_grad():
        for _ in range(5):
            original.gain += 1
            rushlight.testing.assert_close(compiled(x), original(x))
    assert compiled.stats.native_calls


@pytest.mark.parametrize("again", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each)), fx.symbolic_trace])
def test_it_can_be_copied_pickled_and_traced_again(again):
    module, x = fx.symbolic_trace(network(rushlight)), rushlight.randn(3, 2)
    rushlight.testing.assert_close(again(module)(x), module(x))


def test_an_edit_takes_effect_when_recompiled():
    module = fx.symbolic_trace(lambda x: x.exp() + 1)
    _, exp, add, _ = module.graph.nodes
    with pytest.raises(RuntimeError, match="used by"):
        module.graph.erase_node(exp)
    with module.graph.inserting_after(exp):
        negated = module.graph.call_function(rushlight.neg, exp.args)
    assert exp.replace_all_uses_with(negated) == [add] and (negated.prev, negated.next) == (exp, add)
    module.graph.erase_node(exp)
    module.graph.lint()
    module.recompile()
    assert module(rushlight.tensor(3.0)) == -2
    negated.args = (add,)
    with pytest.raises(RuntimeError, match="must come before"):
        module.graph.lint()


def test_wrapped_functions_are_one_node_and_are_restored():
    before = signed, math.sqrt, nn.Module.__call__, nn.Module.__getattr__
    module = fx.symbolic_trace(lambda x: signed(x) * len(x))
    assert module(rushlight.tensor([-1.0, -2.0])).tolist() == [2, 4]
    assert before == (signed, math.sqrt, nn.Module.__call__, nn.Module.__getattr__) and "len" not in globals()


@pytest.mark.parametrize("function", [lambda x: x if x > 0 else -x, lambda x: list(x), lambda x: [*x.shape]])
def test_what_needs_a_value_raises(function):
    with pytest.raises(fx.proxy.TraceError, match="has no value"):
        fx.symbolic_trace(function)
    assert nn.Identity()(1) == 1


def test_a_concrete_argument_is_checked():
    module = fx.symbolic_trace(lambda x, double: x * 2 if double else x, {"double": True})
    assert module(3, True) == 6
    with pytest.raises(ValueError, match="traced for double=True"):
        module(3, False)
