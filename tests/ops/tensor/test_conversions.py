import operator
import pickle

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import errors
from rushlight._tracing.tracer import Tracer


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32"])
def test_python_numbers(dtype):
    def converted(library):
        x = library.tensor([[2.7]]).to(getattr(library, dtype))
        results = [x.item(), x.tolist()[0][0], x[0, 0].tolist(), bool(x), int(x), float(x), f"{x[0, 0]:.2f}", f"{x}"]
        return [(type(each), each) for each in results]

    assert converted(rushlight) == converted(torch)


@pytest.mark.parametrize(
    ("convert", "error"),
    [
        (lambda x: x.item(), RuntimeError),
        (bool, RuntimeError),
        (float, ValueError),
        (lambda x: operator.index(x[0]), TypeError),
        (lambda x: f"{x:.2f}", TypeError),
        (lambda x: x.bfloat16().numpy(), TypeError),
        (lambda x: x.requires_grad_().numpy(), RuntimeError),
        (lambda x: np.asarray(x.requires_grad_()), RuntimeError),
        (lambda x: np.from_dlpack(x.requires_grad_()), BufferError),
    ],
)
def test_refused_conversions(convert, error):
    for library in (torch, rushlight):
        with pytest.raises(error):
            convert(library.ones(2))


def test_an_integer_tensor_is_an_index():
    assert "abc"[rushlight.tensor(1)] == "b"


@pytest.mark.parametrize("export", [lambda x: x.numpy(), np.asarray, np.from_dlpack, torch.from_dlpack])
def test_exports_share_memory(export):
    x = rushlight.zeros(2, 3)
    exported = export(x.t()[1:])
    x[1, 2] = 5
    assert exported.tolist() == [[0, 0], [0, 5]]


def test_from_dlpack_shares_memory():
    source = torch.zeros(2, 3)
    rushlight.from_dlpack(source.t())[2, 1] = 5
    assert source[1, 2] == 5


def test_np_array_copies():
    x = rushlight.zeros(2)
    assert not np.shares_memory(np.array(x), x.numpy())
    assert np.asarray(x, np.int8).dtype == np.int8


@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_mixing_with_numpy_gives_tensors():
    def mixed(library):
        x = library.tensor([1.0, 2.0])
        return [np.float64(2) * x, x - np.float32(1), x * np.ones(2), np.exp(x), np.int64(1) < x]

    assert_same(mixed(rushlight), mixed(torch))
    assert (np.ones(2) - rushlight.ones(2)).dtype is rushlight.float64


def test_data_ptr_follows_the_offset():
    x = rushlight.zeros(4)
    assert x[1:].data_ptr() - x.data_ptr() == 4


def test_repr_shows_history():
    def shown(library):
        x = library.tensor([1.0, 2.5], requires_grad=True)
        return [repr(x), str(x * x), repr(x.exp()), repr(x.detach().double()), repr(x > 1)]

    assert shown(rushlight) == shown(torch)


def test_a_tensor_without_values_prints_but_cannot_be_read():
    x = Tracer("graph").argument(rushlight.ones(1)._layout)
    assert repr(x) == "tensor(..., size=(1,), dtype=torch.float32)"
    with pytest.raises(errors.CaptureError, match="needs values"):
        x.item()


def test_to_gives_the_tensor_itself_when_nothing_changes():
    x = rushlight.ones(2)
    for same in (x.to("cpu"), x.to(x.device, x.dtype, True), x.to(x), x.to(dtype=None), x.float(), x.cpu()):
        assert same is x
    assert x.to(copy=True) is not x
    assert x.to(float).dtype is x.to(device="cpu", dtype=rushlight.double).dtype is rushlight.float64
    for move in (lambda: x.to("cuda"), x.cuda, lambda: rushlight.tensor(1, device="cuda:0")):
        with pytest.raises(errors.DeviceError, match="is not available"):
            move()


