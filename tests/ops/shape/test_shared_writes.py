"""Writes that must reach every alias: through `conj()`, after `resize_`, and to the memory of read-only arrays."""

import copy
import io
import pickle

import numpy as np
import pytest
from support.comparison import assert_same
from support.compiled import outcome, twins
from support.deferred import fresh_deferred
from support.scenarios import Scenarios, assert_agrees, maker

import rushlight

scenario = Scenarios()


def numbers(library, make, *shape):
    return library.complex(make(*shape), make(*shape))


def written_through_conj(z):
    seen = z.conj()
    seen.mul_(2 + 1j)
    seen[0, 1] = 3j
    z.mH[0].add_(1j)
    seen.imag[1] += 5
    seen.real.neg_()
    z[1].sub_(2j)
    z.adjoint().conj()[1, 1].mul_(1j)
    return seen, seen.imag, seen.sum(0), z.H @ z


@scenario
def conj_is_a_view(library, make):
    z = numbers(library, make, 2, 2)
    results = written_through_conj(z)
    views = z, z.conj(), z.conj().conj(), z.conj().imag, z.conj().real, z.conj().resolve_conj(), z.conj().clone()
    return z, results, [(each.is_conj(), each.is_neg()) for each in views], z.conj().tolist(), repr(z.mH)


@scenario
def conj_follows_every_kind_of_write(library, make):
    pairs = make(3, 2)
    z = library.view_as_complex(pairs)
    seen, snapshots = z.conj(), []
    for write in (
        lambda: pairs.mul_(2),
        lambda: z.data.add_(1j),
        lambda: pairs.numpy().fill(4),
        lambda: library.mul(z, 1j, out=seen),
        lambda: seen.index_put_((library.tensor([0]),), z[2:] * 3),
        lambda: seen.masked_fill_(library.tensor([False, True, False]), 7j),
        lambda: seen.copy_(make(3)),
    ):
        write()
        snapshots += z.clone(), seen.clone()
    return snapshots


@scenario
def gradients_pass_through_writes_to_conj(library, make):
    leaf = numbers(library, make, 2, 2).requires_grad_()
    z = leaf * 1
    results = written_through_conj(z)
    sum((each * make(*each.shape)).abs().square().sum() for each in (z, *results)).backward()
    return leaf.grad


@scenario
def transforms_follow_writes_to_conj(library, make):
    def function(pairs):
        z = library.view_as_complex(pairs.clone())
        seen = z.conj()
        seen.mul_(2 + 1j)
        z.add_(1j)
        return (z + seen * 3j).abs()

    func, x = library.func, make(3, 2)
    return func.vmap(function)(make(2, 3, 2)), func.jvp(function, (x,), (make(3, 2),)), func.jacrev(function)(x)


@scenario
def copies_of_conj_hold_its_values(library, make):
    z, file = numbers(library, make, 3), io.BytesIO()
    library.save([z, z.conj()[1:]], file)
    file.seek(0)
    copies = copy.deepcopy(z.conj()), pickle.loads(pickle.dumps(z.conj(), 5)), *library.load(file)
    return [each.mul_(2).clone() for each in copies[:2]], copies[2:], z


@scenario
def views_follow_a_storage_that_grows(library, make):
    x = make(4)
    part, alias, shifted = x[:2], x.detach(), x[1:]
    x.resize_(100).fill_(1)
    first = part.clone(), alias.clone()
    shifted.resize_(20, 10).fill_(2)
    part.add_(1)
    z = numbers(library, make, 2)
    seen, parts = z.conj(), z.imag
    z.resize_(9).fill_(1j)
    return first, x, part, shifted.storage_offset(), seen, parts


@scenario
def an_empty_out_is_resized_in_its_storage(library, make):
    x = make(6)
    library.neg(make(2), out=x[3:3])
    before, head = x.clone(), x[:2]
    library.neg(make(9), out=x.resize_(0))
    return before, head


@scenario
def memory_that_an_array_shares_cannot_grow(library, make):
    array = np.zeros(2)
    x = library.from_numpy(array)
    with pytest.raises(RuntimeError, match="not resizable"):
        x.resize_(5)
    return array.tolist()


@scenario
def a_loaded_or_copied_tensor_can_grow(library, make):
    x = make(2)
    return [each.resize_(5)[:2] for each in (copy.deepcopy(x), x.clone(), library.empty(0).resize_(2).zero_())]


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch_when_deferred(function):
    with fresh_deferred():
        assert_agrees(function)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("is_own", [False, True])
def test_writes_through_conj_are_replayed(requires_grad, is_own):
    def step(z):
        z = z * 2 if is_own or requires_grad else z
        return (z, *written_through_conj(z), (z * 3).conj(), z.conj().detach(), z * (z + 1).conj())

    def program(compile):
        function, make = compile(step, fullgraph=True), maker()
        for _ in range(5):
            z = numbers(rushlight, make, 2, 2).requires_grad_(requires_grad)
            results = function(z)
            if requires_grad:
                sum(each.abs().sum() for each in results).backward()
            else:
                results[0].mul_(1j)
            yield z, results, z.grad

    assert twins(program).native_calls


