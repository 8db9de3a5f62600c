import collections
import copy
import itertools
import random
import types
from unittest import mock

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight._core import calls
from rushlight.utils import data

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

Point = collections.namedtuple("Point", "x y")


def plain(value):
    """With the types of containers and tensors kept, as text."""
    if hasattr(value, "detach"):
        return str(value.dtype), tuple(value.shape), value.tolist()
    if isinstance(value, collections.abc.Mapping):
        return type(value).__name__, {key: plain(item) for key, item in value.items()}
    return (type(value).__name__, [plain(item) for item in value]) if isinstance(value, (list, tuple)) else value


def rows(lib, count=11):
    return lib.utils.data.TensorDataset(lib.arange(count * 2.0).view(2, count).t(), lib.arange(count))


def seeded(lib):
    return lib.Generator().manual_seed(5)


def noise(lib):
    class Noise(lib.utils.data.Dataset):
        def __len__(self):
            return 7

        def __getitem__(self, index):
            return index, lib.rand(2), random.random(), np.random.rand()

    return Noise()


def stream(lib):
    class Uneven(lib.utils.data.IterableDataset):
        def __iter__(self):
            info = lib.utils.data.get_worker_info()
            return iter(range(100 * info.id, 100 * info.id + (3, 12, 8)[info.id]) if info else range(7))

    return Uneven()


def eager_sampler(lib):
    class Eager:
        def __iter__(self):
            return iter(lib.randperm(11).tolist())

    return Eager()


def drawing_sampler(lib):
    class Drawing:
        def __iter__(self):
            return (int(lib.randint(11, ())) for _ in range(15))

    return Drawing()


LOADERS = {
    "in_order": lambda lib, d: d.DataLoader(rows(lib), 4),
    "shuffled": lambda lib, d: d.DataLoader(rows(lib), 4, True, drop_last=True),
    "own_generator": lambda lib, d: d.DataLoader(rows(lib), 4, True, generator=seeded(lib)),
    "own_generator_even": lambda lib, d: d.DataLoader(rows(lib, 8), 4, True, generator=seeded(lib)),
    "unbatched": lambda lib, d: d.DataLoader(rows(lib), None, True),
    "batches_as_indices": lambda lib, d: d.DataLoader(
        rows(lib), None, sampler=d.BatchSampler(d.RandomSampler(range(11)), 3, False)
    ),
    "batch_sampler": lambda lib, d: d.DataLoader(rows(lib), batch_sampler=[[-1, 2], (0,), np.array([3, 3])]),
    "replacement": lambda lib, d: d.DataLoader(rows(lib), 16, sampler=d.RandomSampler(range(11), True, 70)),
    "oversampled": lambda lib, d: d.DataLoader(
        rows(lib), 9, sampler=d.RandomSampler(range(11), False, 25, seeded(lib))
    ),
    "subset_sampler": lambda lib, d: d.DataLoader(rows(lib), 2, sampler=d.SubsetRandomSampler(np.arange(3, 8))),
    "weighted": lambda lib, d: d.DataLoader(rows(lib), 4, sampler=d.WeightedRandomSampler(range(11), 9)),
    "weighted_once": lambda lib, d: d.DataLoader(rows(lib), 4, sampler=d.WeightedRandomSampler(range(11), 9, False)),
    "distributed": lambda lib, d: d.DataLoader(rows(lib), 2, sampler=d.DistributedSampler(range(11), 3, 2, seed=4)),
    "distributed_short": lambda lib, d: d.DataLoader(rows(lib), 2, sampler=d.DistributedSampler(range(2), 5, 4, False)),
    "distributed_dropped": lambda lib, d: d.DataLoader(
        rows(lib), 2, sampler=d.DistributedSampler(range(11), 3, 1, drop_last=True)
    ),
    "split": lambda lib, d: d.DataLoader(d.random_split(rows(lib), [0.3, 0.3, 0.4])[1], 2, True),
    "nested_subsets": lambda lib, d: d.DataLoader(d.Subset(d.Subset(rows(lib), lib.randperm(9)), range(2, 7)), 2),
    "concatenated": lambda lib, d: d.DataLoader(rows(lib, 3) + rows(lib, 4), 3, True),
    "stacked": lambda lib, d: d.DataLoader(d.StackDataset(a=rows(lib), b=range(11)), 3, True),
    "stream": lambda lib, d: d.DataLoader(stream(lib) + stream(lib), 4, drop_last=True),
    "eager_sampler": lambda lib, d: d.DataLoader(rows(lib), None, sampler=eager_sampler(lib)),
    "workers": lambda lib, d: d.DataLoader(noise(lib), 2, True, num_workers=2),
    "persistent": lambda lib, d: d.DataLoader(noise(lib), 2, True, num_workers=2, persistent_workers=True),
    "workers_eager_sampler": lambda lib, d: d.DataLoader(rows(lib), None, sampler=eager_sampler(lib), num_workers=1),
    "workers_drawing_sampler": lambda lib, d: d.DataLoader(rows(lib), 2, sampler=drawing_sampler(lib), num_workers=2),
    "workers_stream": lambda lib, d: d.DataLoader(stream(lib), 2, num_workers=3, persistent_workers=True),
}


