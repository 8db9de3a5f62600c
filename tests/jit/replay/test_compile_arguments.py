import collections
import dataclasses
import threading
import types

import numpy as np
import pytest
from support.compiled import outcome, twins, unseen

import rushlight as rl
from rushlight.errors import CaptureError, CompileWarning


def test_the_third_call_is_native():
    function = rl.compile(lambda x: (x * 2 + 1).relu())
    for _ in range(3):
        result = function(rl.tensor([-1.0, 1.0]))
    stats = function.stats
    assert result.tolist() == [0, 3]
    assert (stats.calls, stats.native_calls, stats.compiles, stats.fallback_ops, stats.kernels) == (3, 1, 1, (), 1)
    assert stats.compile_seconds > 0


def test_slices_at_any_offset_share_a_plan():
    def program(compile):
        data, function = rl.randn(101, 3), compile(lambda x, y: (x * y).sum(0))
        for start in range(0, 80, 8):
            yield function(data[start : start + 16], data[start + 1 : start + 17])
        yield function(data[96:], data[:5])

    stats = twins(program)
    assert (stats.native_calls, stats.compiles) == (8, 1)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@pytest.mark.parametrize("keys", [(1, 1.0, True), (0.0, -0.0, 0), (2, np.float32(2)), ((1, 2), (1.0, 2))], ids=str)
def test_dict_keys_that_are_equal_but_not_the_same(kind, keys):
    def scaled(table):
        ((key, x),) = table.items()
        product = x * (key[0] if type(key) is tuple else key)
        return product, product.signbit()

    def program(compile):
        function = compile(scaled)
        for key in keys * 4:
            yield function(kind({key: rl.tensor([True, False])}))

    assert twins(program).native_calls == 2 * len(keys)


def test_a_change_within_a_dict_key():
    class Task:
        weight = 1.0

    def program(compile):
        task, function = Task(), compile(lambda losses: sum(each.weight * loss for each, loss in losses.items()))
        for weight in [2.0] * 5 + [3.0] * 5:
            task.weight = weight
            yield function({task: rl.ones(3)})

    assert twins(program).native_calls >= 4


def test_tensors_as_dict_keys():
    def program(compile):
        weights, function = rl.ones(3), compile(lambda rates: sum(each * rate for each, rate in rates.items()))
        for _ in range(6):
            weights += 1
            yield function({weights: 0.5})

    assert twins(program).native_calls >= 3


def test_inputs_that_only_later_overlap():
    def bump(target, source):
        target.add_(10)
        return source * 2

    def program(compile):
        function = compile(bump)
        for _ in range(3):
            yield function(rl.zeros(3), rl.ones(3))
        for _ in range(4):
            same, base = rl.ones(3), rl.arange(6.0)
            yield function(same, same), function(base[1:4], base[:3]), function(base[:3], base[3:]), base

    assert twins(program).native_calls >= 8


def test_arguments_that_are_only_read_may_overlap_freely():
    def program(compile):
        data, function = rl.arange(20.0), compile(lambda x, y: x - y)
        for first, second in [(0, 10), (1, 12), (3, 4), (5, 5), (9, 7)]:
            yield function(data[first : first + 4], data[second : second + 4])

    assert twins(program).native_calls == 3


def test_an_argument_that_is_also_captured():
    def program(compile):
        weight = rl.arange(3.0)
        function = compile(lambda x: x + weight)
        for argument in [weight] * 4 + [rl.ones(3), rl.zeros(3), rl.ones(3), weight]:
            yield function(argument)

    assert twins(program).native_calls >= 3


def test_an_argument_that_is_also_reached_where_guards_cannot_see():
    def program(compile):
        weight = rl.arange(3.0)
        lookup, _ = unseen(weight)
        function = compile(lambda x: x + lookup())
        for argument in [weight] * 4 + [rl.ones(3), rl.zeros(3), rl.ones(3), weight, rl.ones(3)]:
            yield function(argument)

    assert twins(program).native_calls >= 4


def test_a_repeated_argument_is_released_without_compiling_again():
    def program(compile):
        function, batch = compile(lambda x: x.exp()), rl.randn(4)
        for step in range(8):
            yield function(batch if step < 4 else rl.randn(4))

    stats = twins(program)
    assert (stats.native_calls, stats.compiles) == (5, 1)


def test_memory_shared_through_numpy():
    def program(compile):
        memory = np.arange(8, dtype=np.float32)
        captured = rl.from_numpy(memory[:4])
        function = compile(lambda x: x.mul_(2) + captured)
        for _ in range(3):
            yield function(rl.ones(4))
        yield function(rl.from_numpy(memory[2:6])), rl.tensor(memory)
        yield function(rl.from_numpy(memory[4:])), rl.tensor(memory)

    assert twins(program, warns=["another tensor"]).native_calls == 2


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_read_only_memory_is_not_written():
    def program(compile):
        function, memory = compile(lambda x: x.add_(1)), np.zeros(4, np.float32)
        memory.flags.writeable = False
        for _ in range(3):
            yield function(rl.ones(4))
        yield outcome(function, rl.from_numpy(memory)), memory.tolist()

    twins(program)


def test_scalars_count_by_type_and_bits():
    def program(compile):
        function = compile(lambda x, number: 1 / (x * number) if isinstance(number, float) else x * number)
        for number in (0.0, -0.0, 1, True, 1.0):
            for _ in range(3):
                yield function(rl.tensor([True]), number)

    assert twins(program).native_calls == 5


