"""An iteration of a loop's gradient costs the rows that it touches, however large the tensors that they are in."""

import functools
import random
import tracemalloc

import pytest
from support.plans import most_points_in_loops, planning
from support.tracing import assert_arrays_close, capture, normal

import rushlight
from rushlight import cond, while_loop
from rushlight._backends.cpu.plan import Plan
from rushlight._ir import control
from rushlight._ir.interpreter import interpret
from rushlight.errors import AutogradError

ROWS, WIDTH = 512, 8
FEW = ROWS * WIDTH // 16


def counted(count, body, *state):
    start = rushlight.zeros((), dtype=rushlight.int64)
    return while_loop(lambda i, *_: i < count, lambda i, *state: (i + 1, *body(i, *state)), (start, *state))[1:]


def put(table, key, row):
    table = table.clone()
    table[key] = row
    return table


def reads(table, h, count):
    return counted(count, lambda i, h: [(h * table[i] + table[i + 2] * table[0]).tanh()], h)[0]


def reads_columns(table, h, count):
    wide = table.view(WIDTH, ROWS)
    return counted(count, lambda i, h: [(h * wide[:, i] + table.view(2, -1, WIDTH)[1, i]).tanh()], h)[0]


def writes(table, h, count):
    return counted(count, lambda i, table, h: [put(table, i, h), (h * h).sin()], table, h)[0]


