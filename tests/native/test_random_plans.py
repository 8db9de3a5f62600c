"""Random programs large enough to be split among threads, native against the reference evaluator."""

import random

import numpy as np
import pytest
from capturing import checked_plan, normal

import rushlight

ROWS = (1, 7, 48, 64, 131, 384)
COLUMNS = (1, 3, 16, 33, 64)


def matching(pool, x, rng):
    return rng.choice([each for each in pool if each.shape == x.shape])


def overwrite(pool, x, rng):
    y, start = x.clone(), rng.randrange(x.shape[0])
    y[start :: rng.randint(1, 3), :: rng.randint(1, 2)] *= 0.5
    y[start] = matching(pool, x, rng)[0]
    return y


def indices(x, rng, count):
    return rushlight.tensor([rng.randrange(x.shape[0]) for _ in range(count)])


def loop(pool, x, rng):
    other, turns = matching(pool, x, rng), rng.randint(0, 3)

    def body(turn, y, z):
        return turn + 1, z, (y - y.mean(0) + other).tanh()

    return rushlight.while_loop(lambda turn, *_: turn < turns, body, (rushlight.tensor(0), x, other))[rng.randint(1, 2)]


def product(pool, x, rng):
    other = rng.choice([each for item in pool for each in (item, item.t()) if each.shape[0] == x.shape[1]])
    return (x @ other / x.shape[1]).tanh() if x.shape[0] * other.shape[1] < 50_000 else x


STEPS = [
    lambda pool, x, rng: x.tanh(),
    lambda pool, x, rng: x * matching(pool, x, rng),
    lambda pool, x, rng: x + matching(pool, x, rng)[:1],
    lambda pool, x, rng: x - x.mean(rng.choice([0, 1, (0, 1)]), keepdim=True),
    lambda pool, x, rng: x * x.softmax(rng.randint(0, 1)),
    lambda pool, x, rng: x.sin().mean(rng.randint(0, 1), keepdim=True),
    lambda pool, x, rng: x.t(),
    lambda pool, x, rng: x.flip(rng.randint(0, 1)),
    lambda pool, x, rng: x.reshape(x.shape[::-1]),
    lambda pool, x, rng: x[rng.randrange(x.shape[0]) :: rng.randint(1, 2)],
    lambda pool, x, rng: rushlight.cat([x, matching(pool, x, rng)], rng.randint(0, 1))[:400, :400],
    lambda pool, x, rng: x[indices(x, rng, rng.choice(ROWS[:4]))],
    lambda pool, x, rng: x.index_add(0, indices(x, rng, x.shape[0]), matching(pool, x, rng)),
    lambda pool, x, rng: x @ normal(x.shape[1], rng.choice(COLUMNS), dtype=np.float64) / 8,
    lambda pool, x, rng: rushlight.cond(x[0, 0] > 0.1, x.cos, matching(pool, x, rng).neg),
    *(overwrite, loop, product),
]


def check_program(seed):
    def program(*leaves):
        rng, pool = random.Random(seed), list(leaves)
        for _ in range(rng.randint(3, 14)):
            pool.append(rng.choice(STEPS)(pool, rng.choice(pool[-3:]), rng))
        outputs = [pool[-1], *rng.sample(pool, 2)]
        total = sum(output.sin().sum() for output in outputs)
        return [*outputs, *rushlight.autograd.grad(total, leaves, materialize_grads=True)]

    sizes = random.Random(seed)
    shape = sizes.choice(ROWS), sizes.choice(COLUMNS)
    checked_plan(program, *(normal(*shape, seed=each, dtype=np.float64).requires_grad_() for each in range(2)))


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed):
    check_program(seed)
