import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from support.comparison import assert_same
from support.compiled import twins

import rushlight
from rushlight._ir import control  # noqa: F401  (declares its ops)
from rushlight.errors import AutogradError, DomainError, DTypeError, ShapeError, TransformError

DTYPES = ["bool", "int64", "float32", "float64", "complex64", "complex128"]


def under_both(program):
    results = []
    for library in (rushlight, torch):
        library.manual_seed(0)
        results.append(program(library))
    return results


def test_promotion():
    def dtypes(library):
        tensors = [library.ones(shape, dtype=getattr(library, name)) for name in DTYPES for shape in ((), (2,))]
        return [str((x * y).dtype) for x, y in itertools.product(tensors, [*tensors, 1j, 1.5, np.complex128(2)])]

    assert_same(*under_both(dtypes))


def test_construction():
    def made(t):
        data = [t.tensor([1, 2j]), t.tensor(1j, dtype=t.cdouble), t.as_tensor(np.array([1j])), t.full((2,), 1 - 1j)]
        ranges = [t.linspace(0, 1j, 3), t.logspace(0, 1.5, 3, dtype=t.cfloat), t.eye(2, dtype=t.cfloat)]
        drawn = [draw(size, dtype=t.cfloat) for draw in (t.rand, t.randn) for size in (3, 20)]
        others = [t.ones(2).cfloat(), t.randn_like(t.ones(3, 4, dtype=t.cdouble)), t.empty(9).cdouble().normal_(1, 2)]
        others.append(t.tensor([complex("nan+1j"), complex("2-infj")]).nan_to_num(3, 4, 5))
        return [*data, *ranges, *drawn, *others, data[1].item(), data[0].tolist(), complex(data[1]), data[0].type()]

    assert_same(*under_both(made))


@pytest.mark.parametrize("dtype", ["cfloat", "cdouble"])
def test_printing(dtype):
    def texts(t):
        data = [1j, [], [1 + 2j, -30 - 4j], [1e-6 + 1j, complex("nan+infj")], [[0.5 - 10.25j, 100 + 0j]] * 2]
        tensors = [t.tensor(each, dtype=getattr(t, dtype)) for each in data]
        return list(map(repr, tensors + [t.arange(size) * (1.5 - 1j) for size in (30, 2000)]))

    assert_same(*under_both(texts))


