import collections
import copy
import gzip
import io
import os
import pickle
import signal
import stat
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import pytest
import torch

import rushlight
from rushlight import serialization
from rushlight.errors import CheckpointError
from rushlight.serialization import _zip_writing

FIXTURES = Path(__file__).parent / "fixtures"
DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"),
    [(torch, rushlight), (rushlight, torch), (rushlight, rushlight)],
    ids=lambda each: each.__name__,
)


def saved(library, value, **options):
    buffer = io.BytesIO()
    library.save(value, buffer, **options)
    buffer.seek(0)
    return buffer


def described(value):
    """The value with each tensor replaced by all that a checkpoint keeps of it."""
    if hasattr(value, "stride"):
        window = value.shape[:], value.stride(), value.storage_offset()
        return type(value).__name__, str(value.dtype), window, value.requires_grad, value.tolist(), vars(value)
    if isinstance(value, dict):
        return type(value), {key: described(each) for key, each in value.items()}
    return [described(each) for each in value] if type(value) in (list, tuple) else repr(value)


def variety(library):
    grid = library.arange(12.0).view(3, 4)
    labelled, frozen = library.ones(2), library.nn.Parameter(library.ones(2), requires_grad=False)
    labelled.unit, frozen.group = "metre", 3
    return {
        "dtypes": [library.arange(3).to(getattr(library, name)) for name in DTYPES],
        "views": [grid, grid.t(), grid[1:, ::2], grid[0].expand(2, 4), grid[2, 3], grid[:0], library.zeros(0, 2)],
        "leaves": [library.ones(1, requires_grad=True), library.nn.Parameter(grid.clone()), labelled, frozen],
        "symbols": [grid.shape, library.bfloat16, library.device("cuda:1"), library.device("cpu"), library.strided],
        "plain": collections.OrderedDict(a=[None, True, 2**70, 0.5, 1j, "é", b"\xff", bytearray(b"a"), {1}, (1, 2)]),
    }


@DIRECTIONS
def test_tensors_and_plain_data_arrive_as_they_were(writer, reader):
    assert described(reader.load(saved(writer, variety(writer)), weights_only=True)) == described(variety(reader))


@DIRECTIONS
def test_shared_memory_and_identity_survive(writer, reader):
    base = writer.zeros(4)
    first, again, tail = reader.load(saved(writer, [base, base, base[2:]]))
    tail += 1
    assert first is again
    assert first.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("is_zip", [True, False])
def test_every_protocol_of_both_formats(protocol, is_zip):
    file = saved(torch, variety(torch), pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert described(rushlight.load(file)) == described(variety(rushlight))
    ours = saved(rushlight, variety(rushlight), pickle_protocol=protocol)
    assert described(torch.load(ours, weights_only=False)) == described(variety(torch))


@pytest.mark.parametrize("weights_only", [True, False])
def test_checkpoints_of_the_older_format_may_follow_one_another(weights_only):
    file = io.BytesIO()
    for value in (1, 2):
        torch.save(torch.tensor([value]), file, _use_new_zipfile_serialization=False)
    file.seek(0)
    assert [rushlight.load(file, weights_only=weights_only).item() for _ in range(2)] == [1, 2]


def test_a_lazily_conjugated_tensor():
    assert rushlight.load(saved(torch, torch.tensor([1 + 2j]).conj())).tolist() == [1 - 2j]


def test_pytorchs_version_loads_as_a_string():
    assert rushlight.load(saved(torch, torch.__version__)) == str(torch.__version__)


def network(library):
    library.manual_seed(0)
    nn = library.nn
    return nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.GELU(), nn.Flatten(), nn.Linear(9, 2))


def train(library, model, optimizer):
    optimizer.zero_grad()
    loss = model(library.arange(16.0).view(2, 2, 4).sin()).square().sum()
    loss.backward()
    optimizer.step()
    return loss.item()


@DIRECTIONS
def test_training_resumes_from_a_model_and_an_optimizer(writer, reader):
    model, resumed = network(writer), network(reader)
    optimizer = writer.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    resumed_optimizer = reader.optim.SGD(resumed.parameters(), lr=1)
    train(writer, model, optimizer)
    state = reader.load(saved(writer, {"model": model.state_dict(), "optimizer": optimizer.state_dict()}))
    resumed.load_state_dict(state["model"])
    resumed_optimizer.load_state_dict(state["optimizer"])
    assert state["model"]._metadata["0"] == {"version": 1}
    expected = [train(writer, model, optimizer) for _ in range(3)]
    assert [train(reader, resumed, resumed_optimizer) for _ in range(3)] == pytest.approx(expected, rel=1e-4)