@pytest.mark.parametrize("name", LOADERS)
def test_seeded_epochs_and_the_draws_between_batches_are_pytorchs(name):
    def history(lib):
        lib.manual_seed(1)
        loader = LOADERS[name](lib, lib.utils.data)
        return [(plain(batch), lib.rand(1).item()) for _ in range(2) for batch in loader]

    assert history(rushlight) == history(torch)


SAMPLES = {
    "numbers": lambda lib, i: (i, i / 2, i > 0, np.float32(i), np.int16(i), np.bool_(i), "text", b"raw"),
    "arrays": lambda lib, i: [np.full((2, 3), i, np.uint8).T, np.array(i / 2), lib.ones(2) * i],
    "mixed_dtypes": lambda lib, i: (np.ones(2, "fd"[i % 2]), [1, 2.5, 3][i]),
    "nested": lambda lib, i: collections.OrderedDict(at=Point(i, [i, 2.0]), span=range(i, i + 2)),
    "read_only": lambda lib, i: types.MappingProxyType({"x": np.ones(1) * i}),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_collating_and_converting_are_pytorchs(name):
    def results(lib):
        samples = [SAMPLES[name](lib, i) for i in range(3)]
        return plain(lib.utils.data.default_collate(samples)), plain(lib.utils.data.default_convert(samples[1]))

    assert results(rushlight) == results(torch)


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([np.ones(2), np.ones(2), np.ones(3)], RuntimeError, r"has shape \(2,\) and sample 2 has \(3,\)"),
        ([[1], [1, 2]], RuntimeError, "has length 1 and sample 1 has 2"),
        ([None], TypeError, "found <class 'NoneType'>"),
        ([np.array(["a"])], TypeError, "an array of <U1"),
    ],
)
def test_what_cannot_be_collated(batch, error, message):
    with pytest.raises(error, match=message):
        data.default_collate(batch)


def test_tensor_datasets_are_batched_without_making_each_sample(monkeypatch):
    monkeypatch.setattr(data.TensorDataset, "__getitem__", lambda self, index: pytest.fail("made a sample"))
    x, y = next(iter(data.DataLoader(data.Subset(rows(rushlight), [4, 1]), 2)))
    assert (x.tolist(), y.tolist(), x.is_contiguous()) == ([[4, 15], [1, 12]], [4, 1], True)


@pytest.mark.parametrize("base", [data.TensorDataset, data.Subset])
def test_a_subclass_that_changes_samples_is_obeyed(base):
    class Negated(base):
        def __getitem__(self, index):
            return -super().__getitem__(index)[1]

    dataset = Negated(*rows(rushlight).tensors) if base is data.TensorDataset else Negated(rows(rushlight), range(5))
    assert next(iter(data.DataLoader(dataset, 3))).tolist() == [0, -1, -2]


