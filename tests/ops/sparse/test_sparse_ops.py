"""Each op on sparse tensors, and its gradients, against PyTorch."""

import copy
import pickle
import tracemalloc
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from support.comparison import assert_same, both
from support.sparse import INDICES, LAYOUTS, QUIET, sample, seen

import rushlight
import rushlight.multiprocessing
from rushlight.errors import UnsupportedError

pytestmark = pytest.mark.filterwarnings(QUIET)

# `a` and `b` are sparse, and `d` is dense. Each list is under the layouts for which PyTorch has those ops.
EXPRESSIONS = {
    "uncoalesced coo csr csc": """
        a + a; d + a; d.add(a, alpha=2); d.clone().add_(a, alpha=-2); a * 3; 2 * a; -a; a.abs().sqrt(); a.relu()
        a.tanh(); a.isnan(); a.t(); a.mT; a.transpose(0, 1); a.sum(); a @ d; d @ a; a @ d[0]; d[0] @ a; d[None] @ a
        a.t() @ d; t.mm(a, d); t.spmm(a, d); t.mv(a, d[1]); t.sparse.mm(a, d); t.addmm(d, a, d, beta=2, alpha=3); a[2]
        a[2, 1]; t.nn.functional.linear(a, d, d[0]); t.nn.functional.linear(d, a); a.clone(); a.double(); a.long()
        a.detach(); a.to(t.float64); d.sparse_mask(a); a.to_sparse(); a.to_sparse_csr(); a.to_sparse_csc()
        t.zeros_like(a); a.new_zeros(2, 3); a.clone().zero_(); a.clone().mul_(2); a.clone().neg_()
        a.clone().copy_(a * 2); a.to_dense()
    """,
    "uncoalesced coo csr": "a * d; d * a; a + b; a.sum(1, keepdim=True); a @ b; a.clone().add_(b)",
    "uncoalesced coo": """
        a - b; d - a; a * d[0]; a * d[:, :1]; (a * b).to_dense(); a / 2; a / d[0, 0]; a // 0.25; a ** 3; a.T
        a.coalesce(); a.sum(0); a.sum((0, 1)); t.sparse.sum(a); t.sparse.sum(a, 1); t.sparse.softmax(a, 1)
        t.sparse.log_softmax(a, 0); a.index_select(0, t.tensor([2, 4, 2, 0])); a.index_select(1, t.tensor([1]))
        a.narrow_copy(1, 1, 3); a[:, 0]; a.mH; list(a)[2]
        a.unsqueeze(1); t.cat([a, b]); t.cat([a, b], 1); t.stack([a, b], 1); a.norm()
        a.any(); a.clone().t_(); t.bmm(t.stack([a, b]), t.stack([d, -d])); t.sparse.addmm(d, a, d, beta=0.5)
        a.clone().sparse_resize_((6, 7), 2, 0); a.new(a._indices(), a._values(), a.size())
        t.sparse.FloatTensor(a._indices(), a._values(), a.size())
    """,
    "coo csr": "a * b",
    "csr": """
        t.sparse.mm(a, d, "mean"); t.sparse.mm(a, d, "amax"); t.sparse.mm(a, d, "min")
        t.sparse.sampled_addmm(a, d, d, beta=2); a.crow_indices(); a.col_indices(); a.values()
        t._convert_indices_from_csr_to_coo(a.crow_indices(), a.col_indices())
        t._convert_indices_from_coo_to_csr(a.to_sparse().indices()[0], 5, out_int32=True)
        t.sparse_csr_tensor(a.crow_indices().int(), a.col_indices().int(), a.values()) @ d
    """,
    "csc": "a.ccol_indices(); t.sparse_csc_tensor(a.ccol_indices(), a.row_indices(), a.values(), (5, 5))",
}
DIFFERENTIABLE = {
    "uncoalesced coo csr csc": "a @ d; d @ a; a.t() @ d; (a * 2) @ d; d + a; a.sum(); t.nn.functional.linear(a, d)",
    "uncoalesced coo csr": "a.to_dense(); t.sparse.mm(a, d); t.sparse.addmm(d, a, d); a.clone() @ d",
    "uncoalesced coo": """
        a * d
        t.sparse.sum(a, 0); t.sparse.softmax(a, 1); a.coalesce().values(); a.double(); -a / 2; t.sparse.mm(a, d) + a @ d
    """,
    "coo": "t.sparse.mm(a, a)",
    "csr": 'a.values(); t.sparse.mm(a, d, "mean"); t.sparse.mm(a, d, "amax"); t.sparse.sampled_addmm(a, d, d)',
}
HYBRID = """
    h; h.coalesce(); h * 2; h + h; h * d; d + h; h.tanh(); h[1]; h[:, 1]; h.unsqueeze(2); d.to_sparse(2)
    t.sparse.sum(h, 0); t.sparse.sum(h, 2); t.sparse.sum(h, (0, 1)); t.sparse.softmax(h, 0); t.sparse.softmax(h, 2)
    t.cat([h, h], 1); h.index_select(2, t.tensor([1])); h.narrow_copy(1, 1, 2); d.sparse_mask(h); d.to_sparse_csr(1)
"""


