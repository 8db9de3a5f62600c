"""Rows for `_ops/nn/convolution.py`."""

from op_table import Input, Row
from op_table.nn import double_row

SHORT_SIGNALS, SMALL_IMAGES, VOLUMES = (2, 2, 7), (2, 2, 5, 6), (2, 2, 4, 5, 3)
DTYPES = ("float32", "float64")
# The function, the shapes of the input, weight and bias, and the options.
CASES = {
    "plain": ("conv2d", [(2, 3, 6, 5), (4, 3, 3, 2), (4,)], {}),
    "strided": ("conv2d", [(3, 2, 8, 7), (5, 2, 3, 3)], {"stride": (2, 3), "padding": (1, 2)}),
    "dilated_groups": ("conv2d", [(2, 4, 7, 7), (6, 2, 2, 3), (6,)], {"dilation": 2, "groups": 2, "stride": 2}),
    "depthwise": ("conv2d", [(2, 3, 5, 5), (3, 1, 3, 3), (3,)], {"groups": 3, "padding": "same"}),
    "unbatched": ("conv2d", [(2, 4, 5), (3, 2, 1, 1)], {"padding": "valid"}),
    "signal": ("conv1d", [(2, 3, 9), (4, 3, 3), (4,)], {"stride": 2, "padding": 4}),
    "transposed": ("conv_transpose2d", [(2, 3, 3, 4), (3, 2, 3, 2), (2,)], {"stride": 2, "output_padding": (1, 0)}),
    "transposed_groups": ("conv_transpose2d", [(4, 3, 3), (4, 3, 2, 3)], {"groups": 2, "padding": 1, "dilation": 2}),
    "transposed_signal": ("conv_transpose1d", [(2, 3, 4), (3, 2, 2), (2,)], {"stride": 3, "padding": 1}),
}


def convolution_row(name, function, shapes, options, dtypes=DTYPES, **flags):
    def call(library, *tensors):
        return getattr(library.nn.functional, function)(*tensors, **options)

    return Row(f"conv_{name}", call, tuple(map(Input, shapes)), dtypes, **flags)


ROWS = [
    double_row("conv3d", [VOLUMES, (4, 1, 3, 2, 2), (4,)], (2, 1, 1), 1, 1, 2),
    double_row("conv_transpose3d", [VOLUMES, (2, 2, 3, 2, 1), (2,)], 2, (1, 0, 0), 1),
    *(convolution_row(name, *case) for name, case in CASES.items()),
    convolution_row("bfloat16", *CASES["plain"], dtypes=("bfloat16",)),
    convolution_row("integers", *CASES["plain"], dtypes=("int64",)),
    convolution_row("no_images", "conv2d", [(0, 3, 4, 4), (2, 3, 3, 3), (2,)], {}, smooth=False),
]
