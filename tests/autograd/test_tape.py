import copy
import gc
import threading
import warnings
import weakref

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.autograd import grad

SCENARIOS, MISTAKES = [], []


def scenario(function):
    """Takes the library and a leaf, and gives what must equal PyTorch's."""
    SCENARIOS.append(pytest.param(function, id=function.__name__))


def mistake(message):
    return lambda function: MISTAKES.append(pytest.param(function, message, id=function.__name__))


def leaf(library=rushlight):
    return library.tensor([0.5, -1.0, 2.0], dtype=library.float64, requires_grad=True)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@scenario
def gradients_accumulate_in_one_buffer(library, x):
    (x * x + x).sum().backward()
    buffer = x.grad
    x.exp().backward(library.ones_like(x))
    return x.grad, x.grad is buffer


@scenario
def leaves_do_not_share_a_gradient(library, x):
    other, seed = leaf(library), library.ones_like(x)
    (x + other).backward(seed)
    x.grad.mul_(3)
    return x.grad, other.grad, seed


@scenario
def fourth_derivative(library, x):
    y = (x * x).sin()
    for _ in range(4):
        (y,) = library.autograd.grad(y.sum(), x, create_graph=True)
    return y


@scenario
def backward_with_create_graph(library, x):
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of the reference cycle
        (x**3).sum().backward(create_graph=True)
    return library.autograd.grad(x.grad.sum(), x)


@scenario
def broadcasting_and_promotion_are_undone(library, x):
    narrow = library.ones(2, 1, requires_grad=True)
    (narrow * x).sum().backward()
    return narrow.grad, x.grad


@scenario
def retained_graph_runs_again(library, x):
    y = x.exp().sum()
    y.backward(retain_graph=True)
    y.backward()
    return x.grad


@scenario
def graph_that_saves_nothing_runs_again(library, x):
    y = (x + 1).sum()
    y.backward()
    y.backward()
    return x.grad


@scenario
def gradient_of_intermediates_and_outputs(library, x):
    y = x * 2
    z = y.sin()
    return library.autograd.grad([z, y], [y, z, y, x], [x.detach(), x.detach()]), x.grad


@scenario
def unused_inputs(library, x):
    other = leaf(library)
    return [
        library.autograd.grad(x.sum(), [x, other], **{option: True}) for option in ("allow_unused", "materialize_grads")
    ]


@scenario
def backward_to_some_inputs(library, x):
    other = leaf(library)
    y = x * other
    y.sin().sum().backward(inputs=[y, x, x])
    return x.grad, y.grad, other.grad


@scenario
def hooks_run_in_order_on_the_summed_gradient(library, x):
    seen, y = [], x * 2
    for tensor in (x, y):
        tensor.register_hook(lambda gradient: gradient * 10)
        tensor.register_hook(lambda gradient: gradient + 1)
        tensor.register_hook(seen.append)
        tensor.register_hook(lambda gradient: gradient * 0).remove()
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.clone()))
    y.retain_grad()
    (y * y + x).sum().backward()
    return seen, x.grad, y.grad, y.retains_grad, x.retains_grad


@scenario
def hooks_run_under_grad_and_can_be_differentiated(library, x):
    y = x * x
    y.register_hook(lambda gradient: gradient * x)
    x.register_hook(lambda gradient: gradient * 2)
    (first,) = library.autograd.grad(y.sum(), y, create_graph=True)
    return first, library.autograd.grad(first.sum(), x)


@scenario
def after_a_write_hooks_stay_and_retain_grad_follows(library, x):
    seen, y = [], x * 1
    y.register_hook(seen.append)
    y.retain_grad()
    y.mul_(3)
    y[0] = 0
    y.sum().backward()
    return seen, y.grad


@scenario
def a_view_follows_a_write_to_its_base(library, x):
    base = library.zeros(2, 3, dtype=x.dtype)
    row = base[1]
    before = row.requires_grad
    base += x
    return before, row.requires_grad, row.is_leaf, library.autograd.grad((row * row).sum(), x)


@scenario
def a_result_of_no_grad_can_be_written_with_grad(library, x):
    with library.no_grad():
        y = (x.unsqueeze(0) * 2).squeeze(0).sum(0, keepdim=True).reshape(1).repeat(3)
    y[1:] += x[1:]
    return library.autograd.grad((y * y).sum(), x)


@scenario
def versions(library, x):
    y = x * 1
    y.detach().add_(1)
    y[0].mul_(2)
    y.data.add_(1)
    return y._version, y[1:]._version, x._version


@scenario
def a_leaf_is_updated_under_no_grad(library, x):
    view = x[1:]
    with library.no_grad():
        x -= 1
    return x.is_leaf, x.requires_grad, library.autograd.grad((view * view).sum(), x)


@scenario
def next_functions_lead_to_the_leaves(library, x):
    y = library.ones_like(x) * x
    (constant, _), (accumulator, index) = y.grad_fn.next_functions
    (same, _), (product, _) = (x + y).grad_fn.next_functions
    return constant, accumulator.variable is x, index, same is accumulator, product is y.grad_fn, product.name()


