"""Time a compiled `while_loop` of 100,000 turns on a small state, beside JAX's.

    python benchmarks/while_loop.py [--rounds 30]

The engines take turns in one process, and each keeps its best round.
"""

import argparse
import time

import jax
import numpy as np

import rushlight

TURNS = 100_000
MATRIX = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 8)))[0].astype(np.float32)

# Each has the shapes of its state, and maps (array library, matrix, *state) to the next state.
BODIES = {
    "scalar recurrence": ([()], lambda xp, matrix, x: (x * 0.999 + 0.01,)),
    "oscillator of 2 x 4": ([(4,), (4,)], lambda xp, matrix, x, v: (x + 0.01 * v, v - 0.01 * (x + 0.01 * v))),
    "pendulums of 2 x 16": (
        [(16,), (16,)],
        lambda xp, matrix, x, v: (x + 0.01 * v, 0.999 * v - 0.01 * xp.sin(x) + 0.001),
    ),
    "tanh cell of 8": ([(8,)], lambda xp, matrix, x: (xp.tanh(x @ matrix + 0.1),)),
}


def in_rushlight(body, state):
    @rushlight.compile(fullgraph=True)
    def run(turns, matrix, *state):
        def turn(i, *state):
            return i + 1, *body(rushlight, matrix, *state)

        return rushlight.while_loop(lambda i, *_: i < turns, turn, (turns * 0, *state))[1]

    arguments = [rushlight.tensor(each) for each in (np.int32(3), MATRIX, *state)]
    for _ in range(4):
        run(*arguments)
    arguments[0].fill_(TURNS)
    return lambda: run(*arguments).numpy()


def in_jax(body, state):
    @jax.jit
    def run(turns, matrix, *state):
        def turn(carry):
            return carry[0] + 1, *body(jax.numpy, matrix, *carry[1:])

        return jax.lax.while_loop(lambda carry: carry[0] < turns, turn, (turns * 0, *state))[1]

    arguments = [jax.numpy.asarray(each) for each in (np.int32(TURNS), MATRIX, *state)]
    return lambda: np.asarray(run(*arguments))


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    print(f"{'body':22}{'JAX ns/turn':>13}{'Rushlight':>11}{'x JAX':>8}")
    for name, (shapes, body) in BODIES.items():
        state = [np.full(shape, 0.5, np.float32) for shape in shapes]
        runs = in_jax(body, state), in_rushlight(body, state)
        np.testing.assert_allclose(runs[1](), runs[0](), rtol=1e-2, atol=1e-3)
        theirs, ours = np.min([[seconds(run) for run in runs] for _ in range(rounds)], axis=0) / TURNS * 1e9
        print(f"{name:22}{theirs:13.1f}{ours:11.1f}{theirs / ours:8.2f}")


if __name__ == "__main__":
    main()
