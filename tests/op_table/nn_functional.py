from op_table import FLOATS, NUMBERS, Input, Row

WIDE = ("float32", "float64")
X = (3, 4, 5)
CHANCES = Input((4, 5), 0.05, 0.95)
HEADS = [Input((2, 4, 5, 6), -1, 1)] * 3


def row(name, inputs=(X,), *args, dtypes=FLOATS, smooth=True, **kwargs):
    """A call of the function before the dash in `name`, on the inputs and then the other arguments."""

    def call(t, *tensors):
        return getattr(t.nn.functional, name.partition("-")[0])(*tensors, *args, **kwargs)

    return Row(f"nn.{name}", call, tuple(inputs), dtypes, smooth)


def custom(name, call, inputs, dtypes=FLOATS, smooth=True):
    return Row(f"nn.{name}", lambda t, *tensors: call(t, t.nn.functional, *tensors), tuple(inputs), dtypes, smooth)


def labels(*shape, classes=4):
    return Input(shape, 0, classes, "int64")


def class_weights(t, x):
    return t.arange(1, 5).to(x.dtype) / 2


def in_place(name):
    def call(t, F, x):
        copy = x * 1
        assert getattr(F, name)(copy, inplace=True) is copy
        return copy

    return custom(f"{name}-inplace", call, [X])


def class_loss(name, shape, weighted=False, **kwargs):
    def call(t, F, x, target):
        if x.ndim == 4:  # PyTorch cannot differentiate nll_loss of a transposed image
            x = x.contiguous()
        return getattr(F, name.partition("-")[0])(x, target, class_weights(t, x) if weighted else None, **kwargs)

    return custom(name, call, [shape, labels(*shape[:1][: len(shape) - 1], *shape[2:])])


def batch_norm(training):
    def call(t, F, x, weight, bias):
        mean, variance = t.arange(4).to(x.dtype) / 4, t.arange(1, 5).to(x.dtype)
        result = F.batch_norm(x, mean, variance, weight, bias, training, momentum=0.25)
        # Running statistics depend on the input and have no gradient, which finite differences would not accept.
        return result if x.dtype == t.float64 else (result, mean, variance)

    return call


def attention_with_an_empty_row(t, F, query, key, value, mask):
    return F.scaled_dot_product_attention(query, key, value, mask & (t.arange(5) != 2)[:, None])