def test_views_share_memory_in_both_directions():
    array = np.array([1 + 2j, 3 + 4j])
    z = rushlight.from_numpy(array)
    z.imag = 0.5
    rushlight.view_as_real(z)[1, 0] = 7
    rushlight.view_as_complex(rushlight.view_as_real(z)[1:]).mul_(2)
    assert array.tolist() == z.numpy().tolist() == [1 + 0.5j, 14 + 1j]
    for duplicate, part in (copy.deepcopy((z, z.imag)), pickle.loads(pickle.dumps((z, z.imag)))):
        part.zero_()
        assert duplicate.tolist() == [1, 14]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda z: z < z, DTypeError, "complex numbers are not supported"),
        (lambda z: z.max(), DTypeError, "complex numbers are not supported"),
        (lambda z: z.relu(), DTypeError, "complex numbers are not supported"),
        (lambda z: z.real.clone().add_(z), DTypeError, "cannot be stored"),
        (lambda z: rushlight.nn.functional.mse_loss(z, z), DTypeError, "expected real operands"),
        (lambda z: z.real.imag, DTypeError, "expected a complex tensor"),
        (lambda z: z.real.new_full((1,), 1j), DomainError, "cannot be converted"),
        (lambda z: z.sum().backward(), AutogradError, "only for real scalar"),
        (lambda z: rushlight.view_as_complex(rushlight.ones(5)[1:3]), ShapeError, "offset must be even"),
        (lambda z: rushlight.view_as_complex(rushlight.ones(2, 3).T), ShapeError, "last stride must be 1"),
        (lambda z: rushlight.fft.rfft(z), DTypeError, "real numbers"),
        (lambda z: rushlight.fft.fft(z, norm="unit"), DomainError, "norm must be"),
        (lambda z: rushlight.stft(z.real, 2, 1), DomainError, "return_complex"),
        (lambda z: rushlight.istft(z.expand(3, 3), 4, 1, window=rushlight.zeros(4)), DomainError, "must overlap"),
        (lambda z: rushlight.func.jacrev(lambda w: w.abs())(z), TransformError, "real"),
        (lambda z: rushlight.func.jacfwd(lambda x: x * 1j)(z.real), TransformError, "real"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(rushlight.ones(3, dtype=rushlight.cfloat, requires_grad=True))


def test_dropping_the_imaginary_part_warns_and_copies():
    z = rushlight.tensor([1 + 2j])
    with pytest.warns(UserWarning, match="discards the imaginary part"):
        x = z.float()
    assert (x.add_(1).item(), z.item()) == (2, 1 + 2j)


def test_gradcheck_holds_functions_to_the_conjugate_convention():
    def rotation(factor):
        class Rotate(rushlight.autograd.Function):
            forward = staticmethod(lambda ctx, z: z * 1j)
            backward = staticmethod(lambda ctx, grad: grad * factor)

        return Rotate.apply

    z = rushlight.tensor([1 + 2j, -0.5j], dtype=rushlight.cdouble, requires_grad=True)
    assert rushlight.autograd.gradcheck(rotation(-1j), z)
    assert not rushlight.autograd.gradcheck(rotation(1j), z, raise_exception=False)
    assert rushlight.autograd.gradgradcheck(lambda z: z.cumprod(0).sin(), z)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_function_transforms():
    def derivatives(t):
        z = t.randn(3, 2, dtype=t.cdouble)
        value, pullback = t.func.vjp(t.sin, z)
        gradients = t.func.vmap(t.func.grad(lambda w: (w * w + w.conj()).abs().sum()))(z)
        return [*pullback(value), gradients, *t.func.jvp(lambda w: (w * w.abs()).exp(), (z,), (value,))]

    assert_same(*under_both(derivatives))


def test_a_fourier_layer_trains_as_in_pytorch_and_the_same_when_compiled():
    def program(t, compile):
        weight = t.nn.Parameter(t.rand(2, 2, 3, 2, dtype=t.cfloat))
        optimizer = t.optim.Adam([weight], lr=0.05)

        @compile
        def step(x):
            optimizer.zero_grad()
            spectrum = t.zeros(3, 2, 6, 4, dtype=t.cfloat)
            spectrum[..., :3, :2] = t.einsum("bixy,ioxy->boxy", t.fft.rfft2(x)[..., :3, :2], weight)
            loss = (t.fft.irfft2(spectrum, s=(6, 6)) - x).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        yield [step(t.randn(3, 2, 6, 6)) for _ in range(6)] + [weight]

    assert_same(*under_both(lambda t: next(program(t, lambda step: step))))
    assert twins(lambda compile: program(rushlight, compile)).native_calls > 0


def test_rotary_embeddings_compile_to_native_code_with_backward_outside():
    def program(compile):
        turns = rushlight.polar(rushlight.ones(9, 2), rushlight.randn(9, 2))

        @compile
        def rotated(x, turns):
            return (
                rushlight.view_as_real(rushlight.view_as_complex(x.view(4, 2, 2)) * turns).flatten(1) * turns.imag[0, 0]
            )

        for start in range(5):
            x = rushlight.randn(4, 4, requires_grad=True)
            y = rotated(x, turns[start : start + 4])
            y.square().sum().backward()
            yield y, x.grad

    stats = twins(program)
    assert stats.native_calls > 0 and not stats.fallback_ops


def test_compiled_writes_reach_arguments_and_state_through_the_other_dtype():
    def program(compile):
        state = rushlight.randn(7)
        state_as_complex = rushlight.view_as_complex(state[2:6].view(2, 2))

        @compile
        def step(z, pairs):
            state_as_complex.mul_(z[:2])
            z.imag.add_(state[6])
            rushlight.view_as_complex(pairs).add_(z[1:])
            return z.real, z.sum().imag, z.imag.detach()

        for start in range(5):
            z, pairs = rushlight.randn(8, dtype=rushlight.cfloat), rushlight.randn(2, 2)
            yield step(z[start : start + 3], pairs), z, pairs, state

    assert twins(program).native_calls > 0


def test_a_loop_carries_complex_numbers():
    def program(compile):
        @compile
        def step(c):
            _, z = rushlight.while_loop(lambda n, z: n < 3, lambda n, z: (n + 1, z * z + c), (rushlight.tensor(0), c))
            return z, *rushlight.autograd.grad(z.abs().sum(), c)

        for _ in range(4):
            yield step(rushlight.randn(3, dtype=rushlight.cfloat, requires_grad=True))

    assert twins(program).native_calls > 0
