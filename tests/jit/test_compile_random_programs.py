"""Random programs with views, writes and odd sizes give the same compiled as eagerly."""

import itertools

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.compiled import twins

import rushlight as rl

SIZES = [1, 2, 3, 5, 7, 8, 9, 17, 33]


def like(tensor, other):
    """Something made of `other` that broadcasts to `tensor`."""
    return other if other.shape == tensor.shape else other.mean()


def writable(tensor):
    repeats = any(size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.clone() if repeats else tensor


def positions(tensor, number):
    return (rl.arange(number % 4 + 1) * (number + 1)) % len(tensor)


def assigned(tensor, key, value):
    tensor[key] = value
    return tensor


# Each takes two tensors with two dimensions and a number, and gives a tensor with two dimensions.
VIEWS = {
    "transpose": lambda a, b, n: a.t(),
    "rows": lambda a, b, n: a[n % len(a) :],
    "every other column": lambda a, b, n: a[:, n % a.shape[1] :: 2],
    "row": lambda a, b, n: a[n % len(a)][None],
    "expand": lambda a, b, n: a[:1].expand(3, -1),
    "reshape": lambda a, b, n: a.reshape(a.shape[::-1]),
    "diagonal": lambda a, b, n: a.diagonal()[:, None],
    "detach": lambda a, b, n: a.detach(),
}
COMPUTATIONS = {
    "add": lambda a, b, n: a + like(a, b),
    "multiply": lambda a, b, n: a.sin() * like(a, b),
    "tanh": lambda a, b, n: (a * (n / 8)).tanh(),
    "sum": lambda a, b, n: a.sum(n % 2, keepdim=True) / 4,
    "softmax": lambda a, b, n: a.softmax(n % 2),
    "product": lambda a, b, n: a.cos() @ a.t().sin() / a.shape[1],
    "join": lambda a, b, n: rl.cat([a, a.flip(0)], n % 2),
    "gather": lambda a, b, n: a[positions(a, n)],
    "contiguous": lambda a, b, n: a.contiguous(),
    "noise": lambda a, b, n: a + rl.rand(a.shape, dtype=a.dtype),
}
WRITES = {
    "add in place": lambda a, b, n: writable(a).add_(like(a, b) * 1),
    "scale in place": lambda a, b, n: writable(a).mul_(0.5),
    "copy flipped": lambda a, b, n: writable(a).copy_(a.flip(n % 2) + 1),
    "fill a row": lambda a, b, n: assigned(writable(a), n % len(a), n / 4),
    "assign columns": lambda a, b, n: assigned(writable(a), np.s_[:, ::2], b.mean()),
    "scatter": lambda a, b, n: writable(a).index_add_(0, positions(a, n), a[positions(a, n + 4)].sin()),
}
OPS = VIEWS | COMPUTATIONS | WRITES

numbers = st.integers(0, 11)
# Counting operands back from the latest tensor makes long chains likely.
steps = st.lists(st.tuples(st.sampled_from(list(OPS)), st.integers(1, 4), numbers, numbers), min_size=3, max_size=12)
shapes = st.tuples(st.sampled_from(SIZES), st.sampled_from(SIZES))
seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck])


def interpret(steps, *tensors):
    tensors = list(tensors)
    for name, first, second, number in steps:
        tensors.append(OPS[name](tensors[-first % len(tensors)], tensors[second % len(tensors)], number))
    return tensors[-3:]


def arrangement(tensors):
    pairs = itertools.combinations(tensors, 2)
    return [each.stride() for each in tensors], [(a is b, a._storage is b._storage) for a, b in pairs]


def random(*shape):
    return rl.randn(shape, dtype=rl.float64)


@seeded
@given(steps, shapes, st.sampled_from(["apart", "same", "overlapping", "transposed"]))
def test_values_and_aliasing(steps, shape, relation):
    def program(compile):
        rows, columns = shape
        state = random(rows, columns)
        function = compile(lambda x, y: interpret(steps, state, x, y), fullgraph=True)
        for start in range(4):
            base = random(rows + 5, columns)
            x = base[start : start + rows]
            others = {"same": x, "overlapping": base[start + 1 :][:rows], "transposed": random(columns, rows).t()}
            y = others.get(relation, random(rows, columns))
            results = function(x, y)
            yield results, base, y, state, arrangement([*results, x, y, state])

    assert twins(program).native_calls == 2


@seeded
@given(steps, shapes, st.booleans())
def test_gradients(steps, shape, is_inside):
    def gradients(results, *leaves):
        loss = sum(each.sin().sum() for each in results)
        try:
            return rl.autograd.grad(loss, leaves, allow_unused=True)
        except rl.errors.AutogradError:  # a saved tensor was written to, or every result was detached
            return None

    def program(compile):
        weight = random(*shape).requires_grad_()

        def forward(x):
            results = interpret(steps, weight * 1, x * weight, x.clone())
            return (gradients(results, x, weight), results[-1].detach()) if is_inside else results

        function = compile(forward, fullgraph=True)
        for _ in range(5):
            results = function(x := random(*shape).requires_grad_())
            yield results if is_inside else (results, gradients(results, x, weight))

    assert twins(program).native_calls == 3
