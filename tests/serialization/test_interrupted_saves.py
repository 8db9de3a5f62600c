"""Saves that fail, are killed or are overtaken at each of their file operations."""

import fcntl
import itertools
import json
import os
import pathlib
import shutil

import pytest
import safetensors.numpy

import rushlight
from rushlight._core import files
from rushlight.serialization import _shards, load_safetensors, save_safetensors

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

INDEX = "model.safetensors.index.json"
USERS = {"config.json", "notes.partial", ".notes.partial", "model-ema-00001-of-00001.safetensors"}
OPERATIONS = [
    *((os, name) for name in ("fsync", "replace", "link", "unlink", "listdir", "chmod")),
    (pathlib.Path, "open"),
    (fcntl, "flock"),
]


def save(folder, value, limit=4, name=INDEX):
    save_safetensors({key: rushlight.tensor([value]).float() for key in "abc"}, folder / name, max_shard_size=limit)


def loaded(folder, name=INDEX):
    """The values, which a reader that knows only Hugging Face's layout finds too."""
    places = json.loads((folder / name).read_text())["weight_map"]
    values = [safetensors.numpy.load_file(folder / shard)[key].item() for key, shard in places.items()]
    assert [each.item() for each in load_safetensors(folder / name).values()] == values
    return values


def shard_names(count):
    return {f"model-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)}


def interrupt(patch, step, action):
    """Call `action` before one file operation. The result lists the calls that have been made."""
    numbers, calls = itertools.count(), []

    def hooked(operation):
        def call(*args, **kwargs):
            if next(numbers) == step:
                calls.append(step)
                action()
            return operation(*args, **kwargs)

        return call

    for owner, name in OPERATIONS:
        patch.setattr(owner, name, hooked(getattr(owner, name)))
    return calls


def is_killed(step, function, *args):
    if not (child := os.fork()):
        try:
            interrupt(pytest.MonkeyPatch(), step, lambda: os._exit(9))
            function(*args)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return bool(code)


def fail(*_):
    raise OSError(5, "Input/output error")


def fails(step, function, *args):
    with pytest.MonkeyPatch.context() as patch:
        calls = interrupt(patch, step, fail)
        try:
            function(*args)
        except OSError as error:
            assert error.errno == 5
    return bool(calls)


@pytest.mark.parametrize("stops", [is_killed, fails])
@pytest.mark.parametrize(("limit", "has_links"), [(4, True), (4, False), (8, True)])
def test_a_sharded_save_leaves_one_whole_set_and_the_next_clears_up(tmp_path, monkeypatch, stops, limit, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", fail)
    for name in USERS:
        (tmp_path / name).touch()
    seen = set()
    for step in itertools.count():
        save(tmp_path, 1)
        assert set(os.listdir(tmp_path)) == {INDEX, *shard_names(3), *USERS}
        if not stops(step, save, tmp_path, 2, limit):
            break
        seen.add(tuple(loaded(tmp_path)))
    assert seen == {(1, 1, 1), (2, 2, 2)}
    assert set(os.listdir(tmp_path)) == {INDEX, *shard_names(3 if limit == 4 else 2), *USERS}


def test_two_kills_in_a_row_leave_one_whole_set(tmp_path):
    for step in itertools.count():
        was_killed = is_killed(step, save, tmp_path, 2) if step else save(tmp_path, 1)
        is_killed(step, save, tmp_path, 3)
        assert len(set(loaded(tmp_path))) == 1
        if was_killed is False:
            break


def test_the_next_save_clears_what_a_killed_one_left(tmp_path):
    for step in itertools.count():
        rushlight.save(1, tmp_path / "a.pt")
        if not is_killed(step, rushlight.save, 2, tmp_path / "a.pt"):
            break
        assert rushlight.load(tmp_path / "a.pt") in (1, 2)
        rushlight.save(3, tmp_path / "b.pt")
        assert sorted(os.listdir(tmp_path)) == ["a.pt", "b.pt"]


def test_a_save_does_not_harm_one_in_progress(tmp_path):
    def others():
        rushlight.save(0, tmp_path / "a.pt")
        save(tmp_path, 7, name="other.safetensors.index.json")

    for step in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            calls = interrupt(patch, step, others)
            save(tmp_path, step)
            rushlight.save(step, tmp_path / "b.pt")
        assert (loaded(tmp_path), rushlight.load(tmp_path / "b.pt")) == ([step] * 3, step)
        if not calls:
            break


def test_processes_that_save_to_one_index_leave_one_whole_set(tmp_path):
    children = []
    for value in range(3):
        if not (child := os.fork()):
            try:
                for _ in range(10):
                    save(tmp_path, value)
                os._exit(0)
            finally:
                os._exit(1)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 3
    assert len(set(loaded(tmp_path))) == 1
    assert set(os.listdir(tmp_path)) == {INDEX, *shard_names(3)}


@pytest.mark.parametrize("limit", [4, 8])
def test_a_load_that_a_save_overtakes_gives_one_whole_set(tmp_path, monkeypatch, limit):
    save(tmp_path, 1)
    opened, calls = _shards.opened, itertools.count()
    monkeypatch.setattr(_shards, "opened", lambda path: (next(calls) == 2 and save(tmp_path, 2, limit)) or opened(path))
    assert [each.item() for each in load_safetensors(tmp_path).values()] == [2, 2, 2]


def test_shards_that_another_index_lists_stay(tmp_path):
    save(tmp_path, 1)
    shutil.copy(tmp_path / INDEX, tmp_path / "old.safetensors.index.json")
    save(tmp_path, 2, 8)
    assert loaded(tmp_path, "old.safetensors.index.json") == [1, 1, 1]


def test_partial_files_of_another_host_are_cleared_only_when_old(tmp_path):
    theirs = tmp_path / f".{'0' * 32}.partial"
    theirs.touch()
    rushlight.save(1, tmp_path / "a.pt")
    assert theirs.exists()
    os.utime(theirs, (0, 0))
    rushlight.save(1, tmp_path / "a.pt")
    assert not theirs.exists()


def test_filling_a_folder_lists_few_entries_for_each_save(tmp_path, monkeypatch):
    listdir, listed = os.listdir, []
    monkeypatch.setattr(files, "_ENTRIES_PER_SAVE", 4)
    monkeypatch.setattr(os, "listdir", lambda folder: listed.extend(entries := listdir(folder)) or entries)
    for number in range(100):
        rushlight.save(number, tmp_path / f"{number}.pt")
    assert len(listed) <= 4 * 100 + 100
