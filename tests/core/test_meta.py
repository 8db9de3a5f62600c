"""The meta device, against PyTorch's."""

import copy
import io
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
import torch

import rushlight
from rushlight import errors, nn


def meta(t, *shape, **options):
    return t.empty(shape, device="meta", **options)


def described(t, value):
    if isinstance(value, t.Tensor):
        return str(value.device), tuple(value.shape), value.stride(), str(value.dtype), value.requires_grad
    if isinstance(value, dict):
        return {key: described(t, each) for key, each in value.items()}
    return [described(t, each) for each in value] if isinstance(value, (list, tuple)) else value


def reloaded(t, value, reader=None, **options):
    buffer = io.BytesIO()
    t.save(value, buffer)
    buffer.seek(0)
    return (reader or t).load(buffer, **options)


def by_default(t):
    cpu = t.ones(2, 3)
    with t.device("meta"):
        made = [t.zeros(2), t.arange(1, 4), t.eye(2), t.rand(2), t.randperm(3), t.tensor([1]), t.hann_window(4)]
        made += [t.as_tensor(np.ones(2)), t.as_tensor(cpu), t.nn.Parameter(), str(t.get_default_device())]
        kept = [t.ones(2, device="cpu"), t.full_like(cpu, 2), cpu.new_full((2,), 1), cpu.new_tensor([1]), cpu.tril()]
        kept += [t.Tensor(2), t.from_numpy(np.ones(2)), cpu[[0, 1]], t.histc(cpu, 3), t.arange(3, device="cpu")]
        with t.device("cpu"):
            kept.append(t.ones(1))
        made.append(t.ones(1))
    return made, kept, t.ones(1)


def written_in_place(t):
    x = meta(t, 4, 3)
    row = x[1]
    x.add_(1).mul_(t.tensor(2.0)).copy_(t.ones(3))
    x[[0, 2]] = 1
    x[t.ones(4, dtype=t.bool)] = 0
    return row._version > 0, row._base is x, t.add(x, x, out=meta(t, 0)), x.t_()


def differentiated(t):
    x, scale = meta(t, 2, 3, requires_grad=True), t.tensor(2.0)
    (first,) = t.autograd.grad((x * scale).sin().tril()[:, 1].sum(), x, create_graph=True)
    first.square().sum().backward()
    return first.shape, first.is_meta, x.grad


def trained(t):
    with t.device("meta"):
        model = t.nn.Sequential(t.nn.Embedding(9, 4), t.nn.TransformerEncoderLayer(4, 2, 8), t.nn.BatchNorm1d(3))
        optimizer = t.optim.AdamW(model.parameters())
        ids = t.randint(9, (2, 3))
    for _ in range(2):
        optimizer.zero_grad()
        model(ids).sum().backward()
        t.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    return model.state_dict(), [each.grad for each in model.parameters()]


def moved_module(t):
    model = t.nn.BatchNorm1d(2)
    weight = model.weight
    weight.grad = t.ones(2)
    model.to("meta").to(t.float64)
    on_meta = dict(model.state_dict()), model.weight.grad, model.weight is weight, type(model.weight).__name__
    return on_meta, model.to_empty(device="cpu").state_dict(), model.weight, model.weight.grad


def assigned(t):
    source, model = t.nn.BatchNorm1d(2).double(), t.nn.BatchNorm1d(2, device="meta")
    model.bias.requires_grad_(False)
    model.load_state_dict(source.state_dict(), assign=True)
    return model.state_dict(keep_vars=True), model.weight.data_ptr() == source.weight.data_ptr()


def lazy(t):
    layer = t.nn.LazyLinear(3, device="meta")
    return layer(meta(t, 2, 5)), layer.weight


def storages(t):
    x = meta(t, 4)
    storage = x[1:].untyped_storage()
    facts = [storage.nbytes(), storage.data_ptr(), str(storage.device), repr(storage), x[1:].data_ptr()]
    return facts, meta(t, 0).set_(storage), x.as_strided((2,), (2,), 1), x.resize_(9).untyped_storage().nbytes()


