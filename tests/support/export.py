"""What the tests of both exporters share: the race's models, and a C program around an exported function."""

import collections
import functools
import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import rushlight

WORKLOADS = ("mlp", "ppo", "pinn", "ode", "lstm", "cnn", "resnet", "gpt")

# It is given the sizes, and then the bytes of each array. A page that no one may touch follows the working memory.
_MAIN = """
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include "net.h"

static void *fenced(size_t bytes) {
    size_t page = 1 << 16, room = (bytes / page + 1) * page;
    char *memory = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + room, page, PROT_NONE)) exit(97);
    return memset(memory + room - bytes, 0xff, bytes);
}

int main(int count, char **words) {
    int64_t numbers[%(symbols)d + %(arrays)d], *bytes = numbers + %(symbols)d;
    void *arrays[%(arrays)d];
    for (int at = 1; at < count; at++) numbers[at - 1] = atoll(words[at]);
    for (int at = 0; at < %(arrays)d; at++) {
        arrays[at] = fenced(bytes[at]);
        if (at < %(inputs)d && (int64_t)fread(arrays[at], 1, bytes[at], stdin) != bytes[at]) return 99;
    }
#if %(symbols)d
    int64_t needed = net_workspace_size(%(sizes)s), counted[] = {%(counted)s};
    if (needed >= 0 && memcmp(counted, bytes, sizeof counted)) return 98;
    int status = net_with_workspace(%(arguments)s, fenced(needed < 0 ? 0 : needed), needed);
#else
    int status = net(%(arguments)s);
#endif
    for (int at = %(inputs)d; at < %(arrays)d; at++) fwrite(arrays[at], 1, bytes[at], stdout);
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


def native_function(folder, function, example, target=None, **declared):
    """Export a function. The result calls it from C, and gives its status and its outputs.

    If sizes vary, it also takes them by name, and `like`, arrays of the outputs' shapes.
    """
    rushlight.export_native(function, example, folder / "net", target=target, **declared)
    header, examples = (folder / "net.h").read_text(), arrays_of(function(*[each.clone() for each in example]))
    names = re.findall(r"int64_t (\w+), ", re.search(r"int net\(.*", header)[0])
    sizes = ", ".join(f"numbers[{at}]" for at in range(len(names)))
    macros = zip(re.findall(r"#define (NET_\w+_SIZE)", header), [*arrays_of(example), *examples], strict=True)
    counted = [f"{macro}({sizes}) * {like.itemsize}" for macro, like in macros]
    arguments = ", ".join([*[sizes] * bool(names), *(f"arrays[{at}]" for at in range(len(counted)))])
    fields = {"symbols": len(names), "arrays": len(counted), "inputs": len(example), "arguments": arguments}
    (folder / "main.c").write_text(_MAIN % (fields | {"sizes": sizes, "counted": ", ".join(counted)}))
    command = build(folder, ["main.c", "net.o"], target)

    def call(*tensors, like=examples, **given):
        inputs = arrays_of(tensors)
        numbers = [*map(given.__getitem__, names), *(each.nbytes for each in (*inputs, *like))]
        data = b"".join(map(np.ndarray.tobytes, inputs))
        ran = subprocess.run([*command, *map(str, numbers)], input=data, capture_output=True)
        assert ran.returncode in (0, 1, 2, 3), (ran.returncode, ran.stderr)
        pairs = zip(like, np.cumsum([0, *(each.nbytes for each in like[:-1])]), strict=True)
        return ran.returncode, [np.ndarray(each.shape, each.dtype, ran.stdout, start) for each, start in pairs]

    return call


def onnx_function(function, example, **options):
    """Export a function. The result runs it in ONNX Runtime, and has the `model` and a count of its `ops`."""
    import onnxruntime

    model = rushlight.onnx.export(function, example, **options).model_proto
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)

    def call(*tensors):
        return session.run(None, dict(zip([each.name for each in model.graph.input], arrays_of(tensors), strict=True)))

    call.model, call.ops = model, collections.Counter(node.op_type for node in model.graph.node)
    return call