def reads_what_it_wrote(table, h, count):
    def body(i, table, h):
        table = put(table, i + 1, (table[i] * h).tanh())
        return table, h + table[i + 1] * table[i // 2]

    return counted(count, body, table, h)[1]


def adds_and_slices(table, h, count):
    def body(i, table):
        table = table.index_add(0, rushlight.stack([i, i, i + 1]), (table[1:4] * h).sin())
        table[0] = table[0].clone() * table[i].clone()
        return [table]

    return counted(count, body, table)[0]


def reads_in_a_branch(table, h, count):
    return counted(count, lambda i, h: [cond(i % 3 == 1, lambda: (h * table[i]).tanh(), lambda: h * 0.5)], h)[0]


def writes_in_a_branch(table, h, count):
    def body(i, table, h):
        table = cond(i % 2 == 0, lambda: put(table, i + 1, (table[i] * h).tanh()), lambda: table)
        return table, h * table[i]

    return counted(count, body, table, h)[1]


def reads_in_an_inner_loop(table, h, count):
    return counted(count, lambda i, h: counted(i, lambda j, h: [(h * table[i + j] + 1).tanh()], h), h)[0]


def fills_a_grid(table, h, count):
    def cell(i, j, grid):
        return [put(grid, (i + 1, j + 1), (grid[i, j + 1] * grid[i + 1, j] + h).tanh())]

    return counted(
        count, lambda i, grid: counted(count, lambda j, grid: cell(i, j, grid), grid), table.view(32, -1, WIDTH)
    )[0]


def scans(table, h, count):
    return rushlight.scan(lambda h, x: ((h * x).tanh() + 1, h * h), h, table)[1]


LOOPS = [
    *(reads, reads_columns, writes, reads_what_it_wrote, adds_and_slices),
    *(reads_in_a_branch, writes_in_a_branch, reads_in_an_inner_loop, fills_a_grid, scans),
]


def native_and_eager(function, counts):
    """Gives what was planned, once that has agreed with eager mode at each count."""
    table, h = (normal(*shape, dtype="float64").requires_grad_() for shape in [(ROWS, WIDTH), (WIDTH,)])
    graph, inputs = capture(function, table, h, rushlight.tensor(0))
    with planning() as plans:
        plan = Plan(graph)
    for count in counts:
        inputs[2][...] = count
        assert_arrays_close(
            plan(inputs), [each.detach().numpy() for each in function(table, h, rushlight.tensor(count))]
        )
    return plan, plans[0]


def gradients(result, *sources, **options):
    return rushlight.autograd.grad(result.sin().sum(), sources, materialize_grads=True, **options)


@pytest.mark.parametrize("loop", LOOPS)
def test_an_iteration_touches_only_its_rows(loop):
    _, planned = native_and_eager(lambda table, h, count: gradients(loop(table, h, count), table, h), [0, 1, 7])
    assert most_points_in_loops(planned) <= FEW or loop is writes_in_a_branch  # which reads old rows after the write


def test_the_interpreter_keeps_only_the_rows_that_change():
    def function(table, h, count):
        return gradients(reads_what_it_wrote(table, h, count), table, h)

    tensors = *(normal(*shape).requires_grad_() for shape in [(ROWS, WIDTH), (WIDTH,)]), rushlight.tensor(100)
    graph, inputs = capture(function, *tensors)
    tracemalloc.start()
    try:
        found, peak = interpret(graph, inputs), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50 * inputs[0].nbytes
    assert_arrays_close(found, [each.numpy() for each in function(*tensors)])


def of_order(order, loop):
    def derivative(table, h, count):
        result = loop(table, h, count)
        for _ in range(order - 1):
            result = sum(each.sum() for each in gradients(result, table, h, create_graph=True)) / 8 + h.sum()
        return gradients(result, table, h)

    return derivative


def depth(graph):
    """Of loops within loops."""
    nodes = [node for node in graph.nodes if node.subgraphs]
    return max([(node.op is not control.cond) + max(map(depth, node.subgraphs)) for node in nodes], default=0)


@pytest.mark.parametrize(("order", "loop"), [*((2, each) for each in LOOPS), (3, reads)])
def test_a_higher_derivative_runs_no_loop_within_another(order, loop):
    plan, planned = native_and_eager(of_order(order, loop), [0, 1, 5])
    assert depth(plan.planned_graph) == 1 + (loop in (reads_in_an_inner_loop, fills_a_grid))
    assert most_points_in_loops(planned) <= FEW or loop not in (reads, reads_columns, writes, scans)


def by_function(rule):
    class Custom(rushlight.autograd.Function):
        forward = staticmethod(lambda ctx, x: (ctx.save_for_backward(x), x.clone())[1])
        backward = staticmethod(lambda ctx, grad: rule(grad, *ctx.saved_tensors))

    return Custom.apply


def by_hook(rule):
    def hooked(x):
        result = x.clone()
        result.register_hook(lambda grad: rule(grad, x))
        return result

    return hooked


REGIONS = [
    lambda step, table, h, count: counted(count, lambda i, h: [step(h * table[i]).sin()], h)[0],
    lambda step, table, h, count: rushlight.scan(lambda h, x: (step(h * x).sin(), None), h, table[:3])[0],
    lambda step, table, h, count: cond(count > 0, lambda: step(h * table[0]).sin(), lambda: h),
]


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("attached", [by_function, by_hook])
@pytest.mark.parametrize(
    "rule",
    [lambda g, x: g.clamp(-0.1, 0.1), lambda g, x: g.sign(), lambda g, x: g + x, lambda g, x: g * g, lambda g, x: x],
)
def test_a_rule_that_is_not_linear_refuses_a_higher_derivative(rule, attached, region):
    with pytest.raises(AutogradError, match="may not be linear"):
        native_and_eager(of_order(2, functools.partial(region, attached(rule))), [3])


@pytest.mark.parametrize("region", REGIONS)
def test_a_rule_that_is_not_linear_has_a_first_derivative(region):
    native_and_eager(of_order(1, functools.partial(region, by_function(lambda g, x: g.clamp(-0.1, 0.1)))), [3])


@pytest.mark.parametrize(("region", "attached"), list(zip(REGIONS, [by_function, by_hook, by_function], strict=True)))
def test_a_linear_rule_has_a_higher_derivative(region, attached):
    def rule(g, x):
        masked = g.clone()
        masked[x < 0] = 0
        mixed = (g[None] @ x.outer(x))[0] / 8 - g.mean() + g.flip(0) * x.cos()
        return masked + mixed + rushlight.cat([g[1:], g.new_zeros(1)]) + rushlight.where(x > 0, -g, 0.0)

    native_and_eager(of_order(2, functools.partial(region, attached(rule))), [3])


def random_step(rng, captured, levels):
    """A function from `i, table, h` to a new table and h."""
    shift, kind, fixed = rng.randrange(3), rng.randrange(11 if levels else 9), rng.randrange(4)
    inner = [random_steps(rng, captured, levels - 1) for _ in range(2 if kind > 8 else 0)]
    return [
        lambda i, table, h: (table, (h * table[i + shift]).sin() + 0.5),
        lambda i, table, h: (table, (h + captured[i + shift] * captured[fixed]).sin()),
        lambda i, table, h: (table, h * table.view(WIDTH, ROWS)[:, i + shift].cos()),
        lambda i, table, h: (table, h * table[fixed : fixed + 2].sum(0).cos()),
        lambda i, table, h: (put(table, i + shift, h), h),
        lambda i, table, h: (put(table, fixed, h * h), h),
        lambda i, table, h: (put(table, (slice(WIDTH), i % WIDTH), h), h),
        lambda i, table, h: (table.index_add(0, rushlight.stack([i, i + shift]), h.expand(2, -1)), h),
        lambda i, table, h: (put(table, i, h), (table[i + shift] + h).sin()),
        lambda i, *state: cond(i % 3 == shift, lambda: inner[0](i, *state), lambda: inner[1](i, *state)),
        lambda i, *state: counted(i % 3, lambda j, *state: inner[0](i + j, *state), *state),
    ][kind]


def random_steps(rng, *options):
    steps = [random_step(rng, *options) for _ in range(rng.randint(1, 3))]
    return lambda i, *state: functools.reduce(lambda state, step: step(i, *state), steps, state)


@pytest.mark.parametrize("seed", range(6))
def test_random_loops_agree_with_eager_mode(seed):
    def loop(table, h, count):
        rng = random.Random(seed)
        table, h = counted(count, random_steps(rng, table * 2 if seed % 2 else table, 2), table, h)
        return rng.choice([h, table, h * table])

    native_and_eager(of_order(1 + (seed % 3 == 0), loop), [0, 1, 5])
