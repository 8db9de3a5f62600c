"""The ops that models commonly use, with the shapes and arguments that models give them."""

import functools
from typing import NamedTuple

import numpy as np


class Sizes(NamedTuple):
    rows: int  # tokens or samples in a batch
    width: int
    vocabulary: int
    images: int
    channels: int
    side: int


SIZES = {"small": Sizes(16, 16, 64, 2, 4, 8), "large": Sizes(2048, 512, 32_000, 8, 32, 56)}


class Fixed(NamedTuple):
    """Floats that get no gradient."""

    array: np.ndarray


@functools.cache
def _arrays(sizes):
    rng, (rows, width, vocabulary, images, channels, side) = np.random.default_rng(0), sizes

    def floats(*shape):
        return rng.standard_normal(shape, np.float32)

    heads = (images, 8, rows // 8, width // 8)
    return {
        "x": floats(rows, width),
        "y": floats(rows, width),
        "positive": rng.random((rows, width), np.float32) * 0.98 + 0.01,
        "data": Fixed(floats(rows, width)),
        "chances": Fixed(rng.random((rows, width), np.float32)),
        "halves": Fixed(floats(rows, width).astype(np.float16)),
        "vector": floats(width),
        "bias": floats(width),
        "flat": floats(rows * width),
        "weight": floats(width, width),
        "table": floats(vocabulary // 4, width // 2),
        "logits": floats(images, vocabulary),
        "probabilities": Fixed(rng.random((images, vocabulary), np.float32)),
        "mask": rng.random((rows, width)) < 0.5,
        "row_mask": rng.random(rows) < 0.5,
        "rows": rng.integers(rows, size=rows),
        "columns": rng.integers(width, size=(rows, width)),
        "labels": rng.integers(width, size=rows),
        "tokens": rng.integers(vocabulary // 4, size=(images, rows // 2)),
        "ids": rng.integers(vocabulary, size=rows * width // 4),
        "edges": rng.integers(rows, size=rows * 8),
        "messages": floats(rows * 8, width // 8),
        "nodes": floats(rows, width // 8),
        "bounds": Fixed(np.sort(floats(width))),
        "q": floats(*heads),
        "k": floats(*heads),
        "v": floats(*heads),
        "image": floats(images, channels, side, side),
        "filters": floats(channels, channels, 3, 3),
        "depthwise": floats(channels, 1, 3, 3),
        "signal": floats(images, channels, side * side),
        "taps": floats(channels, channels, 5),
        "scale": floats(channels),
        "shift": floats(channels),
        "grid": rng.random((images, side, side, 2), np.float32) * 2 - 1,
        "photo": rng.integers(256, size=(1, 3, side * 8, side * 10), dtype=np.uint8),
        "pixels": rng.integers(256, size=(1, side * 8, side * 10, 3), dtype=np.uint8),
    }


def operand(library, name, size, grad):
    """A case names its operands by its parameters. `t` is the library, `F` its `nn.functional` and `n` the sizes."""
    if name in ("t", "F", "n"):
        return {"t": library, "F": library.nn.functional, "n": SIZES[size]}[name]
    if name in ("lstm", "gru"):
        return getattr(library.nn, name.upper())(SIZES[size].width // 8, SIZES[size].width // 4, batch_first=True)
    array = _arrays(SIZES[size])[name]
    if isinstance(array, Fixed):
        return library.from_numpy(array.array.copy())
    return library.from_numpy(array.copy()).requires_grad_(grad and array.dtype.kind == "f")


def _resize(F, image, n, mode):
    return F.interpolate(image, (n.side * 4, n.side * 4), mode=mode, antialias=True)


CASES = {
    # Element by element
    "add": lambda x, y: x + y,
    "add bias": lambda x, bias: x + bias,
    "add_": lambda data, chances: data.add_(chances, alpha=1e-3),
    "mul": lambda x, y: x * y,
    "mul number": lambda x: x * 0.5,
    "div": lambda x, positive: x / positive,
    "addcdiv_": lambda data, chances: data.addcdiv_(chances, chances, value=1e-3),
    "lerp": lambda x, y: x.lerp(y, 0.1),
    "pow": lambda x: x**3,
    "abs": lambda x: x.abs(),
    "sqrt": lambda positive: positive.sqrt(),
    "rsqrt": lambda positive: positive.rsqrt(),
    "exp": lambda x: x.exp(),
    "log": lambda positive: positive.log(),
    "sin": lambda x: x.sin(),
    "tanh": lambda x: x.tanh(),
    "sigmoid": lambda x: x.sigmoid(),
    "relu": lambda x: x.relu(),
    "leaky_relu": lambda F, x: F.leaky_relu(x),
    "relu6": lambda F, x: F.relu6(x),
    "prelu": lambda F, image, scale: F.prelu(image, scale),
    "hardswish": lambda F, x: F.hardswish(x),
    "glu": lambda F, x: F.glu(x),
    "nan_to_num": lambda x: x.nan_to_num(),
    "lgamma": lambda positive: positive.lgamma(),
    "erfinv": lambda chances: chances.erfinv(),
    "remainder": lambda columns: columns % 7,
    "floor_divide": lambda columns: columns // 7,
    "elu": lambda F, x: F.elu(x),
    "gelu": lambda F, x: F.gelu(x),
    "silu": lambda F, x: F.silu(x),
    "softplus": lambda F, x: F.softplus(x),
    "clamp": lambda x: x.clamp(-1, 1),
    "maximum": lambda x, y: x.maximum(y),
    "gt": lambda x: x > 0,
    "isfinite": lambda x: x.isfinite(),
    "where": lambda t, mask, x, y: t.where(mask, x, y),
    "masked_fill": lambda x, mask: x.masked_fill(mask, -1e9),
    "to half": lambda x: x.half(),
    "to bfloat16": lambda x: x.bfloat16(),
    "half to float": lambda halves: halves.float(),
    "uint8 to float": lambda photo: photo.float(),
    # Reductions
    "sum": lambda x: x.sum(),
    "sum columns": lambda x: x.sum(0),
    "mean rows": lambda x: x.mean(-1),
    "var": lambda x: x.var(-1),
    "norm": lambda x: x.norm(),
    "normalize": lambda F, x: F.normalize(x),
    "logsumexp": lambda x: x.logsumexp(-1),
    "amax": lambda x: x.amax(-1),
    "max rows": lambda x: x.max(-1),
    "argmax": lambda logits: logits.argmax(-1),
    "argmax columns": lambda x: x.argmax(0),
    "any": lambda mask: mask.any(-1),
    "sum mask": lambda mask: mask.sum(),
    "count_nonzero": lambda x: x.count_nonzero(),
    "cumsum": lambda x: x.cumsum(-1),
    "cumsum mask": lambda mask: mask.cumsum(-1),
    "cumprod": lambda positive: positive.cumprod(-1),
    # Layers and losses
    "matmul": lambda x, weight: x @ weight,
    "matmul batch": lambda q, k: q @ k.mT,
    "addmm": lambda bias, x, weight: bias.addmm(x, weight),
    "einsum": lambda t, q, k: t.einsum("bhid,bhjd->bhij", q, k),
    "linear": lambda F, x, weight, bias: F.linear(x, weight, bias),
    "cdist": lambda t, nodes: t.cdist(nodes[: len(nodes) // 2], nodes),
    "cdist manhattan": lambda t, nodes: t.cdist(nodes[: len(nodes) // 8], nodes, 1),
    "cosine_similarity": lambda F, x, y: F.cosine_similarity(x, y),
    "conv1d": lambda F, signal, taps: F.conv1d(signal, taps, padding=2),
    "conv2d": lambda F, image, filters, shift: F.conv2d(image, filters, shift, padding=1),
    "conv2d depthwise": lambda F, image, depthwise, n: F.conv2d(image, depthwise, padding=1, groups=n.channels),
    "conv_transpose2d": lambda F, image, filters: F.conv_transpose2d(image, filters, stride=2),
    "max_pool2d": lambda F, image: F.max_pool2d(image, 2),
    "avg_pool2d": lambda F, image: F.avg_pool2d(image, 2),
    "adaptive_avg_pool2d": lambda F, image: F.adaptive_avg_pool2d(image, 1),
    "batch_norm": lambda F, image, scale, shift: F.batch_norm(image, None, None, scale, shift, training=True),
    "group_norm": lambda F, image, scale, shift: F.group_norm(image, 4, scale, shift),
    "layer_norm": lambda F, x, vector, bias: F.layer_norm(x, bias.shape, vector, bias),
    "rms_norm": lambda F, x, vector: F.rms_norm(x, vector.shape, vector),
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "attention": lambda F, q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "lstm": lambda lstm, q: lstm(q.view(-1, q.shape[2] // 2, q.shape[3])[:32])[0],
    "gru": lambda gru, q: gru(q.view(-1, q.shape[2] // 2, q.shape[3])[:32])[0],
    "embedding": lambda F, tokens, table: F.embedding(tokens, table),
    "embedding_bag": lambda F, tokens, table: F.embedding_bag(tokens, table),
    "dropout": lambda F, x: F.dropout(x, 0.1),
    "cross_entropy": lambda F, x, labels: F.cross_entropy(x, labels),
    "mse_loss": lambda F, x, data: F.mse_loss(x, data),
    "smooth_l1_loss": lambda F, x, data: F.smooth_l1_loss(x, data),
    "binary_cross_entropy_with_logits": lambda F, x, chances: F.binary_cross_entropy_with_logits(x, chances),
    # Random numbers
    "rand": lambda t, n: t.rand(n.rows, n.width),
    "randn": lambda t, n: t.randn(n.rows, n.width),
    "randint": lambda t, n: t.randint(n.vocabulary, (n.rows, n.width)),
    "randperm": lambda t, n: t.randperm(n.rows * n.width),
    "uniform_": lambda data: data.uniform_(-0.1, 0.1),
    "normal_": lambda data: data.normal_(0, 0.02),
    "trunc_normal_": lambda t, data: t.nn.init.trunc_normal_(data, std=0.02),
    "exponential_": lambda data: data.exponential_(),
    "bernoulli": lambda chances: chances.bernoulli(),
    "bernoulli_": lambda data: data.bernoulli_(0.9),
    "multinomial": lambda probabilities: probabilities.multinomial(1),
    "multinomial replacement": lambda chances, n: chances.multinomial(n.width // 8, True),
    # Sorting and counting
    "sort": lambda x: x.sort(-1),
    "sort logits": lambda logits: logits.sort(-1, descending=True),
    "argsort ids": lambda ids: ids.argsort(),
    "argsort ids descending": lambda ids: ids.argsort(descending=True),
    "argsort stable": lambda logits: logits.argsort(stable=True),
    "topk logits": lambda logits: logits.topk(50),
    "topk rows": lambda x: x.topk(5),
    "topk experts": lambda x: x.view(-1, 8).topk(2),
    "median": lambda x: x.median(-1),
    "unique": lambda ids: ids.unique(),
    "unique inverse": lambda ids: ids.unique(return_inverse=True, return_counts=True),
    "searchsorted": lambda t, bounds, data: t.searchsorted(bounds, data),
    "isin": lambda t, ids, labels: t.isin(ids, labels),
    "bincount": lambda ids: ids.bincount(),
    "one_hot": lambda F, labels, n: F.one_hot(labels, n.width),
    # Indexing
    "index rows": lambda x, rows: x[rows],
    "index columns": lambda x, labels, n: x[:, labels[: n.width]],
    "index pairs": lambda x, rows, columns: x[rows[:, None], columns],
    "index mask": lambda x, mask: x[mask],
    "index row mask": lambda x, row_mask: x[row_mask],
    "index_select": lambda nodes, edges: nodes.index_select(0, edges),
    "gather": lambda x, columns: x.gather(1, columns),
    "scatter": lambda x, columns, y: x.scatter(1, columns, y),
    "scatter_add": lambda nodes, edges, messages: nodes.scatter_add(0, edges[:, None].expand_as(messages), messages),
    "scatter_reduce": lambda nodes, edges, messages: nodes.scatter_reduce(
        0, edges[:, None].expand_as(messages), messages, "amax"
    ),
    "index_add": lambda nodes, edges, messages: nodes.index_add(0, edges, messages),
    "index_put": lambda x, rows, y: x.index_put((rows,), y),
    "index_put accumulate": lambda x, rows, y: x.index_put((rows,), y, accumulate=True),
    "assign mask": lambda data, mask: data.__setitem__(mask, 0),
    "masked_select": lambda x, mask: x.masked_select(mask),
    "masked_scatter": lambda x, mask, y: x.masked_scatter(mask, y),
    "nonzero": lambda mask: mask.nonzero(),
    # Shapes
    "zeros": lambda t, n: t.zeros(n.rows, n.width),
    "ones": lambda t, n: t.ones(n.rows, n.width),
    "arange": lambda t, n: t.arange(n.rows * n.width),
    "eye": lambda t, n: t.eye(n.rows // 2),
    "clone": lambda x: x.clone(),
    "transposed copy": lambda x: x.t().contiguous(),
    "merge heads": lambda q: q.transpose(1, 2).flatten(2),
    "channels first": lambda pixels: pixels.permute(0, 3, 1, 2).contiguous(),
    "chunk": lambda x: [each.clone() for each in x.chunk(4, -1)],
    "cat": lambda t, x, y: t.cat([x, y], -1),
    "stack": lambda t, x: t.stack(x.view(-1, 16, x.shape[1]).unbind()),
    "stack last": lambda t, x, y: t.stack([x, y], -1),
    "pad": lambda F, image: F.pad(image, (1, 1, 1, 1)),
    "pad reflect": lambda F, image: F.pad(image, (2, 2, 2, 2), mode="reflect"),
    "repeat": lambda x: x.repeat(2, 1),
    "repeat_interleave": lambda q: q.repeat_interleave(2, 1),
    "repeat_interleave counts": lambda nodes, labels: nodes.repeat_interleave(labels % 16, 0),
    "flip": lambda image: image.flip(-1),
    "roll": lambda image: image.roll((3, 3), (2, 3)),
    "tril": lambda x: x.tril(),
    "unfold": lambda F, image: F.unfold(image, 3),
    "pixel_shuffle": lambda F, image: F.pixel_shuffle(image, 2),
    # Images and signals
    "interpolate nearest": lambda F, image: F.interpolate(image, scale_factor=2),
    "interpolate bilinear": lambda F, image: F.interpolate(image, scale_factor=2, mode="bilinear"),
    "interpolate antialias": lambda F, photo, n: _resize(F, photo.float(), n, "bilinear"),
    "interpolate uint8": lambda F, photo, n: _resize(F, photo, n, "bilinear"),
    "interpolate uint8 channels last": lambda F, pixels, n: _resize(F, pixels.permute(0, 3, 1, 2), n, "bicubic"),
    "rfft": lambda t, x: t.view_as_real(t.fft.rfft(x)),
    "grid_sample": lambda F, image, grid: F.grid_sample(image, grid, align_corners=False),
}
