import math

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.errors import BoundsError, DomainError
from rushlight.graph import Graph


def array_ops(lib, x):
    made = [lib.full((2,), 3.0), lib.zeros(2), lib.ones(2), lib.eye(2), lib.arange(1, 7, 2)]
    pieces = [x[1], x[:, ::2], x[:2, :3], *x.unbind(0), *x.split(3, 1), x[None].squeeze(0), x.unsqueeze(1)]
    joined = [lib.cat([x, x]), lib.stack([x, x], 1), lib.nn.functional.pad(x, (1, 2)), x.tile(2, 1)]
    return [
        *made,
        *pieces,
        *joined,
        x.reshape(2, 6),
        x.T,
        x.index_select(1, lib.tensor([3, 0, 3])),
        lib.where(x > 1, x, -x),
    ]


def maths_ops(lib, x):
    arithmetic = [
        x + x[0],
        x - 1,
        x * x,
        x / x.T[0, :, None],
        x % 0.4,
        (x // 0.3).detach(),
        x.minimum(x[0]),
        x.maximum(x[1]),
    ]
    names = "round floor ceil sqrt rsqrt exp log log1p sin cos tan atan tanh sigmoid"
    reductions = [x.sum(0), x.prod(1), x.mean(), x.cumprod(1), x.argmax(1), x.argmin(0), *x.topk(2), x @ x.T]
    return [*arithmetic, *(getattr(lib, name)(x) for name in names.split()), *reductions]


def nn_ops(lib, x):
    functional = lib.nn.functional
    losses = [functional.cross_entropy(x, (-x).softmax(1)), functional.cross_entropy(x, lib.tensor([0, 3, 1]))]
    return [x.softmax(1), x.log_softmax(0), functional.relu6(x * 8 - 5), *losses]


@pytest.mark.parametrize("family", [array_ops, maths_ops, nn_ops])
def test_a_family_matches_pytorch_with_gradients(g, evaluator, family):
    data = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))
    x, leaf = g.argument("x", [3, 4], "float64"), torch.tensor(data, requires_grad=True)
    with g:
        nodes = family(rushlight, x)
    expected = family(torch, leaf)
    total, expected_total = (
        sum(each.sin().sum() for each in results if each.requires_grad) for results in (nodes, expected)
    )
    got, _ = g.compile([*nodes, *g.gradients(total, [x])], evaluator=evaluator)(data)
    assert_same(got, [*expected, *torch.autograd.grad(expected_total, leaf)])


def test_add_n_and_squared_difference(g, evaluate):
    x = g.argument("x", [], "float32")
    y = g.add_n([x, x, g.squared_difference(x, 1)])
    assert evaluate([y, *g.gradients(y, [x])], 4) == [17, 8]


def test_invert_permutation(g, evaluator):
    run = g.compile(g.invert_permutation(g.argument("x", [5], "int32")), evaluator=evaluator)
    assert_same(run([3, 4, 0, 2, 1])[0], [torch.tensor([2, 4, 3, 0, 1], dtype=torch.int32)])
    with pytest.raises(DomainError, match="3 occurs more than once"):
        run([3, 3, 0, 2, 1])
    with pytest.raises(BoundsError, match="index 5"):
        run([3, 5, 0, 2, 1])


def test_random_nodes_draw_afresh_from_the_seeded_generator(g, evaluator):
    nodes = [g.random_uniform([2, 3], -1, 4), g.random_normal([20], dtype="float64"), g.glorot_uniform([4, 2, 3])]
    with g:
        nodes.append(rushlight.randint(9, (4,)))
    run = g.compile(nodes, evaluator=evaluator)
    rushlight.manual_seed(3), torch.manual_seed(3)
    for _ in range(2):
        expected = [torch.empty(2, 3).uniform_(-1, 4), torch.randn(20, dtype=torch.float64)]
        assert_same(run()[0], [*expected, torch.nn.init.xavier_uniform_(torch.empty(4, 2, 3)), torch.randint(9, (4,))])