def listed(text):
    return [each.strip() for line in text.splitlines() for each in line.split(";") if each.strip()]


def cases(table):
    return [(each, layout) for layouts, text in table.items() for layout in layouts.split() for each in listed(text)]


@pytest.mark.parametrize(("expression", "layout"), cases(EXPRESSIONS))
def test_values(expression, layout):
    def program(t):
        other = t.sparse_coo_tensor([[0, 4, 2], [0, 3, 2]], t.randn(3), (5, 5))
        b = other.to_sparse_csr() if layout == "csr" else other.coalesce()
        return seen(eval(expression, {"t": t, "a": sample(t, layout), "b": b, "d": t.randn(5, 5)}))

    assert_same(*both(program))


@pytest.mark.parametrize("expression", listed(HYBRID))
def test_dense_dimensions(expression):
    def program(t):
        h = t.sparse_coo_tensor([[3, 1, 3]], t.randn(3, 3, 2), (4, 3, 2))
        result = eval(expression, {"t": t, "h": h, "d": t.randn(4, 3, 2).relu()})
        return [*seen(result), result.sparse_dim(), result.dense_dim()]

    assert_same(*both(program))


def weighted(t, result):
    dense = result.to_dense()
    return (dense * t.arange(dense.numel()).view(dense.shape).cos()).sum()


@pytest.mark.parametrize("source", ["leaf", "values", "dense"])
@pytest.mark.parametrize(("expression", "layout"), cases(DIFFERENTIABLE))
def test_gradients(expression, layout, source):
    def program(t):
        d, a = t.randn(5, 5, requires_grad=True), sample(t, layout)
        if source == "leaf":
            leaf = a.requires_grad_()
        elif source == "dense":
            a = (leaf := a.to_dense().requires_grad_()).to_sparse(layout=a.layout)
        elif a.is_sparse:
            a = t.sparse_coo_tensor(a._indices(), leaf := a._values().clone().requires_grad_(), a.shape)
        else:
            leaf = t.randn(6, requires_grad=True)
            a = sample(t, layout, leaf)
        weighted(t, eval(expression, {"t": t, "a": a, "d": d})).backward()
        return [*seen(leaf.grad), d.grad is not None and d.grad.to_dense()]

    assert_same(*both(program))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("expression", ["a @ d", "d @ a.t()", "t.sparse.softmax(a, 1) @ d", "(a * d + a).tanh() @ a"])
def test_derivatives_to_second_order(expression, layout):
    def function(values, d):
        return eval(expression, {"t": rushlight, "a": sample(rushlight, layout, values), "d": d}).to_dense()

    inputs = [rushlight.randn(shape, dtype=rushlight.float64, requires_grad=True) for shape in ((6,), (5, 5))]
    assert rushlight.autograd.gradcheck(function, inputs)
    assert rushlight.autograd.gradgradcheck(function, inputs)


