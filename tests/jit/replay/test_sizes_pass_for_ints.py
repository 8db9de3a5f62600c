"""Code that could tell a dynamic size from an int gives eager mode's results."""

import collections
import datetime
import decimal
import functools
import io
import json
import statistics
from json import dumps

import numpy as np
import pytest

import rushlight as torch

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.errors.CompileWarning")
SIZES = 4, 5, 7, 6, 5


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))


USES = {
    "is": lambda n: type(n) is int,
    "reversed": lambda n: int is type(n),
    "in": lambda n: type(1 / n) in (float, str),
    "json": lambda n: json.dumps([n, 1 / n]),
    "json in a later call": lambda n: n > 4 and json.dumps(n),
    "json by another name": lambda n: dumps(n),
    "statistics": lambda n: statistics.mean([n, 2]),
    "decimal": lambda n: str(decimal.Decimal(n)),
    "timedelta": lambda n: str(datetime.timedelta(seconds=n)),
    "permutation": lambda n: sorted(np.random.RandomState(0).permutation(n)),
    "save": saved_and_loaded,
    "ufunc": lambda n: [str(each.dtype) for each in (np.ones(2, "f") * n, np.ones(2, "f") / n**0.5)],
    "array function": lambda n: str(np.where(np.ones(2, bool), np.ones(2, "f"), n).dtype),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_use_of_a_size(use):
    compiled = torch.compile(lambda x: (x + 1, use(len(x))))
    for n in SIZES:
        assert compiled(torch.ones(n))[1] == use(n)


def test_isinstance_and_other_uses_of_type_keep_sizes_dynamic():
    compiled = torch.compile(lambda x: type([])([x * 2 if isinstance(len(x), int) else x]), fullgraph=True)
    for n in range(4, 12):
        assert compiled(torch.ones(n))[0].tolist() == [2] * n
    assert compiled.stats.native_calls >= 4


def test_keys_and_members_are_plain_afterwards():
    recent, counts, shapes, ordered = collections.deque(), collections.Counter(), set(), collections.OrderedDict()

    @torch.compile
    def step(x):
        recent.append(len(x))
        counts[len(x)] += 1
        shapes.add(x.shape)
        ordered[len(x)] = None
        ordered.move_to_end(len(x), last=False)
        return x + 1, functools.partial(type, len(x))

    for n in SIZES:
        assert step(torch.ones(n))[1]() is int
    found = json.dumps([list(recent), counts, sorted(shapes), list(ordered)])
    assert found == json.dumps([SIZES, collections.Counter(SIZES), [[4], [5], [6], [7]], [5, 6, 7, 4]])


def test_an_exception_holds_plain_sizes():
    @torch.compile(dynamic=True)
    def refuse(x):
        raise ValueError(len(x))

    with pytest.raises(ValueError, match="5") as caught:
        refuse(torch.ones(5))
    assert type(caught.value.args[0]) is int


def test_a_product_of_sizes_does_not_overflow():
    compiled = torch.compile(lambda x: x * (len(x) ** 4 * len(x) ** 4))
    for n in (*SIZES, 240, 241, 242, 8):
        assert compiled(torch.ones(n, dtype=torch.float64))[0].item() == float(n**8)