def test_a_truncated_normal_has_the_right_distribution(g, evaluate):
    count, generator = 20_000, rushlight.Generator().manual_seed(0)
    (drawn,) = evaluate(g.truncated_normal([count], mean=1, std=3, generator=generator))
    standard = np.sort(drawn - 1) / 3
    assert -2 <= standard[0] < -1.99 and 1.99 < standard[-1] <= 2
    below = np.array([math.erf(each / math.sqrt(2)) for each in standard]) / math.erf(math.sqrt(2)) / 2 + 0.5
    assert np.abs(below - np.arange(count) / count).max() < 1.63 / math.sqrt(count)  # Kolmogorov's bound at 1%


def test_checks_pass_values_and_gradients_through(g, evaluate):
    x = g.argument("x", [2], "float32")
    y = g.check_numerics(g.assert_equal(x, [1, 2]) * 3)
    assert [each.tolist() for each in evaluate([y, *g.gradients(y, [x])], [1, 2])] == [[3, 6], [3, 3]]


def test_a_failed_check_says_what_and_where(g, evaluator):
    x, y = g.argument("x", [2], "float32"), g.argument("y", [], "int64")
    g.check_numerics(x.log(), "the {} logits")
    g.assert_equal(x, y, message="sizes")
    run = g.compile([y + 1], evaluator=evaluator)
    assert run([2, 2], 2) == ([3], [])
    with pytest.raises(
        DomainError, match=r"check_numerics: the \{\} logits: found NaN at index \[1\](.|\n)*g.check_numerics"
    ):
        run([2, -2], 2)
    with pytest.raises(DomainError, match="found Inf"):
        run([0, 0], 0)
    with pytest.raises(
        DomainError, match=r"assert_equal: sizes: .* at index \[1\]: 3.0 != 2.0\n  at test_op_families.py"
    ):
        run([2, 3], 2)


def test_prints_fire_once_a_run_and_in_order_even_if_a_check_fails(g, evaluator, capsys):
    x = g.argument("x", [], "int64")
    g.print(x, "first"), g.print(x, "first"), g.print(x, [x + 1], message="then")
    run = g.compile(g.assert_equal(x, 1), evaluator=evaluator)
    assert not capsys.readouterr().out
    run(1)
    assert capsys.readouterr().out == "tensor(1) first\ntensor(1) first\nthen tensor(1) tensor(2)\n"
    with pytest.raises(DomainError):
        run(2)
    assert capsys.readouterr().out == "tensor(2) first\ntensor(2) first\nthen tensor(2) tensor(3)\n"


def test_a_print_in_a_loop_fires_once_a_turn_even_with_a_gradient(g, evaluate, capsys):
    x = g.argument("x", [], "float32")
    y = rushlight.while_loop(lambda a: a < 20, lambda a: g.print(a) * a, x)
    assert evaluate([y, *g.gradients(y, [x])], 3) == [81, 108]
    assert capsys.readouterr().out == "tensor(3.)\ntensor(9.)\n"


def test_a_compiled_function_may_run_a_graph():
    g = Graph("counter")
    run = g.compile(g.assign_add(g.variable("count", 0), 1), evaluator="reference")
    step = rushlight.compile(lambda x: x + run()[0][0])
    assert [step(rushlight.zeros(())).item() for _ in range(6)] == [1, 2, 3, 4, 5, 6]


def test_seeding_within_a_with_block_takes_effect_at_once(g, evaluate):
    with g:
        rushlight.manual_seed(2), torch.manual_seed(2)
        drawn = rushlight.rand(3)
    assert evaluate(drawn)[0].tolist() == torch.rand(3).tolist()


def test_a_division_by_zero_names_its_line(g, evaluate):
    quotient = g.binary("%", 1, g.argument("x", [], "int32"))
    with pytest.raises(RuntimeError, match=r"(?i)zero(.|\n)*quotient = "):
        evaluate(quotient + 1, 0)
