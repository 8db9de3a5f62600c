import pytest

import rushlight
from rushlight.autograd import Function, GradcheckError, gradcheck, gradgradcheck

both_modes = pytest.mark.parametrize("fast_mode", [False, True])


def leaf():
    return rushlight.linspace(0.2, 1.7, 6, dtype=rushlight.float64).reshape(2, 3).requires_grad_()


def square(backward, forward_rule=lambda x, tangent: 2 * x * tangent):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return backward(*ctx.saved_tensors, grad)

        @staticmethod
        def jvp(ctx, tangent):
            return forward_rule(*ctx.saved_tensors, tangent)

    return Square.apply


@both_modes
def test_accepts_mixed_inputs_and_outputs_and_disturbs_nothing(fast_mode):
    def function(x, power, y, constant):
        return x**power @ y.T * constant, x.argmax(), x.detach(), x.T, y[:0], None

    inputs, state = (leaf(), 3, leaf(), leaf().detach()[:, :2]), rushlight.get_rng_state()
    assert gradcheck(function, inputs, fast_mode=fast_mode, check_forward_ad=True)
    assert gradgradcheck(function, inputs, fast_mode=fast_mode, check_forward_ad=False)
    assert rushlight.equal(state, rushlight.get_rng_state())
    assert rushlight.equal(inputs[0], leaf()) and inputs[0].grad is None


@both_modes
def test_an_input_may_be_read_from_a_closure_or_given_twice(fast_mode):
    x = leaf()
    assert gradcheck(lambda _: x.sin(), x, fast_mode=fast_mode)
    assert gradcheck(rushlight.mul, (x, x), fast_mode=fast_mode, check_forward_ad=True)


@both_modes
@pytest.mark.parametrize(
    "function",
    [
        square(lambda x, grad: 2.02 * x * grad),
        square(lambda x, grad: 2 * x * grad.flip(0)),
        square(lambda x, grad: 2 * x * grad * (x < 1.6)),
        square(lambda x, grad: grad * float("nan")),
        square(lambda x, grad: None),
        lambda x: x.detach() * 2,
    ],
)
def test_rejects_a_wrong_gradient(function, fast_mode):
    assert not gradcheck(function, leaf(), fast_mode=fast_mode, raise_exception=False)
    with pytest.raises(GradcheckError, match="output 0 with respect to input 0"):
        gradcheck(function, leaf(), fast_mode=fast_mode)


@both_modes
def test_rejects_a_wrong_second_or_forward_derivative(fast_mode):
    function = square(lambda x, grad: 2 * x.detach() * grad, lambda x, tangent: x * tangent)
    assert gradcheck(function, leaf(), fast_mode=fast_mode)
    assert not gradgradcheck(function, leaf(), fast_mode=fast_mode, raise_exception=False)
    with pytest.raises(GradcheckError, match="forward mode"):
        gradcheck(function, leaf(), fast_mode=fast_mode, check_forward_ad=True)


def test_a_backward_must_repeat_within_nondet_tol():
    function = square(lambda x, grad: 2 * x * grad + 1e-9 * rushlight.rand_like(x))
    assert gradcheck(function, leaf(), nondet_tol=1e-8)
    with pytest.raises(GradcheckError, match="a second pass"):
        gradcheck(function, leaf())


def test_unsuitable_inputs_are_reported():
    with pytest.raises(ValueError, match="require grad"):
        gradcheck(rushlight.sin, leaf().detach())
    with pytest.raises(RuntimeError, match="share memory"):
        gradcheck(rushlight.sin, leaf()[0].expand(2, 3))
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(rushlight.sin, leaf().float(), raise_exception=False)
