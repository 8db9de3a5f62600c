"""Rows for `_ops/nn/embedding.py`."""

from op_table import Input
from op_table.nn import custom, double_custom, labels, row

MATRIX = (4, 6)


def shortened_embedding(t, F, indices, weight):
    table = weight.detach().clone()
    return F.embedding(indices, table, max_norm=3.5), table


def bag(mode, weighted=False, **flags):
    def call(t, F, indices, table, factors):
        options = {"per_sample_weights": factors} if weighted else {"padding_idx": 1}
        return F.embedding_bag(indices, table, t.tensor([0, 3, 3, 4]), mode=mode, **options)

    return double_custom(f"embedding_bag-{mode}", call, [Input((7,), 0, 4, "int64"), MATRIX, (7,)], **flags)


ROWS = [
    row("embedding", [labels(3, 5), (4, 6)]),
    row("embedding-scalar", [labels(), (4, 6)]),
    row("embedding-padded", [labels(3, 5), (4, 6)], padding_idx=-2, smooth=False),
    row("embedding-by-frequency", [labels(3, 5), (4, 6)], scale_grad_by_freq=True, smooth=False),
    custom("embedding-max-norm", shortened_embedding, [labels(5, classes=8), (8, 3)], smooth=False),
    bag("sum", weighted=True),
    bag("mean"),
    bag("max", native=False),
]