@DIRECTIONS
def test_a_whole_module_needs_permission(writer, reader):
    contents = saved(writer, network(writer)).getvalue()
    with pytest.raises(pickle.UnpicklingError, match=r"torch\.nn\.modules\.container\.Sequential"):
        reader.load(io.BytesIO(contents))
    with reader.serialization.safe_globals([type(each) for each in network(reader).modules()]):
        allowed = reader.load(io.BytesIO(contents))
    x = reader.arange(16.0).view(2, 2, 4)
    for model in (allowed, reader.load(io.BytesIO(contents), weights_only=False)):
        assert model(x).tolist() == network(reader)(x).tolist()
    assert serialization.get_safe_globals() == []


@DIRECTIONS
def test_functions_and_named_results_go_under_pytorchs_names(writer, reader):
    value = writer.nn.functional.softplus, writer.optim.Adam, writer.tensor([1, 3]).max(0)
    function, cls, largest = reader.load(saved(writer, value), weights_only=False)
    assert (function, cls) == (reader.nn.functional.softplus, reader.optim.Adam)
    assert (largest.values.item(), largest.indices.item()) == (3, 1)


@DIRECTIONS
def test_a_generator_goes_on_where_it_was(writer, reader):
    generator = writer.Generator().manual_seed(3)
    writer.rand(5, generator=generator)
    loaded = reader.load(saved(writer, generator), weights_only=False)
    assert reader.rand(2, generator=loaded).tolist() == writer.rand(2, generator=generator).tolist()


class Settings:
    def __init__(self):
        self.width = 3


class Tagged(rushlight.Tensor):
    pass


def test_allowing_a_users_classes():
    contents = saved(rushlight, [Settings(), rushlight.ones(1).as_subclass(Tagged)]).getvalue()
    serialization.add_safe_globals([Tagged, (Settings, f"{__name__}.Settings")])
    try:
        settings, tensor = rushlight.load(io.BytesIO(contents))
    finally:
        serialization.clear_safe_globals()
    assert (settings.width, type(tensor), tensor.tolist()) == (3, Tagged, [1])
    with pytest.raises(CheckpointError, match=r"safe_globals\(\[Settings\]\)"):
        rushlight.load(io.BytesIO(contents))


