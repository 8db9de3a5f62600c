"""What the tests of both exporters share: the race's models, and a C program around an exported function."""

import functools
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import rushlight

WORKLOADS = ("mlp", "ppo", "pinn", "ode", "lstm", "cnn", "resnet", "gpt")

_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

int main(void) {
    size_t sizes[] = {%(sizes)s}, count = sizeof sizes / sizeof *sizes;
    void *arrays[sizeof sizes / sizeof *sizes];
    for (size_t at = 0; at < count; at++) {
        arrays[at] = malloc(sizes[at]);
        if (at < %(inputs)d && fread(arrays[at], 1, sizes[at], stdin) != sizes[at]) return 99;
    }
    int status = net(%(arguments)s);
    for (size_t at = %(inputs)d; at < count; at++) fwrite(arrays[at], 1, sizes[at], stdout);
    return status;
}
"""


@functools.cache
def _workloads():
    spec = importlib.util.spec_from_file_location("workloads", Path(__file__).parents[2] / "benchmarks/workloads.py")
    module = importlib.util.module_from_spec(spec)
    aliases = {"torch": rushlight, "torch.nn": rushlight.nn, "torch.nn.functional": rushlight.nn.functional}
    with mock.patch.dict(sys.modules, aliases):
        spec.loader.exec_module(module)
    return module


def workload(name, rows=None):
    """A function from a race model's batch to its loss and its last layer's result, and the first rows of the batch."""
    model, loss, batch = _workloads().build(name)
    seen = []
    list(model.eval().modules())[-1].register_forward_hook(lambda module, args, result: seen.append(result))

    def forward(*tensors):
        seen.clear()
        return loss(*tensors), seen[-1]

    return forward, tuple(each[:rows] for each in batch)


def arrays_of(results):
    tensors = results if isinstance(results, (tuple, list)) else [results]
    return [np.array(each._array) for each in tensors]


def require(*programs):
    if lacking := [program for program in programs if shutil.which(program) is None]:
        pytest.skip(f"needs {' and '.join(lacking)}")


def build(folder, sources, target=None, compiler="gcc", options=()):
    """The command that runs a program made of files in the folder."""
    compiler, emulator = ("aarch64-linux-gnu-gcc", ["qemu-aarch64"]) if target == "aarch64" else (compiler, [])
    require(compiler, *emulator)
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", *options, *(["-static"] if emulator else [])]
    built = subprocess.run([compiler, *strict, *sources, "-lm", "-o", "main"], cwd=folder, capture_output=True)
    assert (built.returncode, built.stderr.decode()) == (0, "")
    return [*emulator, folder / "main"]


def native_function(folder, function, example, target=None):
    """Export a function. The result calls it from C, and gives its status and its outputs."""
    rushlight.export_native(function, example, folder / "net", target=target)
    outputs = arrays_of(function(*[each.clone() for each in example]))
    sizes = [each.nbytes for each in (*arrays_of(example), *outputs)]
    arguments = ", ".join(f"arrays[{at}]" for at in range(len(sizes)))
    fields = {"sizes": ", ".join(map(str, sizes)), "inputs": len(example), "arguments": arguments}
    (folder / "main.c").write_text(_MAIN % fields)
    command = build(folder, ["main.c", "net.o"], target)

    def call(*tensors):
        ran = subprocess.run(command, input=b"".join(map(np.ndarray.tobytes, arrays_of(tensors))), capture_output=True)
        assert ran.returncode in (0, 1, 2), ran.stderr
        starts = np.cumsum([0, *sizes[len(example) : -1]])
        pairs = zip(outputs, starts, strict=True)
        return ran.returncode, [np.ndarray(like.shape, like.dtype, ran.stdout, start) for like, start in pairs]

    return call
