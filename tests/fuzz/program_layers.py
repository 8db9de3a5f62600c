"""The steps of random programs that are a network's layers."""

import math

from fuzz.program_writer import SIZES, plain_zeros

_WIDTHS = (1, 2, 3, 4, 8, 9, 16, 17, 32)


def _sum_of_products(w, expression, x, terms):
    return w.let(f"({expression} / {terms + 1}).tanh()" if w.is_smooth else plain_zeros(expression, x))


def product(w):
    x = w.pick(lambda each: each.ndim and each.dtype != "bool")
    depth, width = x.shape[-1], w.size(*SIZES, x.shape[-1] if x.shape[-1] < 200 else 1)
    x, batch = w.summable(x, depth + 1), x.shape[:-2] if w.chance(0.5) else ()
    y = w.summable(w.shaped((depth,) if w.chance(0.1) else (*batch, depth, width), x.dtype), 1)
    if y.ndim == 2 and w.chance(0.3):
        bias = w.summable(w.shaped((width,), x.dtype), 1)
        return _sum_of_products(w, f"F.linear({x}, {y}.t(), {bias})", x, depth)
    return _sum_of_products(
        w, f"{y}.mT @ {x}.mT" if min(x.ndim, y.ndim) > 1 and w.chance(0.3) else f"{x} @ {y}", x, depth
    )


