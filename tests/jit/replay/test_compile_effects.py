"""What a replay cannot repeat still happens, and is reported."""

import csv
import ctypes
import functools
import hashlib
import io
import itertools
import logging
import multiprocessing
import pickle
import random
import sys
import threading
import time
import types
import weakref

import numpy as np
import pytest
import tqdm
from support.compiled import twins, unseen

import rushlight as rl
from rushlight.errors import CaptureError


def counts():
    state = types.SimpleNamespace(calls=0)

    def function(x):
        state.calls += 1
        return x

    return function, lambda: state.calls, ["state.calls += 1"]


def appends():
    losses = []
    return (lambda x: losses.append(x.sum())), lambda: losses, ["changes losses", "losses.append"]


def pops():
    queue = [rl.full((3,), float(each)) for each in range(12)]
    return (lambda x: x * queue.pop()), queue.__len__, ["changes queue", "queue.pop()"]


def reads_a_version():
    return (lambda x: x * x._version), list, ["_version", "x * x._version"]


def reads_a_base():
    return (lambda x: x if x._base is None else x._base), list, ["_base", "x._base is None"]


def asks_about_sharing():
    return (lambda x: x * x.is_shared()), list, ["is shared", "x.is_shared()"]


def stores_weakly():
    results = weakref.WeakValueDictionary()

    def function(x):
        results["last"] = doubled = x * 2
        return doubled

    return function, lambda: results["last"], ["changes results", 'results["last"] = doubled']


def holds_a_lock(make=threading.Lock):
    lock = make()

    def function(x):
        with lock:
            return x * 2

    return function, list, ["uses a lock", "with lock"]


def holds_a_condition():
    return holds_a_lock(threading.Condition)


def holds_a_lock_of_processes():
    return holds_a_lock(multiprocessing.Lock)


def reads_a_value():
    return (lambda x: x * 2 if x.sum().item() > 0 else x), list, [".item()", "x.sum().item() > 0"]


def selects_by_value():
    return (lambda x: x[x > 0]), list, ["x[x > 0]"]


def prints():
    return (lambda x: print(end="")), list, ["calls print()", 'print(end="")']


def reads_the_clock():
    return (lambda x: x * (time.time() > 0)), list, ["calls time()", "time.time()"]


def draws_from_python():
    random.seed(0)
    return (lambda x: x * (random.random() < 0.9)), random.random, ["random module", "random.random()"]


def draws_from_numpy():
    np.random.seed(0)
    return (lambda x: x * bool(np.random.rand() < 0.9)), np.random.rand, ["np.random.rand()"]


def draws_from_a_numpy_generator():
    generator = np.random.default_rng(0)
    return (lambda x: x * bool(generator.random() < 0.9)), generator.random, ["generator.random()"]


def advances_an_iterator():
    counter = itertools.count(1)
    return (lambda x: x * (next(counter) % 5 > 0)), list, ["iterator counter", "next(counter)"]


def writes_to_an_array():
    array = np.zeros(3, np.float32)
    return (lambda x: rl.from_numpy(array).add_(x) * 1), array.tolist, ["NumPy array", "add_(x)"]


def counts_unseen():
    read, assign = unseen(0)
    return (lambda x: assign(read() + 1) or x.exp() * read()), read, ["from call to call", "x.exp() * read()"]


def stores_unseen():
    read, store = unseen(None)
    return (lambda x: store(x.exp())), read, ["leaves a tensor", "store(x.exp())"]


def handles_an_error():
    def function(x):
        try:
            return x[(x.abs() + 3).long()]
        except IndexError:
            return x

    return function, list, ["handles an error"]


def handles_a_division_by_zero():
    def function(x):
        try:
            return x.long() % (x > 9)
        except RuntimeError:
            return x

    return function, list, ["handles an error"]


def returns_an_object():
    return (lambda x: types.SimpleNamespace(shape=x.shape)), list, ["returns a SimpleNamespace"]


def logs():
    stream, logger = io.StringIO(), logging.Logger("step")
    logger.addHandler(logging.StreamHandler(stream))
    return (lambda x: logger.warning("step")), stream.getvalue, ['logger.warning("step")']


def moves_a_progress_bar():
    bar = tqdm.tqdm(file=io.StringIO())
    return (lambda x: bar.update() and None), lambda: bar.n, ["bar.update()"]


def prints_through_a_partial():
    stream = io.StringIO()
    say = functools.partial(print, file=stream)
    return (lambda x: say("step")), stream.getvalue, ["print() through say", 'say("step")']


