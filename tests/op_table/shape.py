"""Rows for `_ops/shape`."""

from op_table import EVERY, Row

CUBOID = ((2, 3, 4),)
MOVED = ("float32", "float64", "int64")
DOUBLE = ("float64",)
BRICK = (4, 6, 2)
ANY, IMAGES = (3, 7), (2, 3, 4, 5)


def row(name, call, inputs=CUBOID, **options):
    return Row(name, call, inputs, MOVED, **options)


def reshaped_in_place(library, x):
    y = x * 2
    y.unsqueeze_(1).transpose_(0, 2).squeeze_()
    return y, y[0].t_() * 3


def splits(torch, x):
    cuts = *x.tensor_split(4, 1), *x.tensor_split([1, -1, 9]), *x.hsplit(2), *x.vsplit([3]), *torch.dsplit(x, 2)
    return *cuts, *x.unsafe_chunk(2), *x.unsafe_split(3), *x.unsafe_split_with_sizes([1, 3])


def stacks(torch, x, vector):
    extended = torch.atleast_1d(vector[0]), *torch.atleast_2d(vector, x), *torch.atleast_3d([vector, x])
    return *extended, torch.dstack([x, x]), torch.block_diag(x, vector, vector[0]), x.diagflat(1)


def turns(torch, x):
    return x.fliplr(), x.flipud(), *(x.rot90(turns, (2, 0)) for turns in range(-1, 3)), torch.fill(x, 2)


def copies(torch, x):
    return (
        *(
            torch.alias_copy(x),
            torch.expand_copy(x, (2, -1, -1, -1)),
            torch.diagonal_copy(x, 1),
            x.narrow_copy(1, 2, 3),
        ),
        *(torch.permute_copy(x, (2, 0, 1)), torch.select_copy(x, 1, -1), torch.slice_copy(x, 1, 1, None, 2)),
        *(torch.squeeze_copy(x[:1]), torch.t_copy(x[0]), torch.transpose_copy(x, 0, 2), torch.unfold_copy(x, 1, 3, 2)),
        *(torch.unsqueeze_copy(x, 1), torch.view_copy(x, (8, 6)), torch.detach_copy(x.detach())),
        *(*torch.split_copy(x, 3), *torch.split_with_sizes_copy(x, [1, 3]), *torch.unbind_copy(x, 2)),
    )


def view_scatters(_, x, vector):
    written = x.select_scatter(vector, 1, -2), x.diagonal_scatter(vector, 1)
    return *written, x.slice_scatter(vector[:, None], 1, 1, 3, 2), (x * 2).fill_diagonal_(3)


def strided(_, x, vector):
    flat = x.flatten() * 2
    windows = flat.as_strided((3, 4), (2, 1)), flat.as_strided((2, 2), (0, 5))
    return *windows, flat.new_ones(12).as_strided_scatter(vector, (4,), (3,))