SAME = {
    "factories": lambda t: [
        *(t.zeros(2, device="meta:0"), t.full((2,), 1, device=t.device("meta")), t.linspace(0, 1, 3, device="meta")),
        *(t.tensor([[1, 2]], device="meta"), t.empty_strided((2, 2), (1, 4), device="meta")),
        t.randn(2, device="meta", requires_grad=True),
    ],
    "like": lambda t: [
        *(t.ones_like(x := meta(t, 2, 3).t()), t.randn_like(x), t.zeros_like(x, device="cpu"), x.new_ones(2)),
        *(x.new(3), x.new_tensor([1]), x.new_empty(1, device="cpu"), t.empty_like(t.ones(2), device="meta")),
    ],
    "to": lambda t: [
        *((x := t.ones(2, 3, requires_grad=True).t()).to("meta"), x.to("meta", t.int32), x.to(meta(t, 1).double())),
        *(x.type_as(meta(t, 1)), (y := meta(t, 2)).to("meta") is y, y.half(), t.tensor(x.tolist(), device="meta")),
    ],
    "queries": lambda t: [(x := meta(t, 2)).is_meta, x.is_cpu, x.type(), x.get_device(), isinstance(x, t.FloatTensor)],
    "repr": lambda t: [
        *map(repr, (meta(t), meta(t, 0), meta(t, 2, dtype=t.int64), t.nn.Parameter(meta(t, 2)))),
        *(repr(meta(t, 2, dtype=t.float64, requires_grad=True) * 2), f"{meta(t)}"),
    ],
    "views": lambda t: [
        *((x := meta(t, 4, 6))[1:, ::2], x.t().reshape(-1), x.expand(2, 4, 6), x.view(t.int64), x[1].view(t.uint8)),
        *(x.view(t.int32), t.view_as_complex(x.view(12, 2)).conj().imag),
    ],
    "numbers and indices from the CPU": lambda t: [
        *((x := meta(t, 3, 2)) + t.tensor(1.0), t.tensor(2).mul(x), x[t.tensor([0, 1])], x[[1, 0], 1:]),
        x[t.tensor([True, False, True])],
    ],
    "a size that is given": lambda t: meta(t, 3).repeat_interleave(meta(t, 3).long(), output_size=5),
    "transforms": lambda t: [
        t.vmap(lambda row: row.sin() @ row + t.zeros_like(row))(x := meta(t, 3, 2)),
        t.func.grad(lambda x: x.square().sum())(x),
        t.func.jvp(lambda x: x.exp().floor(), (x,), (x,)),
        t.func.jacrev(t.sin)(x).shape,
        t.func.jacfwd(t.sin)(x).device.type,
    ],
    "copies": lambda t: [
        *(copy.deepcopy(x := meta(t, 2, 3, requires_grad=True)), pickle.loads(pickle.dumps(x))),
        copy.deepcopy(t.nn.Linear(2, 2, device="meta")).weight,
    ],
    "checkpoints": lambda t: [
        reloaded(t, [meta(t, 2, 3).t(), t.nn.Parameter(meta(t, 1))], map_location="cpu"),
        reloaded(t, t.nn.BatchNorm1d(2).state_dict(), map_location="meta"),
        reloaded(t, t.ones(3, 2)[1:], map_location={"cpu": "meta"}),
    ],
    "skip_init": lambda t: [t.nn.utils.skip_init(t.nn.Linear, 2, 3, device=each).weight for each in ("cpu", "meta")],
    "assert_close": lambda t: t.testing.assert_close(meta(t, 2), meta(t, 2)),
} | {
    each.__name__: each
    for each in (by_default, written_in_place, differentiated, trained, moved_module, assigned, lazy, storages)
}


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize("name", SAME)
def test_agrees_with_pytorch(name):
    assert described(rushlight, SAME[name](rushlight)) == described(torch, SAME[name](torch))


