import copy
import itertools
import pickle
import typing
from collections.abc import Sequence

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import Tensor, library, ops
from rushlight.errors import AutogradError, OperatorError

_namespaces = (f"oracle{number}" for number in itertools.count())


def agrees_with_pytorch(scenario):
    """Makes a test of a function of the framework and a namespace."""

    def test():
        namespace = next(_namespaces)
        assert_same(scenario(rushlight, namespace), scenario(torch, namespace))

    return test


def defined(schema, implementation):
    library.define("mine::op", schema)
    library.impl("mine::op", "cpu", implementation)
    return ops.mine.op


@agrees_with_pytorch
def test_numpy_op_with_a_formula_to_second_order(t, namespace):
    @t.library.custom_op(f"{namespace}::sine", mutates_args=())
    def sine(x: t.Tensor, rate: float = 1.0, *, gain: int = 1) -> t.Tensor:
        return t.from_numpy(gain * np.sin(rate * x.numpy(force=True)))

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.rate, ctx.gain = inputs[1], keyword_only_inputs["gain"]

    def backward(ctx, grad):
        return grad * ctx.gain * ctx.rate * (ctx.rate * ctx.saved_tensors[0]).cos(), None

    sine.register_autograd(backward, setup_context=setup_context)
    x = t.arange(6.0).view(2, 3).t().requires_grad_()
    y = sine(x, 2, gain=3) + getattr(t.ops, namespace).sine.default(x)
    (slope,) = t.autograd.grad(y.sum(), x, create_graph=True)
    return y, slope, t.autograd.grad(slope.sum(), x)


@agrees_with_pytorch
def test_lists_optionals_and_several_results(t, namespace):
    seen = []
    name = f"{namespace}::spread"
    t.library.define(name, "(Tensor[] xs, Tensor? bias, int[] weights) -> (Tensor[], Tensor, Tensor)")

    @t.library.impl(name, "default")
    def _(xs, bias, weights):
        seen.append((isinstance(xs, list), bias, weights))
        return [x * w for x, w in zip(xs, weights, strict=True)], xs[0].exp(), xs[0].argmax()

    def backward(ctx, grads, of_exp, _):
        seen.append((ctx.needs_input_grad, isinstance(grads, list)))
        return [grads[0] * 2 + of_exp * ctx.saved_tensors[0], grads[1] * 3], None, None

    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[1])

    t.library.register_autograd(name, backward, setup_context=setup_context)
    x = t.arange(3.0).requires_grad_()
    scaled, exp, index = getattr(t.ops, namespace).spread([x, t.ones(2)], None, (2, 3))
    (scaled[0] + exp).sum().backward()
    return scaled, exp, index, index.requires_grad, x.grad, seen


@agrees_with_pytorch
def test_writes_reach_views_and_count_as_a_version(t, namespace):
    @t.library.custom_op(f"{namespace}::pour", mutates_args=["into", "spare"])
    def pour(x: t.Tensor, into: list[t.Tensor], spare: t.Tensor | None = None) -> None:
        for target in into:
            target.numpy()[...] += x.numpy()

    grid = t.zeros(2, 3)
    return pour(t.tensor([1.0, 2.0]), [grid[:, 0], grid[:, 2]]), grid, grid._version > 0


@agrees_with_pytorch
def test_an_implementation_in_ops_has_their_gradient(t, namespace):
    mine = t.library.Library(namespace, "DEF")
    name = mine.define("cube(Tensor x, Scalar by=2) -> Tensor")
    mine.impl("cube", lambda x, by=2: by * x**3)
    x = t.arange(3.0).requires_grad_()
    return name, t.autograd.grad(getattr(t.ops, namespace).cube(x).sum(), x)


@agrees_with_pytorch
def test_results_that_are_not_tensors(t, namespace):
    @t.library.custom_op(f"{namespace}::peak", mutates_args=())
    def peak(x: t.Tensor) -> tuple[t.Tensor, int, float, bool]:
        return x * 2, int(x.argmax()), x.max().item(), True

    return peak(t.arange(3.0).requires_grad_())