ROWS = [
    row("view", lambda _, x: x.contiguous().view(4, -1)),
    row("view_as", lambda _, x: x.view_as(x.unsqueeze(1))),
    row("reshape", lambda _, x: (x.reshape(6, 4), x.transpose(0, 1).reshape(-1, 2), x[:, 1].reshape(2, 2, 2))),
    row("reshape_as", lambda _, x, y: x.reshape_as(y), ((2, 6), (3, 4))),
    row("reshape_scalar", lambda _, x: (x.reshape(1, 1).reshape(()), x.flatten()), ((),)),
    row("reshape_empty", lambda _, x: x.reshape(3, -1, 2), ((0, 6),), smooth=False),
    row("flatten", lambda _, x: (x.flatten(), x.flatten(1), x.mT.flatten(0, 1), x.ravel())),
    row("unflatten", lambda _, x: x.unflatten(-1, (-1, 2))),
    row("squeeze", lambda _, x: (x.squeeze(), x.squeeze(0), x.squeeze(1), x.squeeze((0, -1))), ((1, 3, 1),)),
    row("unsqueeze", lambda _, x: (x.unsqueeze(0), x.unsqueeze(-1))),
    row("permute", lambda _, x: x.permute(-1, 0, 1)),
    row("transpose", lambda _, x: (x.transpose(0, -1), x.swapaxes(0, 1), x.mT, x[0].t(), x[1].T)),
    row("movedim", lambda _, x: (x.movedim(0, -1), x.movedim((0, 2), (1, 0)))),
    row("expand", lambda _, x: (x.expand(2, -1, 4), x.expand_as(x * x.t()), x.broadcast_to((3, 0))), ((3, 1),)),
    row("broadcast_tensors", lambda library, x, y: library.broadcast_tensors(x, y), ((3, 1), (4,))),
    row("select", lambda _, x: x.select(1, -1)),
    row("narrow", lambda _, x: (x.narrow(2, -3, 2), x.narrow(0, 2, 0))),
    row("diagonal", lambda _, x: (x.diagonal(), x.diagonal(1, 1, 2), x.diagonal(-1, 2, 0), x.diagonal(9))),
    row("unfold", lambda _, x: (x.unfold(1, 3, 1), x.unfold(1, 2, 3), x.unfold(0, 2, 1)), ((3, 7),)),
    row("split", lambda _, x: (*x.split(3, -1), x.split([1, 0, 2], 1)[2])),
    row("chunk", lambda _, x: x.chunk(3, 2)),
    row("unbind", lambda _, x: (*x.unbind(1)[1:], *x)),
    row("reshaped_in_place", reshaped_in_place),
    row("cat", lambda library, x, y: library.cat([x, y, x], -1), ((2, 3), (2, 1))),
    row("cat_promoting", lambda library, x: library.cat([x, x.double(), library.empty(0)], 1)),
    row("stack", lambda library, x, y: [library.stack([x, y], dim) for dim in (0, 1, -1)], ((2, 3), (2, 3))),
    row("stack_scalars", lambda library, x, y: library.stack([x, y]), ((), ())),
    row("hstack", lambda library, x: (library.hstack([x, x]), library.hstack([x[0], x[1, 0]])), ((2, 3),)),
    row("vstack", lambda library, x: (library.vstack([x, x[0]]), library.column_stack([x, x[:, 0]])), ((2, 3),)),
    row("flip", lambda _, x: (x.flip(0, -1), x.flip(()), x[0, 0, 0].flip(0), x[:0].flip(1))),
    row("roll", lambda _, x: (x.roll(5), x.roll((1, -1), (1, 2)), x.roll(3, 1))),
    row("repeat", lambda _, x: (x.repeat(2, 1, 3), x.repeat(1, 1), x.tile((2,))), ((2, 3),)),
    row("repeat_interleave", lambda _, x: (x.repeat_interleave(2), x.repeat_interleave(3, dim=1))),
    row("repeat_interleave_each", lambda library, x: x.repeat_interleave(library.tensor([2, 0, 1]), 1), native=False),
    row("meshgrid", lambda library, x, y: library.meshgrid(x, y, x, indexing="xy"), ((2,), (3,))),
    row("diag", lambda _, x: (x.diag(1), x[0].diag(-1), x.diag_embed(1, 0, 2)), ((3, 4),)),
    row("pad", lambda library, x: library.nn.functional.pad(x, (1, -2, 0, 2), value=3)),
    *(
        Row(f"pad_{mode}", lambda library, x, mode=mode: library.nn.functional.pad(x, (2, -1, 1, 2), mode), CUBOID)
        for mode in ("reflect", "replicate", "circular")
    ),
    Row("tensor_split", splits, (BRICK,), DOUBLE),
    Row("dstack_and_block_diag", stacks, ((2, 3), (4,)), DOUBLE),
    Row("rot90", turns, (BRICK,), DOUBLE),
    Row("view_copies", copies, (BRICK,), DOUBLE),
    Row("view_scatters", view_scatters, ((4, 6), (4,)), DOUBLE),
    Row("as_strided", strided, ((3, 4), (4,)), DOUBLE),
    Row("clone", lambda t, x: (x.clone(), x.clone(memory_format=t.channels_last)), (IMAGES,), EVERY),
    Row("contiguous", lambda _, x: (x.contiguous(), x.t().contiguous()), (ANY,), EVERY),
    Row("to", lambda t, x: (x.to(t.float64), x.to("cpu"), x.to(x, copy=True), x.double()), (ANY,), EVERY),
    Row("to_narrower", lambda _, x: (x.float(), x.long(), x.int(), x.char(), x.bool()), (ANY,), EVERY, smooth=False),
    Row("copy_", lambda _, x, y: x.clone().copy_(y), (ANY, (7,)), EVERY),
    Row("fill_", lambda _, x, y: (x.clone().fill_(3), x.clone().fill_(y), x.clone().zero_()), (ANY, ()), EVERY),
]
