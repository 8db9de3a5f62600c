"""Tests of libraries that were written for PyTorch, whose results are compared with those that PyTorch gave.

    pytest tests/libraries            # with the libraries and no PyTorch: `import torch` gives Rushlight
    pytest tests/libraries --record   # with the libraries and PyTorch: write the JSON file beside each test file

Beside a real PyTorch they are otherwise left out, since the other tests need `torch` as their oracle.
"""

import importlib.metadata
import json
import math

import pytest

import rushlight


def pytorch_is_installed():
    try:
        return "rushlight" not in importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return False


def is_recording(config):
    return config.getoption("record", False)


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="record what the library tests give under PyTorch")
    parser.addoption("--require-libraries", action="store_true", help="fail where a library does not import")


def pytest_configure(config):
    if is_recording(config) and not pytorch_is_installed():
        raise pytest.UsageError("--record needs a real PyTorch")
    if not pytorch_is_installed():
        rushlight.compat.install()
    if is_recording(config) or not pytorch_is_installed():
        config.addinivalue_line("filterwarnings", "default")  # the libraries' warnings are not ours to fix


def pytest_ignore_collect(config):
    return (pytorch_is_installed() and not is_recording(config)) or None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """`importorskip` cannot tell a library that is absent from one that lacks a module of `torch`."""
    report = yield
    if report.skipped and collector.config.getoption("require_libraries", False):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


@pytest.fixture(autouse=True)
def without_pytorch(request):
    """A file that is named on the command line is collected in any case."""
    if pytorch_is_installed() and not is_recording(request.config):
        pytest.skip("needs an environment with no PyTorch")


@pytest.fixture(params=["eager", "deferred"])
def mode(request):
    """Runs a test as `import rushlight` would, and again as `rushlight run` would. Both have one recording."""
    if request.param == "deferred" and is_recording(request.config):
        pytest.skip("PyTorch has one mode")
    with rushlight.deferred(request.param == "deferred"):
        yield request.param


@pytest.fixture
def recorded(request):
    """Call it with a result: numbers, strings, tensors or arrays, in lists, tuples and dicts. Keep it small."""
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    case = " ".join([request.node.originalname, *(str(each) for key, each in parameters.items() if key != "mode")])
    path = request.path.with_suffix(".json")

    def compare(result, label="", *, rtol=1e-4, atol=1e-5):
        key = f"{case} {label}".strip()
        known = json.loads(path.read_text()) if path.exists() else {}
        if is_recording(request.config):
            known[key] = plain(result)
            lines = (f"{json.dumps(name)}: {json.dumps(known[name])}" for name in sorted(known))
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        else:
            assert key in known, f"nothing is recorded for {key!r}; run it with --record beside a real PyTorch"
            faults = list(differences(plain(result), known[key], rtol, atol, "result"))
            assert not faults, f"{len(faults)} values differ from PyTorch's:\n" + "\n".join(faults[:10])

    return compare


def plain(value):
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "items"):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value


def differences(got, want, rtol, atol, where):
    if isinstance(want, dict) and isinstance(got, dict) and got.keys() == want.keys():
        for key in want:
            yield from differences(got[key], want[key], rtol, atol, f"{where}[{key!r}]")
    elif isinstance(want, list) and isinstance(got, list) and len(got) == len(want):
        for index, pair in enumerate(zip(got, want, strict=True)):
            yield from differences(*pair, rtol, atol, f"{where}[{index}]")
    elif isinstance(want, float) and isinstance(got, float):
        if not (math.isclose(got, want, rel_tol=rtol, abs_tol=atol) or (math.isnan(got) and math.isnan(want))):
            yield f"{where} is {got}, not {want}"
    elif type(got) is not type(want) or got != want:
        yield f"{where} is {got!r:.200}, not {want!r:.200}"
