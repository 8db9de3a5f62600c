"""Tensors over a mapped file, made in the way that checkpoint readers make them."""

import tracemalloc

import numpy as np
import pytest

import rushlight as rl

VALUES = np.arange(1 << 16, dtype=np.float32)


@pytest.fixture
def mapped(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"\0" + VALUES.tobytes())  # so that no element is aligned
    return lambda shared=False: rl.UntypedStorage.from_file(str(path), shared, 1 + VALUES.nbytes)


def floats(storage, start, stop):
    return rl.asarray(storage[1 + 4 * start : 1 + 4 * stop], dtype=rl.uint8).view(rl.float32)


def test_a_weight_is_lent_only_while_something_else_can_reach_it(mapped):
    file = mapped()
    first, second, overlapping = floats(file, 0, 8), floats(file, 8, 16), floats(file, 12, 20)
    assert first._storage.is_lent()
    del file
    assert not first._storage.is_lent()
    assert second._storage.is_lent()
    array = overlapping.numpy()
    del overlapping
    with rl.deferred():
        doubled = second * 2
        array[0] = -1
        assert doubled.tolist() == (2 * VALUES[8:16]).tolist()
    assert second[4] == -1
    del array
    assert not second._storage.is_lent()


def test_another_view_of_the_bytes_sees_deferred_writes(mapped):
    weight = floats(mapped(), 0, 8)
    bits = weight.view(rl.int32)
    with rl.deferred():
        weight.zero_()
        assert not bits.any()


def test_a_shared_mapping_stays_lent(mapped):
    assert floats(mapped(shared=True), 0, 8)._storage.is_lent()


def test_unaligned_weights_are_read_and_trained_in_place(mapped):
    table = floats(mapped(), 0, len(VALUES)).view(-1, 64)
    rl.nn.functional.embedding(rl.tensor([2]), table)
    tracemalloc.start()
    row = rl.nn.functional.embedding(rl.tensor([3]), table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < VALUES.nbytes / 4
    assert row.tolist() == [VALUES[192:256].tolist()]
    with rl.deferred():
        for _ in range(20):
            total = (table.add_(1) @ rl.ones(64, 3))[0, 0].item()
    assert total == VALUES[:64].sum() + 20 * 64


def test_a_step_on_unaligned_tensors_is_replayed(mapped):
    file = mapped()
    weight, x = floats(file, 0, 64).view(8, 8).requires_grad_(), floats(file, 64, 80).view(2, 8)
    expected, product = weight.detach().clone(), rl.compile(lambda x: x @ weight, fullgraph=True)

    @rl.compile(fullgraph=True)
    def update():
        with rl.no_grad():
            weight.add_(weight.grad)
        weight.grad = None

    for _ in range(6):
        result = product(x)
        assert rl.equal(result, x @ expected)
        result.sum().backward()
        update()
        expected += x.sum(0)[:, None]
    assert rl.equal(weight, expected) and product.stats.native_calls and update.stats.native_calls