def test_transforms_follow_the_values_and_the_dense_factor():
    values, batch = rushlight.randn(6), rushlight.randn(3, 5, 2)
    a = sample(rushlight, "uncoalesced", values)
    assert_same(rushlight.vmap(lambda d: a @ d)(batch), a.to_dense() @ batch)

    def loss(values, densifies):
        a = sample(rushlight, "uncoalesced", values)
        return ((a.to_dense() if densifies else a) @ batch[0]).square().sum()

    for transform in (rushlight.func.grad, rushlight.func.jacfwd):
        assert_same(transform(loss)(values, False), transform(loss)(values, True))


def test_a_result_has_hooks_and_can_be_differentiated_to():
    def program(t):
        a, seen_by_hook = sample(t, "coo", t.randn(6, requires_grad=True)), []
        a.register_hook(lambda grad: seen_by_hook.append(grad.to_dense()))
        (grad,) = t.autograd.grad(t.sparse.mm(a, t.randn(5, 2)).square().sum(), a)
        return [*seen(grad), seen_by_hook]

    assert_same(*both(program))


@pytest.mark.parametrize(
    "expression",
    listed("""
        a.exp(); a + 1; a / d; a.mean(); a.reshape(25); a[1:3]; a == a; a.softmax(1); t.ones_like(a); a.numpy()
        a.tolist(); d.mul_(a); d.copy_(a); t.where(d > 0, a, d); t.einsum("ij,jk", a, d); d[a.long()]; a.data_ptr()
        a.contiguous(); t.ones(2, layout=t.sparse_coo); d.to_sparse(layout=t.sparse_bsr); d[None].to_sparse_csr()
        t.cat([a, d])
    """),
)
def test_an_op_with_no_rule_says_so(expression):
    with pytest.raises(UnsupportedError, match="sparse"):
        eval(expression, {"t": rushlight, "a": sample(rushlight, "coo"), "d": rushlight.ones(5, 5)})


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("t.sparse_coo_tensor([[0, 3]], [1, 2], (3,))", "index 3 is out of bounds"),
        ("t.sparse_coo_tensor([[-1]], [1], (3,))", "index -1 is out of bounds"),
        ("t.sparse_coo_tensor([[0, 1]], [1], (3,))", "a value for each of 2"),
        ("t.sparse_coo_tensor([0, 1], [1, 2])", "a row for each sparse dimension"),
        ("t.sparse_coo_tensor([[0]], [[1, 2]], (3, 3))", "do not make the size"),
        ("t.sparse_coo_tensor([[1, 0]], [1, 2], is_coalesced=True, check_invariants=True)", "in order"),
        ("t.sparse_csr_tensor([0, 2, 1], [0], [1], (2, 2))", "must rise from 0 to 1"),
        ("t.sparse_csr_tensor([0, 1], [0], [1], (2, 2))", "needs 3 compressed indices"),
        ("t.sparse_csc_tensor([0, 1], [2], [1], (2, 1))", "index 2 is out of bounds for dimension 0"),
        ("a.values()", "coalesce"),
        ("a.crow_indices()", "sparse_csr"),
        ("a.to_dense()._values()", "needs a tensor of layout torch.sparse_coo"),
        ("a @ t.ones(4, 2)", "inner sizes"),
        ("a @ t.ones(5, 2).double()", "same dtype"),
        ("a * t.ones(2, 5, 5)", "does not broadcast"),
        ("a.requires_grad_().mul_(2)", "in place"),
    ],
)
def test_bad_input(expression, message):
    with pytest.raises(RuntimeError, match=message):
        eval(expression, {"t": rushlight, "a": sample(rushlight, "uncoalesced")})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("expression", ["a", "a.double()", "t.zeros_like(a)", "a.int()", "t.nn.Parameter(a)"])
