"""Rows for `nn.functional`, and the ways to write them."""

import functools

from op_table import FLOATS, Input, Row

X = (3, 4, 5)


def row(name, inputs=(X,), *args, dtypes=FLOATS, smooth=True, **kwargs):
    """A call of the function before the dash in `name`, on the inputs and then the other arguments."""

    def call(t, *tensors):
        return getattr(t.nn.functional, name.partition("-")[0])(*tensors, *args, **kwargs)

    return Row(f"nn.{name}", call, tuple(inputs), dtypes, smooth)


def custom(name, call, inputs, dtypes=FLOATS, **flags):
    return Row(f"nn.{name}", lambda t, *tensors: call(t, t.nn.functional, *tensors), tuple(inputs), dtypes, **flags)


def labels(*shape, classes=4):
    return Input(shape, 0, classes, "int64")


wide_row = functools.partial(row, dtypes=("float32", "float64"))
double_row = functools.partial(row, dtypes=("float64",))
double_custom = functools.partial(custom, dtypes=("float64",))
