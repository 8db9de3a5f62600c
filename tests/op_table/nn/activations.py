"""Rows for `_ops/nn/activations.py`."""

from op_table import FLOATS, NUMBERS, Input
from op_table.nn import X, custom, double_custom, double_row, row

WIDE = ("float32", "float64")
MATRIX = (4, 6)


def in_place(name):
    def call(t, F, x):
        copy = x * 1
        assert getattr(F, name)(copy, inplace=True) is copy
        return copy

    return custom(f"{name}-inplace", call, [X])


def each_of(*names):
    """Several functions of one tensor in one double_row, which is compiled once."""
    return double_custom("+".join(names), lambda t, F, x: [getattr(F, name)(x) for name in names], [MATRIX])


def underscored(t, F, x):
    calls = {"relu": (), "elu": (), "selu": (), "celu": (2,), "leaky_relu": (), "hardtanh": (0, 3), "threshold": (1, 2)}
    copies = [x * 1 for _ in calls]
    for (name, args), copy in zip(calls.items(), copies, strict=True):
        assert getattr(F, f"{name}_")(copy, *args) is copy
    return copies


ROWS = [
    *(row(name) for name in ("relu", "tanh", "sigmoid", "silu", "mish", "logsigmoid", "elu", "gelu", "leaky_relu")),
    *map(in_place, ("relu", "relu6", "silu", "mish", "elu", "leaky_relu", "hardtanh", "dropout")),
    *(
        row(f"{name}-tails", [Input(X, -150, 150)], dtypes=WIDE)
        for name in ("silu", "mish", "logsigmoid", "gelu", "elu")
    ),
    row("relu6", [Input(X, -3, 9)], dtypes=NUMBERS),
    row("hardtanh", [X], -2, 3, dtypes=(*FLOATS, "int64")),
    row("leaky_relu-steep", [X], -1.5),
    row("elu-scaled", [X], 0.3),
    row("softplus", [Input(X, -100, 100)]),
    row("softplus-sharp", [X], 2, 3),
    row("gelu-tanh", approximate="tanh"),
    row("gelu-scalar", [()]),
    each_of("selu", "celu", "hardswish", "hardshrink", "softshrink"),
    each_of("tanhshrink", "softsign", "glu", "rrelu", "gumbel_softmax"),
    double_custom("activations-in-place", underscored, [MATRIX]),
    double_row("hardsigmoid", [MATRIX], dtypes=("float32",)),
    double_row("prelu", [(2, 3, 4), (3,)]),
]
