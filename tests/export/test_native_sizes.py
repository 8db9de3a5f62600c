import subprocess
import sys

import pytest
from support.export import arrays_of, build, native_function, require
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn
from rushlight.errors import CaptureError, UnsupportedError
from rushlight.export import Dim
from rushlight.nn import functional as F

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the programs here are built as on Linux")
N, M = Dim("n"), Dim("m")
SIZES = (1, 1), (1, 9), (9, 1), (2, 2), (37, 23), (100, 140)


def check(folder, function, inputs, shapes, sizes=SIZES, target=None):
    call = native_function(folder, function, inputs(5, 7), target, dynamic_shapes=shapes)
    for n, m in sizes:
        expected = arrays_of(function(*inputs(n, m)))
        status, outputs = call(*inputs(n, m), like=expected, n=n, m=m)
        assert status == 0
        assert_arrays_close(outputs, expected)
    return call


def matrix(n, m):
    return (normal(n, m),)


@pytest.mark.parametrize("target", [None, "aarch64"])
def test_a_transformer_takes_any_batch_and_length(target, tmp_path):
    rushlight.manual_seed(0)
    layer, places = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), normal(200, 16)

    def function(x):
        return layer(x + places[: x.shape[1]])[:, :64].mean(1) / x.shape[1] ** 0.5

    shapes = [(N, Dim("m", max=200), None)]
    check(tmp_path, function, lambda n, m: (normal(n, m, 16),), shapes, [*SIZES[:-1], (3, 140)], target)


def test_images_of_any_size(tmp_path):
    rushlight.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    check(tmp_path, lambda x: model(x), lambda n, m: (normal(2, 3, n, m),), [{2: N, 3: M}])


def test_sorting_selecting_and_medians(tmp_path):
    def function(x):
        x = (x * 3).round()
        return *x.sort(descending=True), *x.topk(min(3, x.shape[1])), x.median(), *x.median(0)

    check(tmp_path, function, matrix, [(N, M)])


def test_the_other_tasks_of_a_kernel_run_where_one_has_no_rows(tmp_path):
    check(tmp_path, lambda x: (x.repeat(2, 3), x[:1].expand_as(x), x.roll(1, 0), x[1:]), matrix, [(N, M)])


def test_what_depends_only_on_sizes_is_not_computed_at_export(tmp_path):
    weight = normal(4)

    def function(x):
        n, m = x.shape
        padded = F.pad(x, (0, -m % 8))
        return weight * n, rushlight.arange(m).sum(), weight.expand(n, 4).sum(0), padded, x[:, 3::2]

    check(tmp_path, function, matrix, [(N, M)])


def test_a_loop_and_its_gradient(tmp_path):
    def function(x):
        x = x.detach().requires_grad_()
        start = rushlight.tensor(0), x
        _, y = rushlight.while_loop(lambda at, _: at < x.shape[0], lambda at, y: (at + 1, y + y.sin() / 100), start)
        return y, *rushlight.autograd.grad(y.sum(), x)

    check(tmp_path, function, matrix, [(N, M)])


_CHECKS = """
#include <assert.h>
#include <stdlib.h>
#include "net.h"

int main(void) {
    float x[NET_X_SIZE(2, 4)] = {1, 2, 3, 4, 5, 6, 7, 8}, y[NET_OUTPUT_SIZE(2, 4)] = {0};
    int64_t refused[][2] = {{0, 4}, {-1, 4}, {2, 0}, {2, 5}, {2, 1LL << 32}, {INT64_MAX, 4}, {1 << 30, 1 << 30}};
    for (int at = 0; at < 7; at++) {
        assert(net(refused[at][0], refused[at][1], x, y) == RUSHLIGHT_BAD_SIZE);
        assert(net_with_workspace(refused[at][0], refused[at][1], x, y, x, INT64_MAX) == RUSHLIGHT_BAD_SIZE);
        assert(net_workspace_size(refused[at][0], refused[at][1]) == -1);
    }
    int64_t needed = net_workspace_size(2, 4);
    assert(NET_BATCH_MIN == 1 && NET_LENGTH_MIN == 2 && 0 < needed && needed < 4096);
    assert(net_workspace_size(2000, 4000) > needed);
    char *workspace = (char *)malloc(needed + 1);
    assert(net_with_workspace(2, 4, x, y, workspace, needed - 1) == RUSHLIGHT_OUT_OF_MEMORY);
    assert(net_with_workspace(2, 4, x, y, NULL, needed) == RUSHLIGHT_OUT_OF_MEMORY);
    assert(y[0] == 0);
    assert(net_with_workspace(2, 4, x, y, workspace + 1, needed) == RUSHLIGHT_OK && y[3] == 36);
    assert(net(1, 4, x, y) == RUSHLIGHT_OK && y[1] == 10);
    return 0;
}
"""


@pytest.mark.parametrize(("compiler", "source"), [("gcc", "main.c"), ("g++", "main.cpp")])
def test_the_function_checks_its_sizes_and_its_working_memory(compiler, source, tmp_path):
    require(compiler, "nm")

    def function(x):
        return x.cumsum(0).unflatten(1, (-1, 2)).sum(2).cumsum(1)

    shapes = {"x": (Dim("batch"), Dim("length"))}
    rushlight.export_native(function, normal(3, 6), tmp_path / "net", dynamic_shapes=shapes)
    (tmp_path / source).write_text(_CHECKS)
    subprocess.run(build(tmp_path, [source, "net.o"], compiler=compiler), check=True)
    listed = subprocess.check_output(["nm", "-gj", "--defined-only", "net.o"], cwd=tmp_path, text=True)
    assert set(listed.split()) == {"net", "net_workspace_size", "net_with_workspace"}


def test_the_names_of_sizes_become_identifiers(tmp_path):
    axes = {"workspace": {0: "int", 1: "*/ workspace"}}
    rushlight.export_native(lambda workspace: workspace.view(-1, 2), normal(3, 4), tmp_path / "net", dynamic_axes=axes)
    assert (
        "int net(int64_t int_tensor, int64_t workspace_2, const float *workspace," in (tmp_path / "net.h").read_text()
    )
    (tmp_path / "main.c").write_text('#include "net.h"\nint main(void) { return NET_OUTPUT_SIZE(3, 2) - 6; }\n')
    subprocess.run(build(tmp_path, ["main.c", "net.o"]), check=True)


def test_what_one_function_cannot_serve_is_refused(tmp_path):
    def branching(x):
        return x.sin() if x.shape[0] > 8 else x

    def packing(x, lengths):
        return nn.utils.rnn.pad_packed_sequence(nn.utils.rnn.pack_padded_sequence(x, lengths))[0]

    with pytest.raises(CaptureError, match=r"(?s)other ops for n = 9.*x\.sin\(\) if"):
        rushlight.export_native(branching, normal(3), tmp_path / "net", dynamic_shapes=[(N,)])
    with pytest.raises(UnsupportedError, match="a packed sequence"):
        rushlight.export_native(packing, (normal(3, 2, 1), rushlight.tensor([3, 2])), tmp_path / "net")
    assert not list(tmp_path.iterdir())