@pytest.mark.parametrize("as_samples", [False, True])
def test_a_batch_has_its_own_memory_and_is_made_by_ops_that_modes_see(as_samples):
    x, called = rushlight.arange(8.0).view(4, 2), []
    loader = data.DataLoader([(row,) for row in x] if as_samples else data.TensorDataset(x), 4)
    next(iter(loader))[0].zero_()
    assert next(iter(loader))[0].flatten().tolist() == list(range(8))

    class Watching(rushlight.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            called.append(func.__name__)
            return func(*args, **kwargs or {})

    with Watching():
        next(iter(loader))
    assert {"stack", "__getitem__"} & set(called)


def test_a_sweep_over_a_tensors_rows_is_right_and_leaves_the_cache_of_calls_alone():
    def batches(lib):
        x = lib.arange(3000.0).view(500, 2, 3)[7:]
        samples = [(x[at], x[at, 1], x[at : at + 2], x[at, 0, 2], x[at, :0], x.mT[at]) for at in range(490, 99, -2)]
        samples[3][0].mul_(2)
        return list(lib.utils.data.DataLoader(samples, 32)), x

    with mock.patch.object(calls, "_oldest_first", collections.deque()) as remembered:
        assert_same(batches(rushlight), batches(torch))
        calls.forget_calls()
    assert len(remembered) < 100


def test_an_index_beyond_a_tensor_dataset_is_named():
    with pytest.raises(IndexError, match="index 9 is out of bounds for dimension 0"):
        next(iter(data.DataLoader(data.TensorDataset(rushlight.ones(3)), batch_sampler=[[-1, 9]])))


def test_gradients_reach_a_datasets_tensor():
    def gradient(lib):
        x = lib.arange(5.0, requires_grad=True)
        (batch,) = next(iter(lib.utils.data.DataLoader(lib.utils.data.TensorDataset(x), batch_sampler=[[1, 1, 3]])))
        batch.square().sum().backward()
        return x.grad

    assert_same(gradient(rushlight), gradient(torch))


@pytest.mark.parametrize(
    "sampler",
    [
        data.RandomSampler(range(5), True, 10**10),
        data.RandomSampler(range(5), False, 10**10),
        data.WeightedRandomSampler([1] * 5, 10**10),
    ],
)
def test_samplers_are_lazy(sampler):
    loader = data.DataLoader(range(5), 100, sampler=sampler)
    rushlight.manual_seed(0)
    assert len(loader) == 10**8
    assert set(next(iter(loader)).tolist()) == set(range(5))


def test_a_stream_that_rewinds_itself_still_ends():
    class Rewinding(data.IterableDataset):
        def __len__(self):
            return 5

        def __iter__(self):
            self.rest = iter(range(5))
            return self

        def __next__(self):
            return next(self.rest)

    loader = data.DataLoader(Rewinding(), 2)
    assert [batch.tolist() for batch in itertools.islice(loader, 9)] == [[0, 1], [2, 3], [4]]
    assert len(loader) == len(copy.deepcopy(loader)) == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: data.DataLoader([1], 0), "batch_size should be a positive integer"),
        (lambda: data.DataLoader([], shuffle=True), "empty dataset"),
        (lambda: data.DataLoader([1], shuffle=True, sampler=[0]), "mutually exclusive with shuffle"),
        (lambda: data.DataLoader([1], 2, batch_sampler=[[0]]), "mutually exclusive with batch_size"),
        (lambda: data.DataLoader([1], None, drop_last=True), "mutually exclusive with drop_last"),
        (lambda: data.DataLoader(stream(rushlight), shuffle=True), "its own order"),
        (lambda: data.DataLoader([1], persistent_workers=True), "persistent_workers .* needs num_workers"),
        (lambda: data.DataLoader([1], num_workers=1, multiprocessing_context="thread"), "must be one of"),
        (lambda: setattr(data.DataLoader([1]), "batch_size", 2), "cannot be set after"),
        (lambda: data.random_split(range(5), [2, 2]), "add up to the dataset's 5"),
        (lambda: data.random_split(range(5), [7, -2]), "add up to the dataset's 5"),
        (lambda: data.TensorDataset(rushlight.ones(2), rushlight.ones(3)), r"\[2, 3\] rows"),
        (lambda: data.DistributedSampler([1], 2, 2), "rank must be from 0 to 1"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_weighted_draws_in_pieces_leave_the_generator_where_pytorch_does(monkeypatch):
    def drawn(library):
        library.manual_seed(0)
        sampler = library.utils.data.WeightedRandomSampler([1, 2, 3, 4], 50)
        return [(index, library.rand(1).item()) for index in sampler]

    monkeypatch.setattr(data.sampler, "_WEIGHTED_DRAWS", 16)
    assert drawn(rushlight) == drawn(torch)