@agrees_with_pytorch
def test_inferred_schema(t, _):
    def everything(
        a: t.Tensor,
        b: typing.Optional[t.Tensor],  # noqa: UP045
        c: list[t.Tensor],
        d: Sequence[int],
        e: list[t.Tensor | None],
        f: float = 1.5,
        g: bool = True,
        h: str = "mean",
        i: t.dtype = t.float64,
        j: t.device = t.device("cpu"),  # noqa: B008
        *,
        k: int | float | bool = 2,
        m: list[float] | None = None,
    ) -> tuple[t.Tensor, list[t.Tensor], int]: ...

    return [
        t.library.infer_schema(everything, mutates_args=names, op_name="f") for names in ((), ["a", "c"], "unknown")
    ]


def test_every_argument_type_arrives_converted():
    schema = (
        "(Tensor?[] a, int[2] b, SymFloat c, SymBool d, complex e, Scalar f, str[] g, Generator? h, bool[] i, *, "
        "int from=0, ScalarType j=long, Device k='cpu', Layout m=strided, MemoryFormat n=contiguous_format) -> ()"
    )
    seen = []
    op = defined(schema, lambda *args, **kwargs: seen.extend([*args, *kwargs.values()]))
    generator = rushlight.Generator()
    op((None,), 3, 1, np.True_, 2, np.float32(0.5), ("x",), generator, [True], **{"from": np.int8(4)})
    expected = [[None], [3, 3], 1.0, True, 2 + 0j, 0.5, ["x"], generator, [True], 4, rushlight.int64]
    expected += [rushlight.device("cpu"), rushlight.strided, rushlight.contiguous_format]
    assert seen == expected and list(map(type, seen)) == list(map(type, expected))


def test_quoted_annotations_and_awkward_defaults():
    @library.custom_op("mine::label", mutates_args=())
    def label(x: "Tensor", text: "str" = 'a"\\\n', limit: float = -np.inf, dims: Sequence[int] = (0, 1)) -> "str":
        """Describe."""
        return f"{text}{limit}{dims}"

    assert label(rushlight.ones(1)) == 'a"\\\n-inf[0, 1]'
    assert (label.__name__, label.__doc__) == ("label", "Describe.")


def test_the_op_is_found_under_ops():
    op = defined("(Tensor self) -> Tensor", lambda x: -x)
    library.define("mine::op.twice", "(Tensor self, int n) -> Tensor")
    assert op.overloads() == dir(op) == ["default", "twice"]
    assert (str(op), str(op.default), op.twice.name()) == ("mine.op", "mine.op.default", "mine::op.twice")
    assert "op" in dir(ops.mine) and "mine" in dir(ops)
    assert op(self=rushlight.ones(())).item() == -1
    assert pickle.loads(pickle.dumps(op)) == copy.deepcopy(op) == op and copy.deepcopy(op.twice) is op.twice
    with pytest.raises(AttributeError, match="no op named mine::other"):
        ops.mine.other  # noqa: B018
    with pytest.raises(AttributeError, match="no overload 'out', only default, twice"):
        op.out  # noqa: B018


def test_the_most_specific_kernel_runs():
    mine, implementations = library.Library("mine", "DEF"), library.Library("mine", "IMPL", "CPU")
    mine.define("which() -> str")
    library.impl("mine::which", ["cuda", "mps"], lambda: "elsewhere")
    with pytest.raises(NotImplementedError, match="mine::which has no implementation for the CPU"):
        ops.mine.which()
    library.impl(mine, "which", "CompositeExplicitAutograd")(lambda: "any")
    assert ops.mine.which() == "any"
    implementations.impl("which", lambda: "cpu")
    library.impl("mine::which", "default", lambda: "any")
    assert ops.mine.which() == "cpu"
    with pytest.raises(OperatorError, match="already has"):
        implementations.impl("which", lambda: "again", allow_override=False)
    mine._destroy()
    assert not hasattr(ops.mine, "which")


