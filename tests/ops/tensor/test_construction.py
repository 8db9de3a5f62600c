import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import errors

GRID = np.arange(24.0).reshape(4, 6)
DATA = [
    *(3, 2.5, True, [], [[], []], [1, True], [[1, 2.5]], (1, 2), range(4), 2**62),
    *(np.float64(1), np.int16(3), [np.float64(1), 2.0], [np.int32(1), 2], [np.float16(1), 2], [np.bool_(True)]),
    *(GRID, GRID.T, GRID[::2, 1::2], GRID.astype(np.uint8), [GRID[0].astype(np.float32)] * 2),
]


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list of numpy")
@pytest.mark.parametrize("dtype", [None, "bfloat16", "float64"])
@pytest.mark.parametrize("data", DATA, ids=lambda data: type(data).__name__)
def test_tensor_reads_data_as_pytorch_does(data, dtype):
    got, expected = (each.tensor(data, dtype=dtype and getattr(each, dtype)) for each in (rushlight, torch))
    assert_same(got, expected)
    assert got.stride() == expected.stride()


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64"])
@pytest.mark.parametrize("data", [[-2.7, 0.5, 0, True], -GRID / 5], ids=["list", "array"])
def test_tensor_truncates_floats(data, dtype):
    assert_same(*(each.tensor(data, dtype=getattr(each, dtype)) for each in (rushlight, torch)))


def test_tensor_copies_and_drops_history():
    array, source = np.ones(2), rushlight.ones(2, requires_grad=True)
    copies = rushlight.tensor(array), rushlight.tensor(source)
    for each in copies:
        each.zero_()
    assert array.tolist() == source.tolist() == [1, 1]
    assert rushlight.tensor([source[0], 2]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1, 2], [3]], None, ValueError),
        (["1"], None, (TypeError, ValueError)),
        ("1", None, TypeError),
        ([None], None, RuntimeError),
        ({1: 2}, None, RuntimeError),
        ([300], "uint8", RuntimeError),
        ([2**70], None, (RuntimeError, ValueError)),
        ([float("nan")], "int64", (RuntimeError, ValueError)),
        (np.array(["1"]), None, TypeError),
    ],
)
def test_tensor_refuses_bad_data(data, dtype, error):
    for library in (torch, rushlight):
        with pytest.raises(error):
            library.tensor(data, dtype=dtype and getattr(library, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, ml_dtypes.bfloat16])
