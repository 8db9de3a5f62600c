"""Convolution.

One sum, over input[n, c, o * stride + t * dilation - padding] * weight[f, c, t] * output[n, f, o], defines three
primitives: its derivative by each of its three arrays. So each one's derivatives are the other two. Each is told the
size of its result, and the input is zero beyond its edges.
"""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.layout import Layout, Shape, image_layout, layout
from rushlight._core.op import Composite
from rushlight._core.operand_views import standing_for
from rushlight._core.registry import FUNCTIONS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_not_bool, check_positive, check_same_dtype
from rushlight._ops.nn.axis_maps import map_axis, transpose_of, windows_map
from rushlight._ops.nn.convolution_kernels import Sliding, convolve, correlate, spread
from rushlight._ops.nn.sliding_windows import Slide, per_axis
from rushlight._ops.shape.copies import in_format_of


def _images(x: Layout, weight: Layout, channels: int, size: Shape) -> Layout:
    return image_layout((x.shape[0], channels, *size), x.dtype, x.channels_last or weight.channels_last)


def _work(images: int, size: Shape, weight: Shape, sliding: Sliding) -> int:
    """NumPy copies a patch for each place in an output of this size, and then multiplies and moves the results."""
    filters, patch = weight[0], math.prod(weight[1:])
    return images * math.prod(size) * (2 * patch * sliding.groups + 2 * filters + patch * filters // 32)


def _with_bias(images: Array, bias: Array | None) -> Array:
    if bias is not None:
        images += bias[:, None, None]
    return images


@primitive(
    "_conv(Tensor input, Tensor weight, Tensor? bias, int[] size, Any sliding) -> Tensor",
    infer=lambda x, weight, bias, size, sliding: _images(x, weight, weight.shape[0], size),
    vjp={"bias": lambda grad: grad.sum((0, 2, 3))},
    takes_complex=True,
    work=lambda x, weight, bias, size, sliding: _work(x.shape[0], size, weight.shape, sliding),
    is_urgent=True,
)
def _conv(x: Array, weight: Array, bias: Array | None, size: Shape, sliding: Sliding) -> Array:
    return _with_bias(convolve(x, weight, size, sliding), bias)


@primitive(
    "_conv_transpose(Tensor output, Tensor weight, Tensor? bias, int[] size, Any sliding) -> Tensor",
    infer=lambda output, weight, bias, size, sliding: _images(output, weight, weight.shape[1] * sliding.groups, size),
    vjp={"bias": lambda grad: grad.sum((0, 2, 3))},
    takes_complex=True,
    work=lambda y, weight, bias, size, sliding: _work(y.shape[0], y.shape[2:], weight.shape, sliding),
    is_urgent=True,
)
def _conv_transpose(y: Array, weight: Array, bias: Array | None, size: Shape, sliding: Sliding) -> Array:
    return _with_bias(spread(y, weight, size, sliding), bias)


@primitive(
    "_conv_weight(Tensor input, Tensor output, int[] size, Any sliding) -> Tensor",
    infer=lambda x, output, size, sliding: layout((output.shape[1], x.shape[1] // sliding.groups, *size), x.dtype),
    takes_complex=True,
    work=lambda x, y, size, sliding: _work(
        y.shape[0], y.shape[2:], (y.shape[1], x.shape[1] // sliding.groups, *size), sliding
    ),
    is_urgent=True,
)
def _conv_weight(x: Array, y: Array, size: Shape, sliding: Sliding) -> Array:
    return correlate(x, y, size, sliding)


_conv.vjp("input")(
    lambda grad, input_layout, weight, sliding: _conv_transpose.apply(
        (grad, weight, None, input_layout.shape[2:], sliding)
    )
)
_conv.vjp("weight")(
    lambda grad, input, weight_layout, sliding: _conv_weight.apply((input, grad, weight_layout.shape[2:], sliding))
)
_conv_transpose.vjp("output")(
    lambda grad, output_layout, weight, sliding: _conv.apply((grad, weight, None, output_layout.shape[2:], sliding))
)
_conv_transpose.vjp("weight")(
    lambda grad, output, weight_layout, sliding: _conv_weight.apply((grad, output, weight_layout.shape[2:], sliding))
)
_conv_weight.vjp("input")(
    lambda grad, input_layout, output, sliding: _conv_transpose.apply(
        (output, grad, None, input_layout.shape[2:], sliding)
    )
)
_conv_weight.vjp("output")(
    lambda grad, input, output_layout, sliding: _conv.apply((input, grad, None, output_layout.shape[2:], sliding))
)


def _check_operands(x: Tensor, weight: Tensor, bias: Tensor | None, axes: int, groups: int, transposed: bool) -> None:
    def unfit(problem: str) -> ShapeError:
        return ShapeError(f"{problem}, got an input {x._layout.shape} and a weight {weight._layout.shape}")

    if x.ndim not in (axes + 1, axes + 2) or weight.ndim != axes + 2:
        raise unfit(f"expected an input of {axes + 1} or {axes + 2} dimensions and a weight of {axes + 2}")
    check_positive("groups", groups)
    if len(weight) < groups or len(weight) % groups:
        raise unfit(f"the weight's first size must be a positive multiple of groups={groups}")
    if not all(weight.shape[2:]):
        raise unfit("the kernel must not be empty")
    takes, gives = (len(weight), weight.shape[1] * groups)[:: 1 if transposed else -1]
    if x.shape[-axes - 1] != takes:
        raise unfit(f"expected {takes} input channels with groups={groups}")
    if not all(x.shape[-axes:]) and all(x.shape[:-axes]):
        raise unfit("only the batch or the channels of the input may be empty")
    if bias is not None and bias.shape != (gives,):
        raise ShapeError(f"expected a bias of shape ({gives},), got {bias._layout.shape}")
    check_same_dtype("the input and the weight", x, weight)
    check_same_dtype("the input and the bias", x, bias)
    check_not_bool(x.dtype)


def reaches(kernel: Shape, dilation: Shape) -> Shape:
    """How far a kernel's last tap is from its first, along each axis."""
    return tuple((taps - 1) * step for taps, step in zip(kernel, dilation, strict=True))


def _on_images(
    x: Tensor, weight: Tensor, bias: Tensor | None, size: Shape, sliding: Sliding, transposed: bool
) -> Tensor:
    """Apply a primitive, for which one image is a batch and a signal is an image of one row."""
    if x.ndim < weight.ndim:
        return _on_images(x.unsqueeze(0), weight, bias, size, sliding, transposed).squeeze(0)
    if len(size) == 1:
        sliding = Sliding((1, *sliding.stride), (0, *sliding.padding), (1, *sliding.dilation), sliding.groups)
        x, weight = standing_for(x, x.unsqueeze(2)), standing_for(weight, weight.unsqueeze(2))
        rows = _on_images(x, weight, bias, (1, *size), sliding, transposed)
        return rows.squeeze(2).contiguous()
    if len(size) == 3:
        return in_format_of(_on_volumes(x, weight, bias, size, sliding, transposed), x, weight)
    return (_conv_transpose if transposed else _conv).apply((x, weight, bias, size, sliding))


def _on_volumes(
    x: Tensor, weight: Tensor, bias: Tensor | None, size: Shape, sliding: Sliding, transposed: bool
) -> Tensor:
    """Each window along the depth is an image, whose channels are those of all its planes."""
    if transposed and x.dtype in dtypes.HALVES:  # the planes overlap, and are added up before they are rounded
        return _on_volumes(x.float(), weight.float(), bias, size, sliding, transposed).to(x.dtype)
    length, windows = (size[0], x.shape[2]) if transposed else (x.shape[2], size[0])
    taps, (stride, padding, dilation, groups) = weight.shape[2], sliding
    depth = windows_map(Slide(length, windows, taps, stride[0], padding[0], dilation[0]))
    filters = standing_for(weight, weight.flatten(1, 2))
    planar = filters, None if transposed else bias, size[1:], Sliding(stride[1:], padding[1:], dilation[1:], groups)
    if not transposed:
        x = map_axis(x, 2, depth).unflatten(2, (taps, windows)).flatten(1, 2)
    images = (_conv_transpose if transposed else _conv).apply((x.transpose(1, 2).flatten(0, 1), *planar))
    volumes = images.unflatten(0, (x.shape[0], windows)).transpose(1, 2)
    if not transposed:
        return volumes
    volumes = map_axis(volumes.unflatten(1, (volumes.shape[1] // taps, taps)).flatten(2, 3), 2, transpose_of(depth))
    return volumes if bias is None else volumes + bias[:, None, None, None]


def _total_padding(padding: Shape | str, stride: Shape, reach: Shape) -> Shape:
    """The zeros at both ends of each axis together. An odd one goes at the far end."""
    if not isinstance(padding, str):
        return tuple(2 * amount for amount in per_axis("padding", padding, len(reach), 0))
    if padding not in ("same", "valid"):
        raise DomainError(f"padding must be numbers, 'same' or 'valid', got {padding!r}")
    if padding == "same" and max(stride) > 1:
        raise DomainError(f"padding='same' needs a stride of 1, got {stride}")
    return reach if padding == "same" else (0,) * len(reach)


def _declare_convolution(axes: int, overload: str, padding_argument: str) -> Composite:
    @composite(
        f"conv{axes}d{overload}(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{axes}] stride=1, "
        f"{padding_argument}, SymInt[{axes}] dilation=1, SymInt groups=1) -> Tensor",
        autocast="lower_precision",
        also="nn",
    )
    def convolution(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: Shape,
        padding: Shape | str,
        dilation: Shape,
        groups: int,
    ) -> Tensor:
        """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

        The filters are not flipped. `padding` is the zeros at each end of an axis, or "valid" for none, or "same" for
        as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's.
        """
        _check_operands(x, weight, bias, axes, groups, transposed=False)
        stride, dilation = per_axis("stride", stride, axes, 1), per_axis("dilation", dilation, axes, 1)
        reach = reaches(weight.shape[2:], dilation)
        zeros = _total_padding(padding, stride, reach)
        padded = tuple(length + extra for length, extra in zip(x.shape[-axes:], zeros, strict=True))
        size = tuple((length - far - 1) // step + 1 for length, far, step in zip(padded, reach, stride, strict=True))
        if any(length < 1 for length in size):
            raise ShapeError(f"the kernel spans {tuple(far + 1 for far in reach)}, more than the padded input {padded}")
        sliding = Sliding(stride, tuple(total // 2 for total in zeros), dilation, groups)
        return _on_images(x, weight, bias, size, sliding, transposed=False)

    return convolution


def transposed_size(size: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Shape:
    """The least size that a convolution would take to `size`."""
    axes = zip(size, stride, padding, reaches(kernel, dilation), strict=True)
    return tuple((length - 1) * step - 2 * zeros + far + 1 for length, step, zeros, far in axes)


def _declare_transposed(axes: int) -> Composite:
    @composite(
        f"conv_transpose{axes}d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{axes}] stride=1, "
        f"SymInt[{axes}] padding=0, SymInt[{axes}] output_padding=0, SymInt groups=1, SymInt[{axes}] dilation=1) "
        "-> Tensor",
        autocast="lower_precision",
        also="nn",
    )
    def transposed_convolution(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: Shape,
        padding: Shape,
        output_padding: Shape,
        groups: int,
        dilation: Shape,
    ) -> Tensor:
        """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

        The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
        `output_padding` extends the far end.
        """
        _check_operands(x, weight, bias, axes, groups, transposed=True)
        stride, dilation = per_axis("stride", stride, axes, 1), per_axis("dilation", dilation, axes, 1)
        padding, extra = per_axis("padding", padding, axes, 0), per_axis("output_padding", output_padding, axes, 0)
        if any(amount >= max(steps) for amount, *steps in zip(extra, stride, dilation, strict=True)):
            raise DomainError(f"output_padding {extra} must be less than the stride {stride} or dilation {dilation}")
        least = transposed_size(x.shape[-axes:], weight.shape[2:], stride, padding, dilation)
        size = tuple(length + amount for length, amount in zip(least, extra, strict=True))
        if any(length < 0 for length in size):
            raise ShapeError(f"padding {padding} leaves a result of size {size}")
        return _on_images(x, weight, bias, size, Sliding(stride, padding, dilation, groups), transposed=True)

    return transposed_convolution


for _axes in (1, 2, 3):
    _declare_convolution(_axes, "", f"SymInt[{_axes}] padding=0")
    _declare_convolution(_axes, ".padding", 'str padding="valid"')
    _declare_transposed(_axes)


@composite(
    "conv_tbc(Tensor input, Tensor weight, Tensor bias, int pad=0) -> Tensor", also="nn", autocast="lower_precision"
)
def conv_tbc(x: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
    """`conv1d` of an input (time, batch, in) with a weight (taps, in, out)."""
    signals = FUNCTIONS[None]["conv1d"](x.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, padding)
    return signals.permute(2, 0, 1).contiguous()