REFUSED = {
    "item": (RuntimeError, lambda t: meta(t).item()),
    "bool": (RuntimeError, lambda t: bool(meta(t, 1))),
    "tolist": (NotImplementedError, lambda t: meta(t, 2).tolist()),
    "numpy": (TypeError, lambda t: meta(t, 2).numpy()),
    "dlpack": (BufferError, lambda t: meta(t, 2).__dlpack__()),
    "cpu": (NotImplementedError, lambda t: meta(t, 2).cpu()),
    "copy_": (NotImplementedError, lambda t: t.ones(2).copy_(meta(t, 2))),
    "module": (NotImplementedError, lambda t: t.nn.Linear(2, 2, device="meta").cpu()),
    "nonzero": (NotImplementedError, lambda t: meta(t, 2).nonzero()),
    "mask": (NotImplementedError, lambda t: meta(t, 2)[meta(t, 2).bool()]),
    "equal": (NotImplementedError, lambda t: meta(t, 2).equal(meta(t, 2))),
    "backward to the CPU": (NotImplementedError, lambda t: t.ones(1, requires_grad=True).to("meta").sum().backward()),
    "add": (RuntimeError, lambda t: meta(t, 2) + t.ones(2)),
    "add a meta number": (RuntimeError, lambda t: t.ones(2) + meta(t)),
    "cat": (RuntimeError, lambda t: t.cat([t.ones(2), meta(t, 2)])),
    "out": (RuntimeError, lambda t: t.add(meta(t, 2), 1, out=t.ones(2))),
    "data": (RuntimeError, lambda t: setattr(t.ones(2), "data", meta(t, 2))),
    "grad": (RuntimeError, lambda t: setattr(t.ones(2), "grad", meta(t, 2))),
    "set_": (RuntimeError, lambda t: meta(t, 2).set_(t.ones(2))),
    "share_memory_": (RuntimeError, lambda t: meta(t, 2).share_memory_()),
    "view": (RuntimeError, lambda t: meta(t, 3).view(t.int64)),
    "shapes": (RuntimeError, lambda t: meta(t, 2, 3) @ meta(t, 2, 3)),
    "generator": (RuntimeError, lambda t: t.Generator("meta")),
    "assert_close": (AssertionError, lambda t: t.testing.assert_close(meta(t, 2), t.ones(2))),
    "load": (RuntimeError, lambda t: t.nn.PReLU().load_state_dict({"weight": meta(t, 1)})),
    "skip_init": (RuntimeError, lambda t: t.nn.utils.skip_init(t.nn.ReLU)),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("library", [rushlight, torch])
def test_raises_what_pytorch_does(library, name):
    error, call = REFUSED[name]
    with pytest.raises(error):
        call(library)


def test_a_cpu_tensor_is_not_updated_from_meta():
    x = rushlight.ones(2)
    rows = meta(rushlight, 1).long()
    for update in (lambda: x.add_(x.to("meta")), lambda: x[0].mul_(meta(rushlight)), lambda: x.__setitem__(rows, 0)):
        with pytest.raises(errors.DeviceError, match="same device"):
            update()
    assert x.tolist() == [1, 1]


def test_checkpoints_pass_between_the_libraries():
    for writer, reader in ((torch, rushlight), (rushlight, torch)):
        x = meta(writer, 2, 3, dtype=writer.bfloat16).t()
        assert described(reader, reloaded(writer, x, reader)) == described(writer, x)


def test_loading_values_into_meta_warns():
    with pytest.warns(UserWarning, match="for weight: copying from a non-meta.*assign=True"):
        nn.PReLU(device="meta").load_state_dict(nn.PReLU().state_dict())


def test_the_default_device_is_each_thread_s_own():
    seen = []
    rushlight.set_default_device("meta")
    try:
        other = threading.Thread(target=lambda: seen.append(rushlight.ones(1).device.type))
        other.start()
        other.join()
        with rushlight.device("cpu"):
            seen.append(rushlight.ones(1).device.type)
        seen.append(rushlight.ones(1).device.type)
    finally:
        rushlight.set_default_device(None)
    assert [*seen, rushlight.ones(1).device.type] == ["cpu", "cpu", "meta", "cpu"]


def test_initializers_draw_nothing():
    before = rushlight.get_rng_state()
    arguments = {"constant_": (1,), "sparse_": (0.5,)}
    for name in [name for name in dir(torch.nn.init) if name.endswith("_") and not name.startswith("_")]:
        x = meta(rushlight, *((4, 4, 3) if name == "dirac_" else (3, 4)))
        assert getattr(nn.init, name)(x, *arguments.get(name, ())) is x
    assert rushlight.get_rng_state().equal(before)


def test_a_model_of_100_gb_takes_no_memory():
    tracemalloc.start()
    try:
        with rushlight.device("meta"):
            model = nn.Sequential(nn.Embedding(100_000, 100_000), nn.Linear(100_000, 150_000))
            copy.deepcopy(model)(rushlight.arange(50_000)).logsumexp(1).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(each.nbytes for each in model.parameters()) > 100e9
    assert peak < 20e6


@pytest.mark.filterwarnings("ignore:scaled is not replayed")
def test_a_compiled_function_follows_the_devices():
    @rushlight.compile
    def scaled(x):
        return x * rushlight.arange(3)

    for _ in range(4):
        assert scaled(rushlight.ones(3)).tolist() == [0, 1, 2]
    with rushlight.device("meta"):
        assert scaled(rushlight.ones(3)).is_meta
        with pytest.raises(errors.DeviceError, match="same device"):
            scaled(rushlight.ones(3, device="cpu"))
    assert scaled.stats.native_calls


def test_a_compiled_function_that_reaches_meta_is_not_replayed():
    weight = meta(rushlight, 3)
    for function in (lambda x: x.to("meta"), lambda x: weight * x.sum(), lambda x: x.new_ones(3, device="meta")):
        compiled = rushlight.compile(function)
        with pytest.warns(UserWarning, match="it uses a meta tensor"):
            assert all(compiled(rushlight.ones(3)).is_meta for _ in range(5))


def test_deferred_mode_records_only_the_cpu_s_ops():
    with rushlight.deferred():
        for _ in range(4):
            pending = rushlight.full((), 2.0) + rushlight.ones(())
            assert described(rushlight, trained(rushlight)[1][0])[:2] == ("meta", (9, 4))
            assert meta(rushlight, 2, 2).tril().add(pending, alpha=2).is_meta
            assert pending.item() == 3


def test_a_user_s_op_runs_its_fake():
    @rushlight.library.custom_op("meta_tests::doubled", mutates_args=())
    def doubled(x: rushlight.Tensor) -> rushlight.Tensor:
        return rushlight.cat([x, x])

    with pytest.raises(NotImplementedError, match="has no fake"):
        doubled(meta(rushlight, 2))
    doubled.register_fake(lambda x: x.new_empty(2 * len(x)))
    assert described(rushlight, doubled(meta(rushlight, 2)))[:2] == ("meta", (4,))