def rezipped(file, change, compression=zipfile.ZIP_STORED):
    result = io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(result, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    result.seek(0)
    return result


def from_a_gpu():
    file = saved(torch, torch.ones(2))
    return rezipped(file, lambda name, contents: contents.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0"))


@pytest.mark.parametrize(
    "map_location", ["cpu", rushlight.device("cpu"), {"cuda:0": "cpu"}, lambda storage, location: storage]
)
def test_map_location_brings_tensors_from_a_gpu(map_location):
    assert rushlight.load(from_a_gpu(), map_location).tolist() == [1, 1]


def test_tensors_stay_on_no_other_device():
    for map_location in (None, {"cuda:1": "cpu"}, lambda storage, location: None):
        with pytest.raises(RuntimeError, match="'cuda:0' is not available; pass map_location='cpu'"):
            rushlight.load(from_a_gpu(), map_location)
    for map_location in ("cuda", lambda storage, location: storage.cuda()):
        with pytest.raises(RuntimeError, match="the device 'cuda' is not available"):
            rushlight.load(saved(torch, torch.ones(1)), map_location)


def test_a_compressed_archive_from_a_big_endian_machine():
    def swap(name, contents):
        return b"big" if name.endswith("byteorder") else contents[::-1] if name.endswith("data/0") else contents

    assert rushlight.load(rezipped(saved(torch, torch.tensor([1.5])), swap, zipfile.ZIP_DEFLATED)).item() == 1.5


def test_an_archive_without_checksums():
    torch.serialization.set_crc32_options(False)
    try:
        file = saved(torch, torch.ones(2))
    finally:
        torch.serialization.set_crc32_options(True)
    assert rushlight.load(file).tolist() == [1, 1]


def test_pytorch_maps_our_file_into_memory(tmp_path):
    rushlight.save([rushlight.ones(3).byte(), rushlight.arange(4.0)], tmp_path / "a.pt")
    _, mapped = torch.load(tmp_path / "a.pt", mmap=True)
    assert (mapped.tolist(), mapped.data_ptr() % 64) == ([0, 1, 2, 3], 0)
    assert rushlight.load(str(tmp_path / "a.pt"), mmap=True)[1].tolist() == [0, 1, 2, 3]


def test_offsets_beyond_the_plain_zip_format(monkeypatch):
    monkeypatch.setattr(_zip_writing, "_LARGEST_NARROW", 100)
    contents = saved(rushlight, rushlight.arange(100)).getvalue()
    assert [len(each.extra) for each in zipfile.ZipFile(io.BytesIO(contents)).infolist()] == [20, 12, 28, 12]
    assert [each.load(io.BytesIO(contents)).tolist() for each in (torch, rushlight)] == [list(range(100))] * 2


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("reader", [torch, rushlight])
def test_lists_of_numbers_keep_their_values_and_identity(reader, protocol):
    history = [None, True, -(2**70), -0.0, *range(70_000)]
    value = {"name": "run", "history": history, "again": [history, "run", (), [], (1.5,), rushlight.float16]}
    loaded = reader.load(saved(rushlight, value, pickle_protocol=protocol), weights_only=False)
    assert repr(loaded) == repr(value)
    assert loaded["again"][0] is loaded["history"]


def test_streams_that_cannot_seek_back(tmp_path):
    with gzip.open(tmp_path / "a.pt.gz", "wb") as file:
        rushlight.save(rushlight.ones(2), file)
    with gzip.open(tmp_path / "a.pt.gz") as file:
        assert rushlight.load(file).tolist() == [1, 1]
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        rushlight.save(rushlight.ones(2), file)
    with open(reading, "rb") as file:
        assert rushlight.load(file).tolist() == [1, 1]


def test_hooks_and_gradients_are_not_saved():
    x = rushlight.ones(1, requires_grad=True)
    x.register_hook(lambda grad: grad * 2)
    x.sum().backward()
    loaded = rushlight.load(saved(rushlight, x))
    loaded.sum().backward()
    assert loaded.grad.item() == 1


def test_saving_inside_a_compiled_function_happens_on_every_call(tmp_path):
    step = rushlight.compile(lambda x: rushlight.save(x * 2, tmp_path / "a.pt"))
    with pytest.warns(rushlight.errors.CompileWarning, match="saves a checkpoint"):
        for value in range(6):
            step(rushlight.tensor(value))
    assert rushlight.load(tmp_path / "a.pt").item() == 10


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.pt"
    rushlight.save(1, path)
    with pytest.raises(TypeError, match="generator"):
        rushlight.save([rushlight.ones(1), (each for each in ())], path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left.*a\.pt"):
        rushlight.save(2, path)
    assert (rushlight.load(path), list(tmp_path.iterdir())) == (1, [path])


@pytest.mark.skipif(os.name != "posix", reason="uses signals")
def test_a_killed_save_keeps_the_old_file(tmp_path):
    rushlight.save(1, tmp_path / "a.pt")
    program = "import os, rushlight; os.fsync = lambda _: os.kill(os.getpid(), 9); rushlight.save(2, 'a.pt')"
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGKILL
    assert rushlight.load(tmp_path / "a.pt") == 1


@pytest.mark.skipif(os.name != "posix", reason="uses links and permissions")
def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "a.pt", tmp_path / "latest.pt"
    real.touch(0o600)
    link.symlink_to(real)
    rushlight.save(1, link)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), rushlight.load(real)) == (True, 0o600, 1)


def test_mistakes_in_the_call(tmp_path):
    with pytest.raises(RuntimeError, match="parent directory"):
        rushlight.save(1, tmp_path / "none" / "a.pt")
    with pytest.raises(TypeError, match="an object and then a path"):
        rushlight.save("a.pt", {})
    with pytest.raises(FileNotFoundError):
        rushlight.load(tmp_path / "a.pt")
    with pytest.raises(TypeError, match="binary mode"):
        rushlight.load(io.StringIO())
    file = saved(rushlight, 1)
    file.read()
    with pytest.raises(EOFError, match=r"seek\(0\)"):
        rushlight.load(file)


@pytest.mark.parametrize("reader", [rushlight, torch], ids=lambda each: each.__name__)
def test_a_file_from_the_first_release_still_opens(reader):
    assert described(reader.load(FIXTURES / "variety.pt")) == described(variety(reader))


@pytest.mark.parametrize("request_", ["write", "add", "null"])
@pytest.mark.parametrize("make", [rushlight.ones, lambda size: rushlight.nn.Parameter(rushlight.ones(size))])
def test_grad_req_survives(make, request_):
    x = make(2)
    x.grad_req = request_
    through_pytorch = saved(torch, torch.load(saved(rushlight, x)))
    copies = [*map(rushlight.load, (saved(rushlight, x), through_pytorch)), pickle.loads(pickle.dumps(x))]
    for each in (*copies, copy.deepcopy(x), copy.copy(x)):
        assert (type(each), each.grad_req) == (type(x), request_)
        if request_ != "null":
            each.sum().backward()
            each.sum().backward()
            assert each.grad.tolist() == [1 if request_ == "write" else 2] * 2


@pytest.mark.parametrize("always", ["", "1", "YES", "0"])
@pytest.mark.parametrize("never", ["", "true"])
@pytest.mark.parametrize("options", [{}, {"weights_only": True}, {"weights_only": False}, {"pickle_module": pickle}])
def test_the_environment_decides_weights_only_as_for_pytorch(always, never, options, monkeypatch):
    def outcome(library):
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                return library.load(saved(torch, collections.deque([1])), **options), len(caught)
            except (RuntimeError, pickle.UnpicklingError):
                return "refused"

    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", always)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", never)
    assert outcome(rushlight) == outcome(torch)