def writes_a_row():
    stream = io.StringIO()
    table = csv.writer(stream)
    return (lambda x: table.writerow([1])), stream.getvalue, ["written in C", "table.writerow([1])"]


def pickles():
    stream = io.BytesIO()
    return (lambda x: pickle.dump(1, stream)), stream.getvalue, ["pickle.dump(1, stream)"]


def updates_a_hash():
    digest = hashlib.sha256()
    return (lambda x: digest.update(b"step")), digest.hexdigest, ["digest.update"]


def counts_in_c():
    count = ctypes.c_int()
    return (lambda x: setattr(count, "value", count.value + 1)), lambda: count.value, ["count.value"]


def appends_within_an_array():
    lists = np.empty(1, object)
    lists[0] = []
    return (lambda x: lists[0].append(1)), lambda: len(lists[0]), ["changes lists[0]"]


EFFECTS = [
    *(counts, appends, reads_a_value, selects_by_value, prints, reads_the_clock, draws_from_python, draws_from_numpy),
    *(draws_from_a_numpy_generator, advances_an_iterator, writes_to_an_array, counts_unseen, stores_unseen),
    *(handles_an_error, returns_an_object, logs, moves_a_progress_bar, prints_through_a_partial, writes_a_row),
    *(pickles, updates_a_hash, counts_in_c, appends_within_an_array, pops, reads_a_version, reads_a_base),
    *(asks_about_sharing, stores_weakly, holds_a_lock, holds_a_condition, holds_a_lock_of_processes),
    handles_a_division_by_zero,
]


@pytest.mark.parametrize("effect", EFFECTS)
def test_what_cannot_be_replayed_still_happens_and_warns_once(effect):
    def program(compile):
        function, observe, _ = effect()
        function = compile(function)
        for _ in range(12):
            yield function(rl.randn(3)), observe()

    assert twins(program, warns=effect()[2]).native_calls == 0


@pytest.mark.parametrize("effect", EFFECTS)
def test_fullgraph_raises_by_the_fourth_call(effect):
    function, _, expected = effect()
    function = rl.compile(function, fullgraph=True)
    with pytest.raises(CaptureError) as raised:
        for _ in range(4):
            function(rl.randn(3))
    assert all(part in str(raised.value) for part in expected)


def test_changing_an_argument_container_is_reported():
    def program(compile):
        function = compile(lambda state: state.update(h=state["h"] + 1))
        state = {"h": rl.zeros(2)}
        for _ in range(5):
            yield function(state), state

    twins(program, warns=["container"])


def test_a_variable_that_changes_on_every_call_is_named():
    def program(compile):
        temperature = None
        function = compile(lambda x: x / temperature)
        for step in range(1, 30):
            temperature = float(step)
            yield function(rl.ones(2))

    assert twins(program, warns=["temperature keeps changing", "x / temperature"]).compiles == 0


def test_an_occasional_unreplayable_call_does_not_slow_the_others():
    def program(compile):
        verbose = False
        function = compile(lambda x: x * (x.sum().item() if verbose else 2))
        for step in range(20):
            verbose = step % 10 == 9
            yield function(rl.ones(2))

    assert twins(program, warns=[".item()"]).native_calls >= 15


def test_debuggers_and_profilers_keep_their_hooks():
    lines = []

    def trace(frame, event, argument):
        if frame.f_code.co_name == "<lambda>" and frame.f_code.co_filename == __file__:
            lines.append(event)

    def profile(frame, event, argument):
        pass

    function, previous = rl.compile(lambda x: x + 1), (sys.gettrace(), sys.getprofile())
    sys.settrace(trace), sys.setprofile(profile)
    try:
        for _ in range(3):
            function(rl.ones(2))
        assert (sys.gettrace(), sys.getprofile()) == (trace, profile)
    finally:
        sys.settrace(previous[0]), sys.setprofile(previous[1])
    assert (lines, function.stats.native_calls) == (["call", "call"], 1)


@pytest.mark.filterwarnings("ignore::rushlight.errors.CompileWarning")
@pytest.mark.parametrize(
    ("choose", "read", "other"),
    [
        (rl.set_default_dtype, rl.get_default_dtype, rl.float64),
        (rl.set_default_device, rl.get_default_device, rl.device("meta")),
    ],
)
def test_a_default_that_a_call_sets_is_set_by_every_call(choose, read, other):
    usual, step = read(), rl.compile(lambda x: (choose(other), x + 1)[1])
    for _ in range(5):
        try:
            step(rl.ones(2))
            assert read() == other
        finally:
            choose(usual)