def int8_product(w):
    """PyTorch quantizes in another way, so the integers are given."""
    rows, quads, width = w.size(1, 2, 7, 33), w.one_of(1, 3, 17), w.one_of(64, 128)
    operands = [
        w.argument((rows, 4 * quads), "uint8", (0, 256)),
        w.argument((rows, 1), "float32", (1, 9)),
        w.argument((rows, 1), "int32", (0, 256)),
        w.argument((width // 16, quads, 16, 4), "int8", (-127, 128)),
        *(w.argument((width,), dtype, (-99, 99)) for dtype in ("float32", "int32", "float32")),
    ]
    return w.let(f"int8_product({', '.join(operands)})")


def convolution(w):
    """Weights are finite, since whether an infinite one meets the padding's zeros differs within PyTorch too."""
    pairs = ([w.one_of(*choices) for _ in range(2)] for choices in ((1, 2, 3, 3), (1, 1, 2, 3), (0, 1, 2), (1, 1, 2)))
    (kernel, stride, padding, dilation), filters = pairs, w.one_of(1, 2, 3, 8, 9, 17)
    dtype = "float64" if w.is_smooth else w.one_of("float32", "float32", "float64")
    if w.chance(0.15):  # the commonest layer, with whole vectors of channels
        kernel, stride, dilation, filters = [3, 3], [1, 1], [1, 1], w.one_of(17, 24, 32)
        x = w.shaped((w.size(3, 9), w.one_of(17, 32), w.one_of(9, 12), w.size(8, 9) + 2), dtype)
    else:
        fitting = [each for each in w.pool if each.ndim == 4 and each.numel]
        margin = w.one_of(0, 1, 3)
        sizes = w.size(1, 2, 9), w.one_of(1, 2, 3, 8, 9, 18), w.size(2, 4, 7) + margin, w.size(4, 7, 9, 16) + margin
        x = w.cast(fitting[-1], dtype) if fitting else w.shaped(sizes, dtype)
    channels, transposed = x.shape[1], w.chance(0.3)
    groups = w.one_of(1, 1, *(count for count in (2, 3, channels) if count and channels % count == 0))
    filters = filters if groups == 1 else groups * w.one_of(1, 1, 2, 3)
    shape = (channels, filters // groups) if transposed else (filters, channels // groups)
    weight, bias = (w.summable(w.shaped(each, dtype), 1, finite=True) for each in ((*shape, *kernel), (filters,)))
    options = f"{w.one_of(bias, None)}, {stride}, {padding}, dilation={dilation}, groups={groups}"
    call = f"F.conv{'_transpose' * transposed}2d({w.summable(x, 1)}, {weight}, {options})"
    return _sum_of_products(w, call, x, channels * math.prod(kernel))


def pooling(w):
    """A mean is rounded, so only a smooth program takes one."""
    x = w.pick(lambda each: each.ndim in (3, 4) and each.is_float)
    options = f"{w.one_of(2, 3, (1, 2))}, {w.one_of(1, 2, None)}, {w.one_of(0, (0, 1))}, ceil_mode={w.chance(0.3)}"
    if not w.is_smooth:
        return w.let(f"F.max_pool2d({x}, {options}) + 0.0")
    adaptive = [f"F.adaptive_avg_pool2d({x}, {w.one_of(1, 1, (2, 3))})"] * all(x.shape[1:])
    return w.let(w.one_of(f"F.avg_pool2d({x}, {options})", *adaptive))


def normalization(w):
    """A large `eps` keeps rounding small where there is hardly any variance."""
    x = w.pick(lambda each: each.ndim)
    kinds = ["layer", "layer", "rms", *["batch", "batch"] * (x.ndim > 1)]
    if x.numel:  # PyTorch warns of a variance of nothing, or makes gradients NaN
        kinds += ["variance", *["group"] * (x.ndim > 1)]
    kind = w.one_of(*kinds)
    if kind == "variance":
        axis = w.random.randrange(x.ndim)
        return w.let(f"({x} - {x}.mean({axis}, True)) / ({x}.var({axis}, correction=0, keepdim=True) + 0.1).sqrt()")
    shape = x.shape[1:2] if kind in ("batch", "group") else x.shape[-w.one_of(1, 1, 2) :]
    weight, bias = (w.shaped(shape, x.dtype) if w.chance(0.8) else None for _ in range(2))
    if kind == "batch":
        running = f"torch.zeros({shape}, dtype={x}.dtype), torch.ones({shape}, dtype={x}.dtype)"
        return w.let(f"F.batch_norm({x}, {running}, {weight}, {bias}, {w.chance(0.8)}, eps=0.1)")
    if kind == "group":
        groups = w.one_of(*(count for count in (1, 2, 3, 4) if shape[0] % count == 0))
        return w.let(f"F.group_norm({x}, {groups}, {weight}, {weight and bias}, 0.1)")
    return w.let(f"F.{kind}_norm({x}, {shape}, {weight}, {f'{bias}, ' * (kind == 'layer')}0.1)")


def attention(w):
    fitting = [each for each in w.pool if each.ndim > 1 and each.shape[-1]]
    shape = (w.size(1, 2), w.one_of(1, 2), w.size(1, 5), w.one_of(*_WIDTHS))
    query = fitting[-1] if fitting and w.chance(0.6) else w.shaped(shape, "float64")
    if is_long := w.chance(0.4):  # enough for routines of its own
        query = w.shaped((2, 2, w.size(13, 17, 33, 65), w.one_of(*_WIDTHS)), "float64")
    *batch, rows, depth = query.shape
    columns = w.size(33, 48, 97) if is_long else w.one_of(rows, w.size(1, 7, 16))
    key, value = (w.shaped((*batch, columns, size), "float64") for size in (depth, w.one_of(depth, *_WIDTHS)))
    option, scores = w.one_of("", "is_causal=True", "mask", "bias"), f"({query} @ {key}.mT / 3)"
    if option == "mask":
        option = f"{w.argument((*batch[:1], *[1] * len(batch[1:]), 1, columns), 'int64', (0, 4))} > 0"
        scores = f"torch.where({option}, {scores}, -1e9)"
    elif option == "bias":
        option = w.shaped((rows, columns), "float64")
        scores = f"({scores} + {option})"
    if w.chance(0.4):
        return w.let(f"{scores}.softmax(-1) @ {value}")
    return w.let(f"F.scaled_dot_product_attention({query}, {key}, {value}, {option})")


def embedding(w):
    table = w.pick(lambda each: each.ndim == 2 and each.numel)
    indices = w.argument((w.size(1, 3), w.size(1, 4, 9)), "int64", (0, table.shape[0]))
    forms = [f"F.embedding({indices}, {table}, {w.one_of(None, 0)})"]
    forms += [f"F.embedding_bag({indices}, {table}, mode='{w.one_of('sum', 'mean')}')"] * w.is_smooth
    return w.let(w.one_of(*forms))


def loss(w):
    x = w.pick(lambda each: each.ndim > 1 and each.shape[1])
    reduction = f"reduction='{w.one_of('none', 'sum', *['mean'] * bool(x.numel))}'"
    if w.chance(0.3):
        return w.let(f"F.mse_loss({x}, {w.shaped(x.shape, x.dtype)}, {reduction}).tanh()")
    labels = w.argument((x.shape[0], *x.shape[2:]), "int64", (0, x.shape[1]))
    ignored = w.one_of(-100, 0) if "mean" not in reduction else -100
    options = f"ignore_index={ignored}, label_smoothing={w.one_of(0.0, 0.1)}, {reduction}"
    return w.let(f"(F.cross_entropy({x}, {labels}, {options}) / 64).sin()")
