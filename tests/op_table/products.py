from op_table import FLOATS, Row

DTYPES = (*FLOATS, "int64")

RANKS = {
    "vectors": ((4,), (4,)),
    "matrix_vector": ((3, 4), (4,)),
    "vector_matrix": ((4,), (4, 5)),
    "matrices": ((3, 4), (4, 5)),
    "batch_vector": ((2, 3, 4), (4,)),
    "vector_batch": ((4,), (2, 4, 5)),
    "batch_matrix": ((2, 2, 3, 4), (4, 5)),
    "matrix_batch": ((3, 4), (2, 4, 5)),
    "broadcast": ((2, 1, 3, 4), (3, 4, 5)),
    "one_term": ((3, 1), (1, 5)),
}

EQUATIONS = {
    "ij,jk": ((3, 4), (4, 5)),
    "bqhd,bkhd->bhqk": ((2, 3, 2, 4), (2, 5, 2, 4)),
    "...i,...i->...": ((2, 1, 4), (3, 4)),
    "iij->j": ((3, 3, 2),),
    "i,j,jk->ki": ((2,), (3,), (1, 4)),
}


def row(name, call, *inputs):
    return Row(name, call, inputs, DTYPES)


ROWS = [
    *(row(f"matmul_{name}", lambda _, a, b: a @ b, *shapes) for name, shapes in RANKS.items()),
    row("matmul_strided", lambda _, a, b: a[::2, ::2] @ b.expand(5, 3).t(), (4, 6), (3,)),
    Row("matmul_no_terms", lambda _, a, b: a @ b, ((2, 3, 0), (0, 5)), DTYPES, smooth=False),
    row("mm", lambda _, a, b: a.mm(b.t()), (3, 4), (5, 4)),
    row("bmm", lambda _, a, b: a.bmm(b), (2, 3, 4), (2, 4, 5)),
    row("mv", lambda _, a, b: a.mv(b), (3, 4), (4,)),
    row("dot", lambda _, a, b: a.dot(b), (4,), (4,)),
    row("outer", lambda _, a, b: a.outer(b), (3,), (4,)),
    row("addmm", lambda _, x, a, b: (x.addmm(a, b), x.addmm(a, b, beta=0, alpha=2)), (5,), (3, 4), (4, 5)),
    row("addmv", lambda _, x, a, b: x.addmv(a, b, beta=2), (3,), (3, 4), (4,)),
    row("baddbmm", lambda _, x, a, b: x.baddbmm(a, b, beta=3, alpha=-1), (3, 1), (2, 3, 4), (2, 4, 5)),
    *(
        row(f"einsum_{equation}", lambda library, *tensors, text=equation: library.einsum(text, *tensors), *shapes)
        for equation, shapes in EQUATIONS.items()
    ),
]
