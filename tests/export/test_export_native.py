import platform
import subprocess
import sys

import numpy as np
import pytest
from support.export import WORKLOADS, arrays_of, build, native_function, require, workload
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn
from rushlight.errors import UnsupportedError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the programs here are built as on Linux")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")


def check(folder, function, example, *calls, target=None):
    call = native_function(folder, function, example, target)
    for tensors in calls or (example,):
        status, outputs = call(*tensors)
        assert status == 0
        assert_arrays_close(outputs, arrays_of(function(*tensors)))
    return call


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_race_models_on_aarch64(name, tmp_path):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    forward, batch = workload(name, rows=4)
    check(tmp_path, forward, tuple(each[:2] for each in batch), [each[2:] for each in batch], target="aarch64")


@pytest.mark.parametrize(("name", "target"), [("lstm", None), pytest.param("cnn", "x86-64", marks=on_x86)])
def test_a_batch_that_is_worked_through_in_blocks(name, target, tmp_path):
    check(tmp_path, *workload(name), target=target)


def test_several_dtypes_and_a_failed_check(tmp_path):
    table = normal(5, 3)

    def function(rows, mask, scale, divisor):
        picked = table[rows] * mask[:, None] * scale
        return picked, picked.argmax(1), picked > 0, picked.half(), rows.int() // divisor

    def arguments(rows, divisor=2):
        given = rows, [True, False], np.float64(0.5), np.int32(divisor)
        return tuple(map(rushlight.tensor, given))

    call = check(tmp_path, function, arguments([0, 1]), arguments([4, -2]))
    assert call(*arguments([0, 5]))[0] == call(*arguments([0, 1], divisor=0))[0] == 1
    assert (
        "int net(const int64_t *rows, const bool *mask, const double *scale, const int32_t *divisor, float *output_0, "
        "int64_t *output_1, bool *output_2, uint16_t *output_3, int32_t *output_4);"
    ) in (tmp_path / "net.h").read_text()


@pytest.mark.parametrize("target", [None, "aarch64"])
def test_loops_branches_and_their_gradients(target, tmp_path):
    def function(x, turns):
        x = x.detach().requires_grad_()
        start = rushlight.tensor(0), x
        _, y = rushlight.while_loop(lambda at, _: at < turns, lambda at, y: (at + 1, y + y.sin() / 100), start)
        y = rushlight.cond(turns > 5, rushlight.neg, rushlight.tanh, (y,))
        return y, *rushlight.autograd.grad(y.sum(), x)

    calls = [(normal(9, seed=turns), rushlight.tensor(turns)) for turns in (3, 0, 100)]
    check(tmp_path, function, calls[0], *calls, target=target)


def test_narrow_integers_in_a_last_vector_of_any_length_on_aarch64(tmp_path):
    rows = tuple(rushlight.arange(length) * 100 for length in (3, 5, 7, 11))
    check(tmp_path, lambda *rows: [(row + 1).byte() for row in rows], rows, target="aarch64")


def test_sorting_selecting_and_medians(tmp_path):
    def function(x):
        medians = x.median(), x.nanmedian(), x.long().clamp(-9, 9).median(), *x.median(1), *x.nanmedian(0)
        return *x.sort(descending=True), *x.topk(3), x.argsort(dim=0, stable=True), *medians

    tied, gapped = (normal(6, 40) * 3).round(), normal(6, 40, seed=1)
    check(tmp_path, function, (tied,), (tied,), (gapped,))
    gapped[2, 5] = np.nan
    check(tmp_path, lambda x: (x.median(), x.nanmedian(), *x.median(1), *x.topk(2)), (gapped,))


def test_an_op_with_no_native_code_may_act_on_weights(tmp_path):
    weight = normal(3, 3)
    check(tmp_path, lambda x: (x @ weight.inverse() + rushlight.ones(3).cumsum(0), x, weight), (normal(2, 3),))


def test_an_op_with_no_native_code_is_named_and_old_files_stay(tmp_path):
    (tmp_path / "net.o").write_text("old")
    with pytest.raises(UnsupportedError, match=r"(?s)kthvalue has no native code.*x\.kthvalue\(2\)"):
        rushlight.export_native(lambda x: x.kthvalue(2).values, normal(5), tmp_path / "net")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"net.o": "old"}


def test_neither_file_is_left_if_one_cannot_be_written(tmp_path):
    (tmp_path / "net.h").mkdir()
    with pytest.raises(IsADirectoryError):
        rushlight.export_native(rushlight.neg, normal(5), tmp_path / "net")
    assert [each.name for each in tmp_path.iterdir()] == ["net.h"]