@pytest.mark.parametrize("select", [lambda a: a, lambda a: a.T, lambda a: a[1:, ::2], lambda a: a[2, 3, ...]])
def test_from_numpy_shares_memory(select, dtype):
    whole = GRID.astype(dtype)
    array = select(whole)
    tensor = rushlight.from_numpy(array)
    assert tensor.stride() == tuple(stride // array.itemsize for stride in array.strides)
    tensor.add_(1)
    expected = GRID.copy()
    select(expected)[...] += 1
    np.testing.assert_array_equal(whole.astype(float), expected)


def test_reversed_arrays_are_copied_or_refused():
    with pytest.raises(ValueError, match="negative"):
        rushlight.from_numpy(GRID[::-1])
    assert rushlight.as_tensor(GRID[::-1]).tolist() == rushlight.tensor(GRID[::-1]).tolist() == GRID[::-1].tolist()


def test_a_read_only_array_is_never_written():
    with pytest.raises(ValueError, match="read-only"), pytest.warns(UserWarning, match="not writable"):
        rushlight.from_numpy(np.frombuffer(bytes(8))).add_(1)


def test_as_tensor_and_asarray_share_unless_they_must_copy():
    array, x = np.ones(3), rushlight.ones(3, requires_grad=True)
    assert rushlight.as_tensor(x) is x
    assert rushlight.as_tensor(x, rushlight.float64).grad_fn is not None
    assert np.shares_memory(rushlight.as_tensor(array).numpy(), array)
    assert np.shares_memory(rushlight.asarray(array, copy=False).numpy(), array)
    assert not np.shares_memory(rushlight.asarray(array, copy=True).numpy(), array)
    assert rushlight.asarray(bytearray(b"ab"), dtype=rushlight.uint8).tolist() == [97, 98]
    with pytest.raises(ValueError, match="without a copy"):
        rushlight.asarray(array, dtype=rushlight.float32, copy=False)


@pytest.mark.parametrize("name", ["Tensor", "FloatTensor", "LongTensor", "BoolTensor"])
def test_constructors(name):
    def made(library):
        make = getattr(library, name)
        empty = [make(), make(2, 3), make(library.Size([4]))]
        return [make([[1, 0]]), make((1, 0)), make(np.array([1, 0])), *(each.zero_() for each in empty)]

    assert_same(made(rushlight), made(torch))


def test_tensor_types():
    x = rushlight.ones(2)
    assert isinstance(x, rushlight.FloatTensor) and not isinstance(x, rushlight.LongTensor)
    assert x.type(rushlight.LongTensor).dtype is x.type("torch.LongTensor").dtype is x.type(rushlight.long).dtype
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        assert x.to(getattr(rushlight, name)).type() == torch.ones(2, dtype=getattr(torch, name)).type()
    with pytest.raises(ValueError, match="CPU tensor type"):
        x.type("torch.cuda.FloatTensor")


class Labelled(rushlight.Tensor):
    def __new__(cls, data, label):
        return super().__new__(cls, data)

    def __init__(self, data, label):
        self.label = label


def test_subclasses():
    source = rushlight.ones(2, requires_grad=True)
    labelled = Labelled(source, "ones")
    assert (type(labelled), type(source), labelled.label) == (Labelled, rushlight.Tensor, "ones")
    (labelled + source.as_subclass(Labelled)).sum().backward()
    assert source.grad.tolist() == [2, 2]


DUPLICATORS = [copy.deepcopy, *(lambda each, p=p: pickle.loads(pickle.dumps(each, p)) for p in (2, 5))]


@pytest.mark.parametrize("duplicate", DUPLICATORS)
@pytest.mark.parametrize("dtype", [rushlight.int64, rushlight.bfloat16])
def test_copies_share_storage_as_their_originals_do(duplicate, dtype):
    whole = rushlight.arange(6, dtype=dtype).view(2, 3)
    new_whole, new_column = duplicate([whole, whole[:, 1]])
    new_column.zero_()
    assert new_whole.tolist() == [[0, 0, 2], [3, 0, 5]]
    assert whole.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (new_column.dtype, new_column.stride()) == (dtype, (3,))


@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_copies_keep_class_attributes_and_requires_grad(duplicate):
    twin = duplicate(Labelled([1.0, 2.0], ["a"]).requires_grad_())
    assert (type(twin), twin.label, twin.requires_grad, twin.tolist()) == (Labelled, ["a"], True, [1, 2])


def test_deepcopy_copies_the_gradient_and_refuses_history():
    x = rushlight.ones(2, requires_grad=True)
    (x * 3).sum().backward()
    twin = copy.deepcopy(x)
    x.grad.zero_()
    assert twin.grad.tolist() == [3, 3]
    with pytest.raises(errors.AutogradError, match="no history"):
        copy.deepcopy(x * 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.zeros(-1),
        lambda t: t.full((2,), 300, dtype=t.uint8),
        lambda t: t.arange(0, 5, -1),
        lambda t: t.arange(0, 5, 0),
        lambda t: t.arange(t.inf),
        lambda t: t.linspace(0, 1, -1),
        lambda t: t.eye(-1),
        lambda t: t.ones(3).tril(),
        lambda t: t.ones(3).fill_(t.ones(1)),
        lambda t: t.ones(3).contiguous(memory_format=t.channels_last),
        lambda t: t.tensor([1], requires_grad=True),
    ],
)
def test_bad_arguments(call):
    for library in (torch, rushlight):
        with pytest.raises(RuntimeError):
            call(library)


def test_an_expanded_tensor_can_be_filled():
    assert rushlight.zeros(2, 1).expand(2, 3).fill_(4).tolist() == [[4] * 3] * 2


@pytest.mark.parametrize("data", [2**63, [2**63], [[-(2**63) - 1]]])
def test_an_integer_beyond_int64_is_a_value_error(data):
    with pytest.raises(ValueError, match="Overflow"):
        torch.tensor(data)
    with pytest.raises(ValueError, match="does not fit in") as caught:
        rushlight.tensor(data)
    assert isinstance(caught.value, rushlight.errors.DTypeError)
