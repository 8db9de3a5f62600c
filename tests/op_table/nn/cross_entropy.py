"""Rows for `_ops/nn/cross_entropy.py`."""

from op_table import Input
from op_table.nn import X, custom, double_row, labels, row

WIDE = ("float32", "float64")
CHANCES = Input((4, 5), 0.05, 0.95)
MATRIX = (4, 6)


def class_weights(t, x):
    return t.arange(1, 5).to(x.dtype) / 2


def class_loss(name, shape, weighted=False, **kwargs):
    def call(t, F, x, target):
        if x.ndim == 4:  # PyTorch cannot differentiate nll_loss of a transposed image
            x = x.contiguous()
        return getattr(F, name.partition("-")[0])(x, target, class_weights(t, x) if weighted else None, **kwargs)

    return custom(name, call, [shape, labels(*shape[:1][: len(shape) - 1], *shape[2:])])


ROWS = [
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
    double_row("linear_cross_entropy", [MATRIX, (3, 6), Input((4,), 0, 3, "int64")]),
]