def test_a_written_argument_can_be_the_result():
    op, x = defined("(Tensor(a!) x) -> Tensor(a!)", lambda x: x.mul_(2)), rushlight.ones(2)
    assert op(x) is x and x.tolist() == [2, 2]


def test_other_arguments_are_read_as_they_were_before_the_writes():
    def double(x, out):
        out.zero_().add_(x, alpha=2)

    op, x = defined("(Tensor x, Tensor(a!) out) -> ()", double), rushlight.ones(2)
    op(x, x)
    assert x.tolist() == [2, 2]


def test_overlapping_writes_are_refused():
    op, x = defined("(Tensor(a!) x, Tensor(b!) y) -> ()", lambda x, y: None), rushlight.ones(3)
    with pytest.raises(OperatorError, match="share elements"):
        op(x[:2], x[1:])


@pytest.mark.parametrize("write", [lambda x: x.add_(1), lambda x: x[0].zero_(), lambda x: x.numpy().fill(0)])
def test_an_undeclared_write_raises(write):
    op, x = defined("(Tensor x) -> ()", write), rushlight.ones(2)
    with pytest.raises(ValueError, match="only to the arguments that it declares as mutated"):
        op(x)
    assert x.tolist() == [1, 1]


def test_results_do_not_share_a_buffer_that_the_implementation_keeps():
    buffer = rushlight.zeros(2)
    op = defined("(Tensor x) -> Tensor", buffer.copy_)
    first, _ = op(rushlight.ones(2)), op(rushlight.zeros(2))
    assert first.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("returns", "implementation", "message"),
    [
        ("Tensor", lambda x: x, "aliases an argument"),
        ("Tensor", lambda x: rushlight.from_numpy(x.numpy()[1:]), "aliases an argument"),
        ("(Tensor, Tensor)", lambda x: (x + 1,) * 2, "or another result"),
        ("Tensor", lambda x: x.numpy() + 1, r"must return Tensor, got ndarray; wrap it with as_tensor\(\)"),
        ("Tensor", lambda x: None, "must return Tensor, got NoneType"),
        ("Tensor[]", lambda x: x + 1, r"must return Tensor\[\], got Tensor"),
        ("(Tensor, Tensor)", lambda x: (x + 1,), "a tuple of 2 results, got 1"),
        ("()", lambda x: x + 1, "must return None, got Tensor"),
        ("int", lambda x: 0.5, "must return int, got float"),
        ("Tensor(a)", lambda x: x, "returns a view"),
    ],
)
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_results_are_checked(returns, implementation, message):
    with pytest.raises(RuntimeError, match=f"mine::op.* {message}"):
        defined(f"(Tensor x) -> {returns}", implementation)(rushlight.ones(2))


def test_backward_without_a_formula_raises():
    y = defined("(Tensor x) -> Tensor", lambda x: x * 2)(rushlight.ones((), requires_grad=True))
    with pytest.raises(AutogradError, match="mine::op has no autograd formula"):
        y.backward()


def test_a_write_is_not_passed_over_by_the_tape():
    op, x = defined("(Tensor(a!) x) -> ()", lambda x: x.numpy().fill(0)), rushlight.ones((), requires_grad=True)
    op(y := x * 2)
    with pytest.raises(AutogradError, match="writes to its arguments"):
        y.backward()
    with pytest.raises(AutogradError, match="leaf"):
        op(x)
    with rushlight.no_grad():
        op(x)
    assert x.item() == 0


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, grad: grad, "returned 1 gradients for 3 inputs"),
        (lambda ctx, grad: (grad, None, None, grad), "returned 4 gradients for 3 inputs"),
        (lambda ctx, grad: (grad, None, grad), "a gradient for 'n', which is not a tensor"),
        (lambda ctx, grad: (grad, [grad], None), "a list of 2 tensors or None for 'ys'"),
        (lambda ctx, grad: (grad[:1].expand(3), None, None), r"gave a gradient of shape \(3,\)"),
    ],
)
def test_gradients_are_checked(backward, message):
    op = defined("(Tensor x, Tensor[] ys, int n) -> Tensor", lambda x, ys, n: x * n)
    x = rushlight.ones(2, requires_grad=True)
    library.register_autograd(op, backward)
    with pytest.raises(AutogradError, match=f"mine::op.*{message}"):
        op(x, [x, x], 2).sum().backward()


