"""Matrix products through `rushlight.compile`, against the better of NumPy and PyTorch.

    python benchmarks/matmul.py [--float64] [--threads 2] [group ...]

The default group is a sweep of shapes from 8 to 2,048; the others are the three products of some linear layers. Times
include the Python of a call and making the result, which is most of it for the smallest shapes; "bare" is the plan
alone. A ratio above one means that Rushlight is faster.

With several threads, each library's idle ones may spin while the next is timed.
"""

import functools
import operator
import statistics

import numpy as np
import torch
from bare_run import bare_run
from harness import Table, best_seconds, parser_for

import rushlight

SQUARES = 8, 13, 16, 31, 32, 61, 64, 127, 128, 251, 256, 509, 512, 1021, 1024, 2039, 2048
OBLONGS = (8, 2048, 2048), (2048, 8, 2048), (2048, 2048, 8), (97, 1021, 251), (1021, 61, 509), (2039, 251, 31)
# As (rows, inputs, outputs).
LAYERS = {
    "gpt": [(768, 128, 384), (768, 128, 128), (768, 128, 512), (768, 512, 128), (768, 128, 65)],
    "mlp": [(64, 784, 256), (64, 256, 256), (64, 256, 10)],
    "ppo": [(128, 8, 64), (128, 64, 64), (128, 64, 4), (128, 64, 1)],
    "pinn": [(1024, 2, 32), (1024, 32, 32), (1024, 32, 1)],
    "few": [(1, 1024, 1024), (4, 1024, 1024), (10, 512, 2048), (32, 128, 512)],
    "odd": [(97, 101, 103), (509, 251, 127), (200_000, 27, 32)],
}
SECONDS_PER_CASE = 0.4


def cases(group, dtype):
    normal = functools.partial(torch.randn, dtype=dtype, generator=torch.Generator().manual_seed(0))
    if group == "sweep":
        for m, k, n in (*((size,) * 3 for size in SQUARES), *OBLONGS):
            yield f"{m} x {k} x {n}", normal(m, k), normal(k, n)
        return
    for rows, inputs, outputs in LAYERS[group]:
        x, weight, gradient = normal(rows, inputs), normal(outputs, inputs), normal(rows, outputs)
        name = f"{rows} x {inputs} -> {outputs}"
        yield f"{name}: x @ W.T", x, weight.T
        yield f"{name}: g @ W", gradient, weight
        yield f"{name}: g.T @ x", gradient.T, x


def measure(a, b):
    """The seconds that Rushlight, its bare plan, NumPy and PyTorch take on the same memory."""
    arrays = a.numpy(), b.numpy()
    compiled = rushlight.compile(lambda a, b: a @ b, fullgraph=True)
    tensors = list(map(rushlight.from_numpy, arrays))
    ours, bare = functools.partial(compiled, *tensors), bare_run(compiled, *tensors)
    np.testing.assert_allclose(ours().numpy(), (a @ b).numpy(), atol=1e-5 * a.shape[1])
    peers = functools.partial(operator.matmul, *arrays), functools.partial(operator.matmul, a, b)
    return best_seconds([ours, bare, *peers], SECONDS_PER_CASE)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("groups", nargs="*", default=["sweep"], help=f"any of sweep, {', '.join(LAYERS)}")
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    rushlight.set_num_threads(arguments.threads)  # and NumPy's
    columns = [("us", ".1f"), ("GFLOP/s", ".1f"), ("NumPy us", ".1f"), ("PyTorch us", ".1f"), ("ratio", ".2f")]
    columns += [("bare us", ".1f"), ("bare ratio", ".2f")]
    table, ratios = Table("product", columns, label_width=32), []
    for group in arguments.groups:
        for name, a, b in cases(group, torch.float64 if arguments.float64 else torch.float32):
            ours, bare, numpy, pytorch = (seconds * 1e6 for seconds in measure(a, b))
            ratios.append(min(numpy, pytorch) / ours)
            speed = 2 * a.numel() * b.shape[1] / ours / 1e3
            table.row(name, ours, speed, numpy, pytorch, ratios[-1], bare, min(numpy, pytorch) / bare)
    mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    print(f"ratio: geometric mean {mean:.2f}, median {median:.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
