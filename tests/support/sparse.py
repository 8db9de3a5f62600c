"""Sparse samples, and what can be compared of a tensor of any layout."""

LAYOUTS = ["uncoalesced", "coo", "csr", "csc"]
INDICES = [[2, 0, 2, 1, 0, 3], [1, 0, 1, 2, 4, 0]]
QUIET = "ignore:.*Sparse:UserWarning"
"""PyTorch warns that its compressed layouts are in beta, and that it checks no indices."""


def in_layout(matrix, layout):
    if layout == "uncoalesced":
        return matrix
    return matrix.coalesce() if layout == "coo" else getattr(matrix, f"to_sparse_{layout}")()


def sample(t, layout, values=None):
    """A 5 by 5 matrix with an empty row, an empty column, and two values in one place."""
    return in_layout(t.sparse_coo_tensor(INDICES, t.randn(6) if values is None else values, (5, 5)), layout)


def seen(x):
    """The layout, the elements and the places that have entries."""
    if str(x.layout) == "torch.strided":
        return [x]
    return [str(x.layout), x.detach().to_dense(), x.detach().to_sparse_coo().coalesce().indices()]