def test_a_compiled_function_tells_conj_from_its_source():
    def program(compile):
        function, make = compile(lambda z: z.mul_(1j) + 1), maker()
        for index in range(10):
            z = numbers(rushlight, make, 2)
            yield function(z.conj() if index in (4, 5, 6) else z), z

    assert twins(program, warns=["resolve_conj"]).native_calls


def test_a_graph_writes_through_conj():
    def build(z):
        z = z * 1
        return z, *written_through_conj(z)

    z, graph = numbers(rushlight, maker(), 2, 2), rushlight.graph.Graph()
    with graph:
        fed = graph.argument("z", (2, 2), rushlight.complex128)
        nodes = build(fed)
    for got, expected in zip(rushlight.graph.Session(graph).run(nodes, {fed: z}), build(z), strict=True):
        np.testing.assert_allclose(got, expected.tolist())


def in_a_loop(conj, weight, z):
    def turn(count, state):
        return count + 1, conj(state * conj(weight))

    return rushlight.while_loop(lambda count, _: count < 3, turn, (rushlight.tensor(0), conj(z)))[1]


def in_a_graph(conj, weight, z):
    with (graph := rushlight.graph.Graph()):
        result = conj(graph.argument("z", (2,), z.dtype) * conj(weight))
    return rushlight.graph.Session(graph).run(result, {"z": conj(z)})


@pytest.mark.parametrize("program", [in_a_loop, in_a_graph])
def test_a_view_has_the_gradients_of_a_copy(program):
    def results(conj):
        make = maker()
        leaves = [numbers(rushlight, make, 2).requires_grad_() for _ in range(2)]
        result = program(conj, *leaves)
        return result, rushlight.autograd.grad((result + 1j).abs().sum(), leaves)

    assert_same(results(rushlight.conj), results(rushlight.conj_physical))


def test_a_compiled_function_follows_a_storage_that_grows():
    def program(compile):
        x = rushlight.zeros(2)
        part = x[:1]
        function = compile(lambda: part.add_(1) * 2)
        for index in range(10):
            if index == 5:
                x.resize_(50)
            yield function(), x[:2]

    assert twins(program).native_calls


def test_conj_follows_its_source_to_shared_memory():
    z = rushlight.tensor([1j])
    seen = z.conj()
    seen.share_memory_()
    z.mul_(2)
    assert (seen.item(), z.is_shared()) == (-2j, True)


def locked(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("wrap", [rushlight.from_numpy, rushlight.as_tensor, rushlight.asarray])
def test_a_read_only_view_of_writable_memory_is_written_as_in_pytorch(wrap):
    owner = np.ones((2, 2))
    view = locked(owner.T)
    with pytest.warns(UserWarning, match="not writable") as caught:
        x = wrap(view)
    x -= 3
    assert (owner.tolist(), view.flags.writeable, caught[0].filename) == ([[-2, -2]] * 2, False, __file__)


def descend(x):
    x.requires_grad_().sum().backward()
    rushlight.optim.SGD([x], 0.1).step()


WRITES = [
    lambda x: x.add_(1),
    lambda x: x.zero_(),
    lambda x: x.relu_(),
    lambda x: x.normal_(),
    lambda x: x[:2].mul_(2),
    lambda x: x.__setitem__(0, 1),
    lambda x: x.__setitem__(x > 0, 1),
    lambda x: x.index_add_(0, rushlight.tensor([0]), x[:1].clone()),
    lambda x: rushlight.sin(x, out=x),
    lambda x: x.view(rushlight.int64).fill_(0),
    lambda x: rushlight.view_as_complex(x.view(2, 2)).conj().mul_(2),
    descend,
]


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable", "ignore:.*is not replayed")
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("run", ["eager", "deferred", "compiled"])
def test_a_write_to_memory_that_is_read_only_says_so(write, run):
    array = np.frombuffer(np.ones(4).tobytes())
    function = {"eager": write, "deferred": rushlight.deferred()(write), "compiled": rushlight.compile(write)}[run]
    for _ in range(3):
        outcome(function, rushlight.ones(4, dtype=rushlight.float64))
    with pytest.raises(ValueError, match=r"read-only array or buffer.*clone\(\)"):
        function(rushlight.from_numpy(array))
    assert array.tolist() == [1] * 4


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_copies_of_a_read_only_tensor_are_writable():
    x = rushlight.from_numpy(locked(np.ones(2)))
    for each in (x.clone(), copy.deepcopy(x), pickle.loads(pickle.dumps(x, 5)), rushlight.tensor(locked(np.ones(2)))):
        assert each.add_(1).tolist() == [2, 2]