_THREADS = """
#include <pthread.h>
#include <stdio.h>
#include "routine0.h"
#include "steps.h"

static void *work(void *memory) {
    float *y = (float *)memory, x[ROUTINE0_INPUT_SIZE], between[STEPS_INPUT_SIZE];
    for (int turn = 0; turn < 500; turn++) {
        for (int at = 0; at < ROUTINE0_INPUT_SIZE; at++) x[at] = y[2];
        if (routine0(x, between) != RUSHLIGHT_OK || steps(between, y) != RUSHLIGHT_OK) return memory;
    }
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    float results[4][3];
    for (int at = 0; at < 4; at++) {
        results[at][2] = (float)at;
        pthread_create(&threads[at], NULL, work, results[at]);
    }
    for (int at = 0; at < 4; at++) {
        void *failed;
        pthread_join(threads[at], &failed);
        if (failed) return 1;
        printf("%.9g %.9g\\n", results[at][0], results[at][1]);
    }
    return 0;
}
"""


@pytest.mark.parametrize(("compiler", "source"), [("gcc", "main.c"), ("g++", "main.cpp")])
def test_two_models_in_one_shared_library_called_from_threads(compiler, source, tmp_path):
    """They are named as the code's own inner functions are."""
    require(compiler, "nm")
    rushlight.manual_seed(0)
    first, second = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 16)), nn.Linear(16, 2)
    rushlight.export_native(lambda input: first(input), normal(8), tmp_path / "routine0")
    rushlight.export_native(lambda input: second(input), [normal(16)], tmp_path / "steps")
    listed = subprocess.run(["nm", "-gj", "steps.o"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert set(listed.stdout.split()) - {"malloc", "realloc", "free", "memcpy", "_GLOBAL_OFFSET_TABLE_"} == {"steps"}

    build(tmp_path, ["routine0.o", "steps.o"], options=["-shared", "-Wl,--no-undefined,-z,text"])
    (tmp_path / "main").rename(tmp_path / "models.so")
    (tmp_path / source).write_text(_THREADS)
    command = build(tmp_path, [source, tmp_path / "models.so"], compiler=compiler, options=["-pthread"])
    got = np.loadtxt(subprocess.run(command, capture_output=True, check=True).stdout.splitlines(), np.float32)
    assert_arrays_close([got], arrays_of(second(first(rushlight.arange(4.0)[:, None].expand(4, 8)))))


def test_a_failed_allocation_is_reported(tmp_path):
    rushlight.export_native(nn.Linear(2, 2), normal(2), tmp_path / "net")
    (tmp_path / "main.c").write_text(
        '#include <stddef.h>\n#include "net.h"\n'
        "void *__wrap_malloc(size_t size) { (void)size; return NULL; }\n"
        "int main(void) { float x[2] = {0, 0}, y[2]; return net(x, y) == RUSHLIGHT_OUT_OF_MEMORY ? 42 : 0; }\n"
    )
    assert subprocess.run(build(tmp_path, ["main.c", "net.o"], options=["-Wl,--wrap=malloc"])).returncode == 42


@pytest.mark.parametrize(
    "name",
    [
        "",
        "2net",
        "my-net",
        "net.o",
        "nét",
        "_net",
        "a__b",
        "int",
        "class",
        "main",
        "exp",
        "free",
        "read",
        "size_t",
        "NULL",
    ],
)
def test_a_name_that_c_cannot_have_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match="cannot be the name of a C function"):
        rushlight.export_native(rushlight.neg, normal(2), f"{tmp_path}/{name}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("compiler", "source"), [("gcc", "main.c"), ("g++", "main.cpp")])
def test_the_names_of_arguments_become_identifiers(compiler, source, tmp_path):
    keys = ["*/\n#error {name}", "a b", "a-b", "é"]

    def function(new, errno, output, batch):
        return {"/* x": new + errno + output + sum(batch.values())}

    rushlight.export_native(function, (*normal(3, 2), dict(zip(keys, normal(4, 2), strict=True))), tmp_path / "net")
    names = ["new_tensor", "errno_tensor", "output", "batch_error_name", "batch_a_b", "batch_a_b_2", "batch"]
    assert "".join(f"const float *{name}, " for name in names) + "float *output_x)" in (tmp_path / "net.h").read_text()
    (tmp_path / source).write_text('#include <errno.h>\n#include "net.h"\n#include "net.h"\nint main(void) {}\n')
    build(tmp_path, [source, "net.o"], compiler=compiler)


def test_an_unknown_target_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'x86-64'.*'aarch64', got 'sparc'"):
        rushlight.export_native(rushlight.neg, normal(2), tmp_path / "net", target="sparc")


@on_x86
def test_baseline_code_has_no_newer_instructions(tmp_path):
    require("objdump")
    rushlight.export_native(nn.Linear(32, 32), normal(8, 32), tmp_path / "net", target="x86_64-linux-gnu")
    listing = subprocess.run(["objdump", "-d", tmp_path / "net.o"], capture_output=True, text=True, check=True).stdout
    assert "\tmulps" in listing and "\tv" not in listing
