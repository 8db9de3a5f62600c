import random
import tracemalloc

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight

SHAPE = (3, 3, 3, 3)
ITEMS = [
    *(0, -1, np.int64(1), None, ..., True, False),
    *(slice(None), slice(1, None), slice(None, -1, 2), slice(2, 1), slice(np.int32(-9), 9)),
    *([2, 0], [[1], [-1]], [True, False, True], np.array([0, 1])),
    *(np.array(2), np.array([1], np.int32), np.eye(3, dtype=bool), np.array(True)),
]


def block(library):
    return library.arange(81.0).reshape(SHAPE)


def keys(count):
    """Each is a function of the library, since some of the arrays in it are to be tensors."""
    chooser = random.Random(0)
    for _ in range(count):
        items = [(chooser.choice(ITEMS), chooser.random() < 0.7) for _ in range(chooser.randint(1, 4))]
        if sum(item is ... for item, _ in items) < 2:
            yield lambda library, items=items: tuple(
                library.from_numpy(item) if isinstance(item, np.ndarray) and (convert or item.ndim != 1) else item
                for item, convert in items
            )


def test_random_keys_read_and_write_what_they_do_in_pytorch():
    def run(library, key):
        x, written = block(library), block(library)
        try:
            picked = x[key]
        except IndexError:
            return []
        written[key] = -picked
        x[key] = 0.5
        return [picked, written, x]

    for key in keys(1500):
        assert_same(run(rushlight, key(rushlight)), run(torch, key(torch)))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, _: x[3],
        lambda x, _: x[0, 0, 0, 0, 0],
        lambda x, _: x[::-1],
        lambda x, _: x[1.0],
        lambda x, _: x[{}],
        lambda x, index: x[index(3)],
        lambda x, index: x[:, index([-4])],
        lambda x, index: x[index([0.0])],
        lambda x, index: x[index([True, False])],
        lambda x, index: x[index([0, 1]), index([0, 1, 2])],
        lambda x, index: x.__setitem__(0, [1, 2, 3]),
        lambda x, index: x.__setitem__(0, x),
        lambda x, index: x.__setitem__(index([0, 1]), x),
        lambda x, index: x.__setitem__(index([0, 1, 2]), x.double()),
        lambda x, index: x.index_select(0, index([-1])),
        lambda x, index: x.index_select(1, index([3])),
        lambda x, index: x.index_add(0, index([3]), x[:1]),
        lambda x, index: x.index_add(0, index([0]), x),
        lambda x, index: x.index_copy(0, index([-1]), x[:1]),
        lambda x, index: x.index_fill(0, index([-4]), 1),
        lambda x, index: x.take(index([81])),
        lambda x, index: x[0, 0].gather(0, index([[-1]])),
        lambda x, index: x[0, 0].gather(0, index([0])),
        lambda x, index: x[0, 0].scatter(1, index([[3]]), 1),
        lambda x, index: x[0, 0].scatter_add(1, index([[0, 1]]), x[0, 0, :, :1]),
    ],
)
def test_bad_indices_raise_what_pytorch_raises(call):
    with pytest.raises((RuntimeError, IndexError, TypeError, ValueError)) as expected:
        call(block(torch), torch.tensor)
    with pytest.raises(expected.type):
        call(block(rushlight), rushlight.tensor)


def test_the_error_names_the_bad_index():
    with pytest.raises(IndexError, match="index -7 is out of bounds for dimension 1 with size 3"):
        block(rushlight)[:, [0, -7, 5]]


def test_assignment_reads_overlapping_values_before_it_writes():
    x = rushlight.arange(4)
    x[[1, 2, 3, 0]] = x
    assert x.tolist() == [3, 0, 1, 2]
    x.index_add_(0, x, x)
    assert x.tolist() == [3, 1, 3, 5]


def test_the_last_of_several_writes_to_one_place_stays():
    index = rushlight.tensor([[0, 1], [0, 0]]).t()
    assert rushlight.zeros(2).index_put((index,), rushlight.tensor([[1.0, 2.0], [3.0, 4.0]])).tolist() == [4, 3]


def test_writes_at_indices_do_not_copy_the_base():
    base, index, rows = rushlight.zeros(1000, 1000), rushlight.tensor([1, 5]), rushlight.ones(2, 1000)
    tracemalloc.start()
    try:
        base[index] = rows
        base[:, index] = 2
        base.index_add_(0, index, rows)
        base.scatter_(1, index[None], 3)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < base.numel()
    assert base[:2, :2].tolist() == [[0, 3], [2, 3]]


def test_a_compiled_index_is_checked_on_every_call():
    x = block(rushlight)
    pick = rushlight.compile(lambda index: x[index].clone(), fullgraph=True)
    for position in (0, 1, 2, -1, -3):
        assert_same(pick(rushlight.tensor(position)), x[position])
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        pick(rushlight.tensor(3))


def test_a_row_is_a_view_under_compile_also_after_its_source_changed():
    def step(x, index):
        row = x[index]
        x.add_(1)
        row[0] = 5

    compiled, ours, theirs = rushlight.compile(step, fullgraph=True), block(rushlight), block(torch)
    for position in (1, 0, 2, 1, -1):
        compiled(ours, rushlight.tensor(position))
        step(theirs, torch.tensor(position))
        assert_same(ours, theirs)
    assert compiled.stats.native_calls > 0


def test_an_index_with_no_dimensions_gives_a_view():
    def written(library):
        x, one = block(library), library.tensor(1)
        row = x[one]
        x[one][one] = -1
        x.mul_(2)
        return x, row

    assert_same(written(rushlight), written(torch))
