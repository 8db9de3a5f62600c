"""Rows for `_ops/nn/losses.py`."""

from op_table import Input
from op_table.nn import X, custom, double_custom, double_row, row

CHANCES = Input((4, 5), 0.05, 0.95)
MATRIX = (4, 6)
SIGNS = Input((4,), 0, 2, "int64")


def signed_losses(t, F, x, y, bits):
    signs = bits * 2 - 1
    return (
        F.margin_ranking_loss(x, y, signs[:, None], 0.5),
        F.hinge_embedding_loss(x, signs[:, None], reduction="sum"),
        F.cosine_embedding_loss(x, y, signs, reduction="none"),
        F.soft_margin_loss(x, signs[:, None].expand(MATRIX).to(x.dtype)),
        F.multilabel_soft_margin_loss(x, bits[:, None], y),
    )


def transcription(t, F, x, labels):
    return F.ctc_loss(x.log_softmax(2), labels, (7, 5, 6), (3, 2, 0), 3, "none")


ROWS = [
    *(
        row(f"{name}-{reduction}", [X, X], reduction=reduction)
        for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
        for reduction in ("mean", "none")
    ),
    custom("mse_loss-weighted", lambda t, F, x, y, w: F.mse_loss(x, y, weight=w), [X, X, Input(X, 1, 2)]),
    custom("huber_loss-weighted", lambda t, F, x, y, w: F.huber_loss(x, y, "mean", 2.5, w), [X, X, Input(X, 1, 2)]),
    row("smooth_l1_loss-wide", [X, X], reduction="sum", beta=3.0),
    row("smooth_l1_loss-sharp", [X, X], beta=0.0),
    row("kl_div", [(4, 5), CHANCES], reduction="batchmean"),
    row("kl_div-log-target", [X, Input(X, -3, 0)], reduction="none", log_target=True),
    double_custom("signed-losses", signed_losses, [MATRIX, MATRIX, SIGNS]),
    double_row("multi_margin_loss", [MATRIX, Input((4,), 0, 6, "int64")], 2),
    double_row("multilabel_margin_loss", [MATRIX, Input(MATRIX, -1, 6, "int64")], reduction="none"),
    double_row("triplet_margin_loss", [MATRIX, MATRIX, MATRIX], swap=True),
    double_row("poisson_nll_loss", [Input(MATRIX, 0.5, 3), Input(MATRIX, 0.2, 4)], False, True),
    double_row("gaussian_nll_loss", [MATRIX, MATRIX, Input((4, 1), 0.5, 2)]),
    double_custom(
        "ctc_loss", transcription, [(7, 3, 4), Input((5,), 0, 3, "int64")], dtypes=("float32",), native=False
    ),
]