def shortened_embedding(t, F, indices, weight):
    table = weight.detach().clone()
    return F.embedding(indices, table, max_norm=3.5), table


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
    *(
        each
        for name in ("softmax", "log_softmax")
        for each in (
            row(name, dim=-1),
            row(f"{name}-middle", dim=1),
            row(f"{name}-large", [Input(X, -500, 500)], dim=-1, dtypes=WIDE),
            row(f"{name}-scalar", [()], dim=0),
            row(f"{name}-empty", [(3, 0)], dim=1, smooth=False),
        )
    ),
    custom("softmax-method", lambda t, F, x: x.softmax(0, dtype=t.float64), [X], NUMBERS),
    custom("log_softmax-function", lambda t, F, x: t.log_softmax(x, 1), [X]),
    custom("softmax-masked", lambda t, F, x: x.masked_fill(t.arange(5) > 2, -t.inf).softmax(-1), [X]),
    row("linear", [(6, 5), (3, 5), (3,)], dtypes=(*FLOATS, "int64")),
    row("linear-batched", [X, (7, 5), (7,)]),
    row("linear-unbiased", [X, (1, 5)]),
    row("linear-vector", [(5,), (3, 5), (3,)]),
    row("linear-vector-weight", [X, (5,)]),
    row("embedding", [labels(3, 5), (4, 6)]),
    row("embedding-scalar", [labels(), (4, 6)]),
    row("embedding-padded", [labels(3, 5), (4, 6)], padding_idx=-2, smooth=False),
    row("embedding-by-frequency", [labels(3, 5), (4, 6)], scale_grad_by_freq=True, smooth=False),
    custom("embedding-max-norm", shortened_embedding, [labels(5, classes=8), (8, 3)], smooth=False),
    row("dropout", [(6, 50)], 0.3),
    row("dropout-all", [X], 1.0),
    row("dropout-eval", [X], 0.5, False),
    row("layer_norm", [X], (4, 5)),
    custom("layer_norm-affine", lambda t, F, x, w, b: F.layer_norm(x, (5,), w, b, 1e-2), [X, (5,), (5,)]),
    row("rms_norm", [X], (4, 5)),
    custom("rms_norm-affine", lambda t, F, x, w: F.rms_norm(x, (5,), w, 1e-2), [X, (5,)]),
    custom("batch_norm-training", batch_norm(True), [(3, 4, 2, 5), (4,), (4,)]),
    custom("batch_norm-rows", batch_norm(True), [(9, 4), (4,), (4,)]),
    custom("batch_norm-eval", batch_norm(False), [X, (4,), (4,)]),
    row("batch_norm-plain", [X], None, None, training=True),
    row("normalize"),
    row("normalize-l1", p=1, dim=(0, 2)),
    *(
        each
        for name in ("cross_entropy", "nll_loss")
        for each in (
            class_loss(name, (9, 4)),
            class_loss(f"{name}-single", (4,), reduction="none"),
            class_loss(f"{name}-ignoring", (9, 4), ignore_index=1),
            class_loss(f"{name}-weighted", (9, 4), weighted=True, ignore_index=1),
            class_loss(f"{name}-images", (3, 4, 2, 5), weighted=True, ignore_index=2, reduction="none"),
            class_loss(f"{name}-summed", X, reduction="sum"),
        )
    ),
    class_loss("cross_entropy-smoothed", (9, 4), label_smoothing=0.2),
    class_loss("cross_entropy-smoothed-weighted", X, weighted=True, ignore_index=0, label_smoothing=0.2),
    row("cross_entropy-large", [Input((9, 4), -500, 500), labels(9)], dtypes=WIDE),
    row("cross_entropy-probabilities", [(4, 5), CHANCES]),
    row("cross_entropy-probabilities-weighted", [X, Input(X, 0, 1), Input((4,), 1, 2)], label_smoothing=0.1),
    *(
        row(f"{name}-{reduction}", [X, X], reduction=reduction)
        for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
        for reduction in ("mean", "none")
    ),
    custom("mse_loss-weighted", lambda t, F, x, y, w: F.mse_loss(x, y, weight=w), [X, X, Input(X, 1, 2)]),
    custom("huber_loss-weighted", lambda t, F, x, y, w: F.huber_loss(x, y, "mean", 2.5, w), [X, X, Input(X, 1, 2)]),
    row("smooth_l1_loss-wide", [X, X], reduction="sum", beta=3.0),
    row("smooth_l1_loss-sharp", [X, X], beta=0.0),
    row("binary_cross_entropy", [CHANCES, CHANCES]),
    custom(
        "binary_cross_entropy-weighted",
        lambda t, F, x, y: F.binary_cross_entropy(x, y, t.arange(5).to(x.dtype), reduction="none"),
        [CHANCES, CHANCES],
    ),
    row("binary_cross_entropy_with_logits", [Input((4, 5), -120, 120), CHANCES], reduction="none"),
    custom(
        "binary_cross_entropy_with_logits-weighted",
        lambda t, F, x, y: F.binary_cross_entropy_with_logits(
            x, y, class_weights(t, x)[:, None], pos_weight=t.arange(5).to(x.dtype)
        ),
        [(4, 5), CHANCES],
    ),
    row("kl_div", [(4, 5), CHANCES], reduction="batchmean"),
    row("kl_div-log-target", [X, Input(X, -3, 0)], reduction="none", log_target=True),
    row("scaled_dot_product_attention", HEADS),
    row("scaled_dot_product_attention-causal", [(2, 3, 4), (2, 5, 4), (2, 5, 6)], is_causal=True, scale=0.1),
    row("scaled_dot_product_attention-bias", [*HEADS, (4, 1, 5)]),
    row("scaled_dot_product_attention-dropout", HEADS, dropout_p=0.25, is_causal=True),
    row("scaled_dot_product_attention-grouped", [HEADS[0], (2, 2, 3, 6), (2, 2, 3, 6)], enable_gqa=True),
    custom("scaled_dot_product_attention-mask", attention_with_an_empty_row, [*HEADS, Input((5, 5), dtype="bool")]),
]
