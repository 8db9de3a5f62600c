"""`DataLoader`, `save` and `load` beside PyTorch's, with peak memory.

    python benchmarks/input_output.py [--only 'workers|save'] [--threads 1]

A loader's time is that of one pass, with the start of any workers. Speeds are multiples of PyTorch's.
"""

import collections
import functools
import io
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from side_by_side import LIBRARIES, compare, parser_with_options, print_rows, use_threads

BUDGET = 0.15  # seconds for each library
ROWS = 8192


class Samples:
    """A dataset as users write one."""

    def __init__(self, count, sample):
        self.count, self.sample = count, sample

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.sample(index)


def table(t):
    return t.utils.data.TensorDataset(t.rand(ROWS, 64), t.randint(10, (ROWS,)))


def tensor_rows(t):
    x, y = table(t).tensors
    return Samples(ROWS, lambda index: (x[index], y[index]))


def array_rows(t):
    x = np.ones((ROWS, 64), np.float32)
    return Samples(ROWS, lambda index: (x[index], index % 10))


def converted_rows(t):
    x = np.ones((ROWS, 64))
    return Samples(ROWS, lambda index: (t.tensor(x[index], dtype=t.float32), t.tensor(index % 10)))


def token_windows(t):
    tokens = t.randint(50_000, (ROWS + 128,))
    return Samples(ROWS, lambda index: {"ids": tokens[index : index + 128], "weight": 1.0, "name": "text"})


def images(t, side=64, count=2048):
    pool = t.rand(16, 3, side, side).unbind()
    return Samples(count, lambda index: (pool[index % 16], index % 10))


def padded_sentences(t):
    sentences = [t.ones(5 + index % 40, dtype=t.int64) for index in range(ROWS)]
    pad = functools.partial(t.nn.utils.rnn.pad_sequence, batch_first=True)
    return sentences, {"collate_fn": pad}


def weighted(t):
    return table(t), {"sampler": t.utils.data.WeightedRandomSampler(t.rand(ROWS), ROWS), "shuffle": False}


# Each gives a dataset, and the options in which its loader differs from a shuffled one with batches of 64.
LOADERS = {
    "TensorDataset": lambda t: (table(t), {}),
    "TensorDataset in order": lambda t: (table(t), {"shuffle": False}),
    "TensorDataset, batches of 1": lambda t: (t.utils.data.Subset(table(t), range(512)), {"batch_size": 1}),
    "TensorDataset of 128 rows": lambda t: (t.utils.data.TensorDataset(t.rand(128, 8), t.rand(128)), {}),
    "random_split": lambda t: (t.utils.data.random_split(table(t), [0.8, 0.2])[0], {}),
    "weighted sampler": weighted,
    "rows of tensors": lambda t: (tensor_rows(t), {}),
    "rows of arrays": lambda t: (array_rows(t), {}),
    "rows through tensor()": lambda t: (converted_rows(t), {}),
    "dicts of token windows": lambda t: (token_windows(t), {}),
    "list of pairs": lambda t: (list(zip(*table(t).tensors, strict=True)), {}),
    "padded sentences": padded_sentences,
    "images": lambda t: (images(t), {}),
    "2 workers, TensorDataset": lambda t: (table(t), {"num_workers": 2}),
    "2 workers, rows of arrays": lambda t: (array_rows(t), {"num_workers": 2, "persistent_workers": True}),
    "2 workers, images": lambda t: (images(t), {"num_workers": 2, "persistent_workers": True}),
    "2 workers, large images": lambda t: (images(t, 224, 512), {"num_workers": 2, "persistent_workers": True}),
}

CHECKPOINTS = {
    "16 tensors of 4 MB": lambda t: {f"layer{index}.weight": t.ones(1024, 1024) for index in range(16)},
    "1,000 small tensors": lambda t: {f"layer{index}.bias": t.ones(256) for index in range(1000)},
    "100,000 numbers": lambda t: {"losses": [index / 7 for index in range(100_000)], "weight": t.ones(8)},
}


def one_pass(make, library):
    dataset, options = make(library)
    loader = library.utils.data.DataLoader(dataset, **{"batch_size": 64, "shuffle": True} | options)
    return lambda: collections.deque(loader, 0)


def saving(make, folder, library):
    return functools.partial(library.save, make(library), folder / f"{library.__name__}.pt")


def saving_to_memory(make, folder, library):
    checkpoint = make(library)
    return lambda: library.save(checkpoint, io.BytesIO())


def loading(make, folder, library, **options):
    saving(make, folder, library)()
    return functools.partial(library.load, folder / f"{library.__name__}.pt", **options)


def cases(folder):
    for name, make in LOADERS.items():
        yield f"DataLoader: {name}", functools.partial(one_pass, make)
    mapping = functools.partial(loading, mmap=True)
    for action, bind in {"save": saving, "save to memory": saving_to_memory, "load": loading, "map": mapping}.items():
        for name, make in CHECKPOINTS.items():
            yield f"{action}: {name}", functools.partial(bind, make, folder)


def main():
    options = parser_with_options(__doc__).parse_args()
    warnings.simplefilter("ignore")
    use_threads(options.threads)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, bind in cases(Path(folder)):
            if options.only.search(name):
                # Only a wall clock sees workers, and the wait for a disk.
                clock = time.perf_counter if "workers" in name or name.startswith("save:") else None
                results.append(compare(name, "large", "", False, list(map(bind, LIBRARIES)), BUDGET, clock))
    print_rows("slowest first", sorted(results, key=lambda each: each.speed)[: options.worst])


if __name__ == "__main__":
    main()