def test_layouts_and_modes_are_in_the_signature():
    def program(compile):
        function = compile(lambda x: x.reshape(-1).add_(1) / rl.tensor(2.0))
        for make in (lambda: rl.ones(2, 3), lambda: rl.ones(3, 2).t(), lambda: rl.ones(2, 3).long()):
            for _ in range(3):
                yield function(x := make()), x
        rl.set_default_dtype(rl.float64)
        try:
            yield function(rl.ones(2, 3).long())
        finally:
            rl.set_default_dtype(rl.float32)

    assert twins(program).native_calls == 3


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Batch:
    x: rl.Tensor
    scale: float


def test_nested_arguments_and_results():
    def function(batch, *, extra):
        return {"pair": Pair(batch.x * batch.scale, extra["y"][0]), "rest": [None, "text", batch.x.shape, 3]}

    def program(compile):
        compiled = compile(function)
        for step in range(8):
            yield compiled(Batch(rl.randn(3), 2.0 + step // 4), extra={"y": [rl.randn(2)]})

    assert twins(program).native_calls == 4


def test_containers_keep_their_identity():
    def program(compile):
        state = types.SimpleNamespace(totals={"sum": rl.zeros(2)}, previous={"x": [rl.zeros(2)]}, latest=None)
        settings = Batch(None, 1.0)

        @compile
        def function(batch, *, extra):
            inner = [batch["x"][0] * 2 + state.previous["x"][0]]
            previous, state.previous, state.latest = state.previous, batch, {"inner": inner}
            state.totals["sum"] = state.totals["sum"] + inner[0]
            return inner, state.latest, batch["x"], extra, previous, state.totals, settings

        for step in range(10):
            batch, extra, previous, settings.scale = {"x": [rl.randn(2)]}, [], state.previous, float(step // 8)
            got = function(batch, extra=extra)
            expected = got[1]["inner"], state.latest, batch["x"], extra, previous, state.totals, settings
            assert all(one is other for one, other in zip(got, expected, strict=True)) and state.previous is batch
            yield got

    assert twins(program).native_calls >= 5


def test_results_keep_their_strides_and_aliasing():
    total = rl.zeros(4, 3)

    def function(x):
        doubled = x.t() * 2
        return doubled, doubled[1:], doubled, x, x[1], total[2:].detach(), x.sum().expand(2, 2)

    compiled = rl.compile(function)
    for step in range(4):
        x = rl.arange(24.0).view(8, 3)[step : step + 4]
        got, expected = compiled(x), function(x)
    assert compiled.stats.native_calls == 2
    assert [(each.stride(), each.storage_offset()) for each in got] == [
        (each.stride(), each.storage_offset()) for each in expected
    ]
    assert got[0] is got[2] and got[3] is x
    got[1].fill_(-1), got[4].fill_(-2), got[5].fill_(-3)
    assert (got[0][1, 0].item(), x[1, 0].item(), total[2, 0].item()) == (-1, -2, -3)
    assert (got[0]._version, x._version, total._version) == (1, 1, 1)


def test_results_are_never_recycled():
    function = rl.compile(lambda x: x * x)
    kept = [function(rl.tensor([float(number)])) for number in range(6)]
    assert rl.cat(kept).tolist() == [0, 1, 4, 9, 16, 25]


def test_a_failed_check_raises_from_the_users_line_and_changes_nothing():
    counts, table = rl.zeros(3), rl.arange(3.0)

    @rl.compile
    def function(index):
        picked = table[index]
        counts.add_(1)
        return picked

    for _ in range(3):
        function(rl.tensor([0]))
    with pytest.raises(IndexError, match=r"picked = table\[index\]"):
        function(rl.tensor([3]))
    assert function(rl.tensor([-1])).tolist() == [2]
    assert (counts.tolist(), function.stats.native_calls) == ([4, 4, 4], 2)


def test_changing_scalars_stop_being_traced():
    def program(compile):
        function = compile(lambda x, step: x * step)
        for step in range(80):
            yield function(rl.ones(2), step / 2)

    assert twins(program, warns=["arguments keep changing"]).compiles == 0


def test_changing_shapes_stop_being_compiled():
    function = rl.compile(lambda x: x + 1, dynamic=False)
    with pytest.warns(CompileWarning, match="keep changing") as caught:
        for size in range(1, 40):
            for _ in range(3):
                assert function(rl.zeros(size)).sum().item() == size
    assert len(caught) == 1
    assert function.stats.compiles <= 16


def test_fullgraph_refuses_endless_tracing():
    function = rl.compile(lambda x, step: x * step, fullgraph=True)
    with pytest.raises(CaptureError, match="keep changing"):
        for step in range(100):
            function(rl.ones(2), step / 2)


def test_calls_from_several_threads():
    weight = rl.ones(48, 48)
    function, seen = rl.compile(lambda x: ((x @ weight).relu() @ weight).amax()), [set(), set(), set()]

    def work(index):
        for _ in range(30):
            seen[index].add(function(rl.full((48, 48), index + 1.0)).item())

    threads = [threading.Thread(target=work, args=(index,)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [{2304.0}, {4608.0}, {6912.0}]
    assert function.stats.compiles == 1
