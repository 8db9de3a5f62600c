"""The rarer activations and dropouts, distances, and losses over margins and likelihoods."""

from op_table import Input, Row
from op_table.nn_images import row

X = (4, 6)
SIGNS = Input((4,), 0, 2, "int64")


def custom(name, call, inputs, dtypes=("float64",), **flags):
    return Row(f"nn.{name}", lambda t, *tensors: call(t, t.nn.functional, *tensors), tuple(inputs), dtypes, **flags)


def each_of(*names):
    """Several functions of one tensor in one row, which is compiled once."""
    return custom("+".join(names), lambda t, F, x: [getattr(F, name)(x) for name in names], [X])


def dropouts(t, F, x):
    channels = F.dropout1d(x[0], 0.3), F.dropout2d(x, 0.3), F.dropout3d(x, 0.3)
    return *channels, F.alpha_dropout(x, 0.3, True), F.feature_alpha_dropout(x, 0.3, True)


def in_place(t, F, x):
    calls = {"relu": (), "elu": (), "selu": (), "celu": (2,), "leaky_relu": (), "hardtanh": (0, 3), "threshold": (1, 2)}
    copies = [x * 1 for _ in calls]
    for (name, args), copy in zip(calls.items(), copies, strict=True):
        assert getattr(F, f"{name}_")(copy, *args) is copy
    return copies


def signed_losses(t, F, x, y, bits):
    signs = bits * 2 - 1
    return (
        F.margin_ranking_loss(x, y, signs[:, None], 0.5),
        F.hinge_embedding_loss(x, signs[:, None], reduction="sum"),
        F.cosine_embedding_loss(x, y, signs, reduction="none"),
        F.soft_margin_loss(x, signs[:, None].expand(X).to(x.dtype)),
        F.multilabel_soft_margin_loss(x, bits[:, None], y),
    )


def bag(mode, weighted=False, **flags):
    def call(t, F, indices, table, factors):
        options = {"per_sample_weights": factors} if weighted else {"padding_idx": 1}
        return F.embedding_bag(indices, table, t.tensor([0, 3, 3, 4]), mode=mode, **options)

    return custom(f"embedding_bag-{mode}", call, [Input((7,), 0, 4, "int64"), X, (7,)], **flags)


def transcription(t, F, x, labels):
    return F.ctc_loss(x.log_softmax(2), labels, (7, 5, 6), (3, 2, 0), 3, "none")


ROWS = [
    each_of("selu", "celu", "hardswish", "hardshrink", "softshrink"),
    each_of("tanhshrink", "softsign", "glu", "rrelu", "gumbel_softmax"),
    custom("activations-in-place", in_place, [X]),
    row("hardsigmoid", [X], dtypes=("float32",)),
    row("softmin", [X], 0),
    row("prelu", [(2, 3, 4), (3,)]),
    custom("gumbel_softmax-hard", lambda t, F, x: F.gumbel_softmax(x, 0.5, True), [X], ("float32",), native=False),
    custom("dropouts", dropouts, [(3, 4, 2, 2)]),
    row("cosine_similarity", [(4, 1), X]),
    row("pairwise_distance", [X, X], 3),
    row("pdist", [X]),
    row("bilinear", [(2, 3), (2, 4), (5, 3, 4), (5,)]),
    custom("signed-losses", signed_losses, [X, X, SIGNS]),
    row("multi_margin_loss", [X, Input((4,), 0, 6, "int64")], 2),
    row("multilabel_margin_loss", [X, Input(X, -1, 6, "int64")], reduction="none"),
    row("triplet_margin_loss", [X, X, X], swap=True),
    row("poisson_nll_loss", [Input(X, 0.5, 3), Input(X, 0.2, 4)], False, True),
    row("gaussian_nll_loss", [X, X, Input((4, 1), 0.5, 2)]),
    row("linear_cross_entropy", [X, (3, 6), Input((4,), 0, 3, "int64")]),
    bag("sum", weighted=True),
    bag("mean"),
    bag("max", native=False),
    custom("ctc_loss", transcription, [(7, 3, 4), Input((5,), 0, 3, "int64")], ("float32",), native=False),
]
