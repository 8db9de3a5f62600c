"""Microseconds of Python in a compiled call on a model of 100 tiny parameters, and the whole call beside JAX's.

    python benchmarks/call_overhead.py

The Python is the whole call less a bare run of its plan.
"""

import functools

import jax
import optax
from bare_run import bare_run
from harness import Table, best_seconds, parser_for

import rushlight

LAYERS, WIDTH = 50, 2


def rushlight_functions(model):
    optimizer = rushlight.optim.Adam(model.parameters())

    @rushlight.no_grad()
    def infer(x):
        return model(x)

    def train(x):
        optimizer.zero_grad()
        loss = model(x).sum()
        loss.backward()
        optimizer.step()
        return loss

    return [rushlight.compile(each, fullgraph=True) for each in (infer, train)]


def jax_calls(model, x):
    weights = [[jax.numpy.array(each.detach().numpy()) for each in layer.parameters()] for layer in model]
    x, optimizer = jax.numpy.array(x.numpy()), optax.adam(1e-3)
    state = optimizer.init(weights)

    @jax.jit
    def forward(weights, x):
        for weight, bias in weights:
            x = x @ weight.T + bias
        return x

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(weights, state, x):
        loss, gradients = jax.value_and_grad(lambda weights: forward(weights, x).sum())(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state, loss

    def train():
        nonlocal weights, state
        weights, state, loss = step(weights, state, x)
        loss.block_until_ready()

    return [lambda: forward(weights, x).block_until_ready(), train]


def main():
    parser_for(__doc__).parse_args()
    model = rushlight.nn.Sequential(*[rushlight.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)])
    x = rushlight.randn(1, WIDTH)
    columns = [("Python", ".1f"), ("native", ".1f"), ("whole", ".1f"), ("JAX whole", ".1f"), ("JAX / whole", ".2f")]
    table = Table("call", columns)
    calls = zip(("inference", "training"), rushlight_functions(model), jax_calls(model, x), strict=True)
    for name, compiled, theirs in calls:
        runners = [functools.partial(compiled, x), bare_run(compiled, x), theirs]
        theirs()
        whole, native, peer = (each * 1e6 for each in best_seconds(runners, seconds=2))
        table.row(name, whole - native, native, whole, peer, peer / whole)


if __name__ == "__main__":
    main()