def test_repr(expression, layout):
    assert_same(*both(lambda t: repr(eval(expression, {"t": t, "a": sample(t, layout)}))))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_copies_are_apart(layout):
    a = sample(rushlight, layout)
    expected = seen(a)
    copies = [copy.deepcopy(a), pickle.loads(pickle.dumps(a)), a.clone()]
    a.mul_(2)
    assert_same([seen(each) for each in copies], [expected] * 3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_go_both_ways(layout, tmp_path):
    ours, theirs = both(lambda t: {"a": sample(t, layout), "p": t.nn.Parameter(sample(t, layout))})
    rushlight.save(ours, tmp_path / "ours")
    torch.save(theirs, tmp_path / "theirs")
    torch.save(theirs, tmp_path / "older", _use_new_zipfile_serialization=False)
    for loaded in (torch.load(tmp_path / "ours"), *(rushlight.load(tmp_path / each) for each in ("theirs", "older"))):
        assert list(map(repr, loaded.values())) == list(map(repr, theirs.values()))
        assert not loaded["a"].is_sparse or loaded["a"].is_coalesced() == (layout == "coo")


def test_a_file_with_indices_out_of_range_is_refused(tmp_path):
    torch.save(torch.sparse_coo_tensor([[7]], [1.0], (3,), check_invariants=False), tmp_path / "bad")
    with pytest.raises(Exception, match="index 7 is out of bounds"):
        rushlight.load(tmp_path / "bad")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_as_a_buffer(layout):
    def program(t):
        first, second = t.nn.Module(), t.nn.Module()
        first.register_buffer("a", sample(t, layout))
        second.register_buffer("a", sample(t, layout))
        second.load_state_dict(first.state_dict())
        return seen(second.double().a)

    assert_same(*both(program))


def test_a_sparse_parameter_learns():
    def program(t):
        a, d = t.nn.Parameter(sample(t, "coo")), t.randn(5, 2)
        optimizer = t.optim.SGD([a], 0.1, momentum=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            t.sparse.mm(a, d).square().sum().backward()
            optimizer.step()
        return seen(a)

    assert_same(*both(program))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_on_meta(layout):
    a, d = sample(rushlight, layout).to("meta"), rushlight.ones(5, 2, device="meta", requires_grad=True)
    (a.t() @ d).sum().backward()
    assert (d.grad.shape, d.grad.is_meta, a.to_dense().is_meta) == ((5, 2), True, True)
    assert "device='meta'" in repr(a)


def test_the_order_of_indices_is_checked_on_request():
    unordered = [0, 2], [1, 0], [1.0, 2.0]
    with rushlight.sparse.check_sparse_tensor_invariants(), pytest.raises(RuntimeError, match="in order"):
        rushlight.sparse_csr_tensor(*unordered)
    assert rushlight.sparse_csr_tensor(*unordered).to_dense().tolist() == [[2, 1]]


def test_assert_close_compares_elements_and_layouts():
    a = sample(rushlight, "uncoalesced")
    rushlight.testing.assert_close(a, a.coalesce())
    rushlight.testing.assert_close(a, a.to_dense(), check_layout=False)
    for other in (a * 2, a.t(), a.to_sparse_csr()):
        with pytest.raises(AssertionError):
            rushlight.testing.assert_close(a, other)


def test_products_follow_autocast():
    def program(t):
        a, d = sample(t, "coo", t.arange(6.0)), t.ones(5, 2)
        with t.autocast("cpu"):
            return [a @ d, t.sparse.mm(a, d.bfloat16())]

    assert_same(*both(program))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_processes_can_be_sent_one(layout):
    a = sample(rushlight, layout)
    (loaded,) = rushlight.utils.data.DataLoader([a], batch_size=None, num_workers=1)
    sent = pickle.loads(ForkingPickler.dumps(a))
    assert_same([seen(loaded), seen(sent)], [seen(a)] * 2)


def test_memory_grows_with_the_entries():
    size = 200_000
    values, d = rushlight.randn(6, requires_grad=True), rushlight.ones(size, 1, requires_grad=True)
    rushlight.sparse_coo_tensor(INDICES, values)  # which imports the ops
    tracemalloc.start()
    a = rushlight.sparse_coo_tensor(INDICES, values, (size, size))
    a = rushlight.sparse.softmax(a @ a + a.t() * 2, 1).to_sparse_csr()
    ((a @ d).sum() + a.sum()).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * size