@scenario
def modes_nest_and_decorate(library, x):
    @library.no_grad()
    def generate():
        yield (x * 2).requires_grad

    seen = [next(generate()), library.is_grad_enabled(), library.no_grad(lambda: (x * 2).requires_grad)()]
    with library.no_grad(), library.enable_grad():
        seen.append((x * 2).requires_grad)
    with library.set_grad_enabled(False):
        seen.append((x * 2).requires_grad)
    with library.inference_mode():
        seen += [(x * 2).requires_grad, library.is_inference_mode_enabled()]
    seen.append(library.inference_mode(library.is_inference_mode_enabled)())
    return [*seen, library.is_inference_mode_enabled(), library.is_grad_enabled()]


@scenario
def a_copy_has_no_hooks(library, x):
    x.register_hook(lambda gradient: gradient * 5)
    duplicate = copy.deepcopy(x)
    return library.autograd.grad(duplicate.sum(), duplicate)


@pytest.mark.parametrize("function", SCENARIOS)
def test_agrees_with_pytorch(function):
    assert_same(function(rushlight, leaf()), function(torch, leaf(torch)))


@mistake("retain_graph")
def second_pass(library, x):
    y = x.exp().sum()
    y.backward()
    y.backward()


@mistake("modified by an inplace operation")
def saved_output_is_written_through_an_alias(library, x):
    y = x.exp()
    y.detach()[0] = 1
    y.sum().backward()


@mistake("a leaf tensor")
def leaf_is_written(library, x):
    x.add_(1)


@mistake("a view of a leaf")
def view_of_leaf_is_written(library, x):
    x[0] = 1


@mistake("unbind")
def one_of_several_views_is_written(library, x):
    (x * 1).unbind()[0].add_(1)


@mistake("no_grad")
def view_from_no_grad_is_written(library, x):
    y = x * 1
    with library.no_grad():
        view = y[1:]
    view.add_(1)


@mistake("no_grad")
def view_from_no_grad_is_used_after_a_write(library, x):
    y = x * 1
    with library.no_grad():
        view = y[1:]
    y.mul_(2)
    view * 2


@mistake("scalar outputs")
def no_seed(library, x):
    (x * 2).backward()


@mistake("shape")
def misshapen_seed(library, x):
    (x * 2).backward(library.ones(2))


@mistake("does not require grad")
def constant_output(library, x):
    x.detach().sum().backward()


@mistake("allow_unused")
def unused_input(library, x):
    library.autograd.grad(x.sum(), leaf(library))


@mistake("only a leaf")
def result_stops_requiring_grad(library, x):
    (x * 2).requires_grad_(False)


@mistake("changed a")
def hook_changes_the_shape(library, x):
    x.register_hook(lambda gradient: gradient[1:])
    x.sum().backward()


@mistake("does not require grad")
def hook_on_a_constant(library, x):
    x.detach().register_hook(print)


@pytest.mark.parametrize(("function", "message"), MISTAKES)
def test_raises_where_pytorch_does(function, message):
    with pytest.raises(RuntimeError):
        function(torch, leaf(torch))
    with pytest.raises(RuntimeError, match=message):
        function(rushlight, leaf())


def test_no_grad_is_per_thread():
    seen = []
    with rushlight.no_grad():
        other = threading.Thread(target=lambda: seen.append((leaf() * 2).requires_grad))
        other.start()
        other.join()
        seen.append((leaf() * 2).requires_grad)
    assert seen == [True, False]


@pytest.mark.parametrize("step", [lambda y: y.relu(), lambda y: y.unsqueeze(0) if y.ndim == 1 else y.squeeze(0)])
def test_a_long_chain_differentiates_and_frees_without_recursion(step, no_collector):
    x = leaf()
    y = x * x
    first = weakref.ref(y.grad_fn)
    for _ in range(100_000):
        y = step(y)
    assert grad(y.sum(), x, retain_graph=True)[0].tolist() == [1, -2, 4]
    del y
    assert first() is None


def test_a_deep_view_follows_a_write():
    x = leaf()
    view = base = x * 1
    for _ in range(3000):
        view = view[:]
    base.mul_(2)
    view.mul_(3)
    assert grad(base.sum(), x)[0].tolist() == [6, 6, 6]


def test_backward_frees_what_was_saved_and_nothing_else_is_kept(no_collector):
    x = leaf()
    saved, unsaved = x + 1, x + 2
    references = weakref.ref(saved), weakref.ref(unsaved)
    y = (saved.sin() + unsaved).sum()
    del saved, unsaved
    assert [reference() is None for reference in references] == [False, True]
    y.backward()
    assert references[0]() is None


def test_an_op_has_the_same_node_interface_as_a_function():
    x, constant = leaf(), rushlight.full((2, 3), 2.0)
    y = constant * x
    node = y.grad_fn
    assert (node.function.name, node.context) == ("mul", None)
    assert [id(each) for each in (*node.inputs, *node.outputs)] == [id(constant), id(x), id(y)]
    assert_same(node.backward(rushlight.ones_like(y)), (None, rushlight.full_like(x, 4)))
