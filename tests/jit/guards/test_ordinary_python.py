"""Strict as the guards are, a step that uses everyday Python is replayed."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import json
import logging
import math
import operator
import os
import pathlib
import re
import sys
import typing
import warnings

import numpy as np
import pytest

import rushlight as rl


class Mode(enum.Enum):
    FAST = 2


class Flags(enum.IntFlag):
    A, B = 1, 2


@dataclasses.dataclass(frozen=True)
class Frozen:
    scale: float = 2.0
    names: tuple = dataclasses.field(default_factory=tuple)


class Pair(typing.NamedTuple):
    first: float
    second: float


class Cached:
    @functools.cached_property
    def scale(self):
        return 2.0


@contextlib.contextmanager
def block():
    yield 2.0


@block()
def decorated():
    return 2.0


@functools.singledispatch
def dispatched(value):
    return 2.0


def in_blocks():
    with block() as scale, contextlib.nullcontext(), contextlib.suppress(KeyError), contextlib.ExitStack():
        return scale


def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.warn("unheard", stacklevel=1)
    return 2.0


def with_untaken_branches(verbose=False):
    import time

    if verbose:
        print(time.time(), os.getpid(), file=sys.stderr)
        LOG.warning(json.dumps({}))
    return 2.0


FROZEN, CACHED, LOG = Frozen(), Cached(), logging.getLogger(__name__)
ORDINARY = [
    lambda: Mode.FAST.value * Mode(2).value * {Mode.FAST: 1}[Mode["FAST"]],
    lambda: int(Flags.A | Flags.B) + np.random.default_rng(0).random(),
    lambda: dataclasses.replace(FROZEN, scale=3.0).scale + dataclasses.asdict(FROZEN)["scale"] + (Frozen() == FROZEN),
    lambda: Pair(1.0, 2.0)._replace(first=3.0).first,
    lambda: CACHED.scale,
    lambda: len(os.path.join("a", os.path.splitext(os.path.basename("b/c.d"))[0])),
    lambda: len(pathlib.PurePath("a/b.c").with_suffix(".d").name),
    lambda: math.sqrt(2) * math.pi + float(np.sqrt(np.prod([2, 3])) + np.mean([1.0, 2.0]) + np.finfo("f4").eps),
    lambda: len(re.sub("a+", "b", "caat")) + len("{} {x}".format(1, x=2)) + len(f"{FROZEN}"),  # noqa: UP032
    lambda: functools.reduce(operator.mul, sorted([3, 2], key=abs)) + collections.Counter("aab")["a"],
    lambda: isinstance([], collections.abc.Sequence) + isinstance(1, typing.Mapping) + hasattr(rl, "absent"),
    lambda: copy.deepcopy({"a": [FROZEN]})["a"][0].scale,
    lambda: getattr(rl.nn.functional, "uler"[::-1])(rl.ones(2)),
    lambda: LOG.debug("quiet") or sys.float_info.epsilon + (sys.version_info >= (3, 11)),
    lambda: rl.special.erf(rl.ones(2)) + rl.linalg.vector_norm(rl.ones(2)) + rl.finfo(rl.float32).eps,
    lambda: rl.distributions.Normal(rl.ones(2), 1.0).log_prob(rl.ones(2)),
    *(lambda: dispatched(1), decorated, in_blocks, quietly, with_untaken_branches),
]


@pytest.mark.parametrize("read", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_python_is_replayed(read):
    function = rl.compile(lambda x: x * read(), fullgraph=True)
    for _ in range(6):
        result = function(rl.ones(2))
    assert function.stats.native_calls >= 3
    assert rl.allclose(result, rl.ones(2) * read())