def test_memory_formats():
    def strides(t):
        x = t.zeros(2, 3, 4, 5)
        last = x.contiguous(memory_format=t.channels_last)
        made = [last, last.clone(), last.double(), last + 1, last.contiguous(), last[..., ::2].clone()]
        made += [t.zeros_like(last), t.ones_like(last, memory_format=t.contiguous_format)]
        made += [x.to(memory_format=t.channels_last), t.empty(x.shape, memory_format=t.channels_last)]
        return [
            (each.stride(), each.is_contiguous(), each.is_contiguous(memory_format=t.channels_last)) for each in made
        ]

    assert strides(rushlight) == strides(torch)


def test_a_dlpack_capsule_shares_memory():
    source = torch.arange(6.0).view(2, 3).t()
    rushlight.from_dlpack(torch.utils.dlpack.to_dlpack(source)).add_(1)
    assert source.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_views_tell_their_base_and_storage():
    def facts(library):
        x = library.zeros(3, 4)
        view = x[1:].t()
        storage, address = view.untyped_storage(), x.data_ptr()
        shared = [each.untyped_storage().data_ptr() == address for each in (view, view.clone())]
        return x._base, view._base is x, storage.nbytes(), storage.size(), len(storage), shared

    assert facts(rushlight) == facts(torch)


@pytest.mark.parametrize(
    "make",
    [
        *(reversed, lambda x: x.__rdiv__(2), lambda x: x.sum(), lambda x: x.mean(), lambda x: x.softmax(0)),
        *(lambda x: x.reshape(-1), lambda x: x.sum().type_as(x), lambda x: x.detach().max(1)),
        *(lambda x: x.detach().sort(), lambda x: pickle.loads(pickle.dumps(x.detach().topk(1)))),
    ],
)
def test_results_print_as_pytorchs(make):
    def text(library):
        shown = repr(make(library.tensor([[1.0, 2.0], [4.0, 8.0]], requires_grad=True)))
        return shown.replace("DivBackward", "MulBackward")  # PyTorch divides a number by way of a reciprocal

    assert text(rushlight) == text(torch)


@pytest.mark.parametrize("dtype", ["int32", "uint8", "bfloat16", "int64", "float32"])
def test_a_view_in_another_dtype_shares_the_bytes(dtype):
    def viewed(library):
        x = library.arange(24.0).view(3, 8)
        alias = x[1:, 2:6].view(getattr(library, dtype))
        alias[0, 0] = 1
        return x.view(library.int32), alias, library.tensor([*alias.stride(), x._version])

    assert_same(viewed(rushlight), viewed(torch))


def test_a_view_in_a_wider_dtype_needs_whole_elements():
    with pytest.raises(errors.ShapeError, match=r"whole elements of torch\.int64"):
        rushlight.ones(3).view(rushlight.int64)


def test_a_compiled_view_in_another_dtype_runs_eagerly():
    bits = rushlight.compile(lambda x: (x * 2).view(rushlight.int32))
    with pytest.warns(UserWarning, match=r"view\(dtype\)"):
        found = [bits(rushlight.tensor(float(number))).item() for number in range(6)]
    assert found == (np.arange(6, dtype=np.float32) * 2).view(np.int32).tolist()


def test_another_librarys_array_is_copied():
    for foreign in (torch.tensor(2.5), torch.arange(6, dtype=torch.int16).view(2, 3)):
        assert_same(rushlight.tensor(foreign), foreign)


@pytest.mark.parametrize("rows", [0, 2])
def test_a_batch_can_be_joined_in_new_shared_memory(rows):
    def joined(torch):
        part = torch.arange(rows * 3.0).view(rows, 3)
        storage = part.untyped_storage()._new_shared(2 * part.numel() * part.element_size(), device=part.device)
        torch.cat([part, -part], out=part.new(storage).resize_(2 * rows, 3))
        return part.new(storage).tolist()

    assert joined(rushlight) == joined(torch)