def test_vmap_calls_the_op_for_each_example():
    op = defined("(Tensor x) -> Tensor", lambda x: rushlight.from_numpy(np.cumsum(x.numpy())))
    library.register_autograd(op.default, lambda ctx, grad: grad.flip(0).cumsum(0).flip(0))
    x = rushlight.arange(6.0).view(2, 3).requires_grad_()
    y = rushlight.vmap(op)(x)
    assert_same([y, rushlight.autograd.grad(y.sum(), x)], [x.cumsum(1), rushlight.autograd.grad(x.cumsum(1).sum(), x)])


def unannotated(x): ...
def no_result(x: Tensor): ...
def variadic(*xs: Tensor) -> None: ...
def of_dict(x: dict) -> None: ...
def scale(x: Tensor, by: float) -> None: ...


@pytest.mark.parametrize(
    ("register", "kind", "message"),
    [
        (lambda: library.define("op", "() -> ()"), ValueError, "'namespace::name'"),
        (lambda: library.define("mine::f", "f() -> ()"), ValueError, "without a name"),
        (lambda: library.define("mine::f", "(Tensr x) -> ()"), library.SchemaError, "unknown type 'Tensr'"),
        (lambda: library.define("mine::op", "() -> ()"), RuntimeError, "already defined"),
        (lambda: library.define("mine::f", "(int a=1, int b) -> ()"), RuntimeError, "'b' needs a default"),
        (lambda: library.define("mine::f", "(int a=None) -> ()"), RuntimeError, "default of 'a' must be int"),
        (lambda: library.define("mine::f", "(Stream s) -> ()"), NotImplementedError, "type Stream"),
        (lambda: library.define("aten::f", "() -> ()"), NotImplementedError, "other than 'aten'"),
        (lambda: library.impl("mine::f", "cpu", print), RuntimeError, "mine::f is not defined"),
        (lambda: library.impl("mine::op", "gpu", print), RuntimeError, "got 'gpu'"),
        (lambda: library.impl("mine::op", "Autograd", print), NotImplementedError, "register_autograd"),
        (lambda: library.register_fake(print, print), TypeError, "expected an op"),
        (lambda: library.register_fake("mine::op", 3), TypeError, "must be callable"),
        (lambda: library.register_autograd("mine::op", print), RuntimeError, "writes to 'x'"),
        (lambda: library.Library("mine", "USE"), ValueError, "kind must be"),
        (lambda: library.Library("mine", "IMPL").define("f() -> ()"), RuntimeError, "cannot define"),
        (lambda: library.Library("mine", "DEF").define("yours::f() -> ()"), RuntimeError, "in 'yours'"),
        (lambda: library.custom_op("mine::f", unannotated, mutates_args=()), ValueError, "'x' needs a type"),
        (lambda: library.custom_op("mine::f", no_result, mutates_args=()), ValueError, "result needs a type"),
        (lambda: library.custom_op("mine::f", variadic, mutates_args=()), ValueError, "fixed list"),
        (lambda: library.custom_op("mine::f", of_dict, mutates_args=()), ValueError, "got dict"),
        (lambda: library.custom_op("mine::f", scale, mutates_args=["by"]), ValueError, "not a tensor argument"),
        (lambda: library.custom_op("mine::f", scale, mutates_args="x"), ValueError, "collection of names"),
        (
            lambda: library.custom_op("mine::f", scale, mutates_args=["x"], schema="(Tensor x) -> ()"),
            ValueError,
            "writes",
        ),
    ],
)
def test_bad_registrations(register, kind, message):
    library.define("mine::op", "(Tensor(a!) x) -> ()")
    with pytest.raises(kind, match=message):
        register()
    assert dir(ops.mine) == ["op"]
