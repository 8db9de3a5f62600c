"""`rushlight.export_native`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from rushlight._core.files import FilePath, replacing, sync
from rushlight._export.constants import folded, with_weights_inside
from rushlight._export.declared import declared_axes
from rushlight._export.errors import missing
from rushlight._export.recording import Example, evaluating


def export_native(
    model_or_fn: Callable[..., Any],
    example_args: Any,
    name: FilePath,
    target: str | None = None,
    *,
    dynamic_shapes: Any = None,
    dynamic_axes: Mapping[str, Any] | None = None,
) -> None:
    """Write `name`.o and `name`.h: the model as one C function with its weights inside, which needs only libc and libm.

    The function is `int name(const float *input, ..., float *output, ...)`, with an array for each tensor among
    `example_args` and among the results, in their shapes and dtypes. It returns 0 on success. `name` may start with a
    folder. A module is exported in evaluation mode.

    `dynamic_shapes` and `dynamic_axes` declare sizes that vary, as they do for `onnx.export`. Each is then an
    `int64_t` argument before the arrays. `name_workspace_size` says how much working memory some sizes need, and
    `name_with_workspace` runs in memory of the caller's.

    `target` is "x86-64", "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512) or "aarch64", each on Linux. By default the code
    uses all that this machine's processor has, and so may not run on another.
    """
    from rushlight._backends.cpu.object_file import after_passes, object_code, supports, target_named
    from rushlight._export.c_header import check_function_name, header  # these load LLVM

    stem = os.fsdecode(name)
    function = os.path.basename(stem)
    check_function_name(function)
    processor = target_named(target)
    example = Example(model_or_fn, tuple(example_args) if type(example_args) is list else example_args)
    with evaluating(example.model):
        trace = example.settled_trace(declared_axes(example, dynamic_shapes, dynamic_axes))

    sizes, passes = trace.sizes, functools.partial(after_passes, calls_host=False)
    graph = with_weights_inside(trace)
    graph = sizes.transformed(graph, passes, None) if graph.sizes else passes(graph)
    graph.sizes = trace.graph.sizes
    graph = folded(graph, forced={node for node in graph.nodes if node.anywhere(lambda op: not supports(op))})
    for node in graph.all_nodes():
        if not supports(node.op):
            raise missing(node, "has no native code, so it cannot be exported")

    def conditions() -> list[Any]:
        sizes.settle()
        return [size for size, _ in sizes.conditions]

    code = object_code(graph, function, processor, conditions)
    inputs = list(zip(example.input_names, [value.type for value in graph.parameters], strict=True))
    outputs = list(zip(trace.output_names, [value.type for value in graph.outputs], strict=True))
    text = header(function, f"{processor.triple} ({processor.cpu})", inputs, outputs, sizes.names, conditions())

    with replacing(f"{stem}.o") as object_file, replacing(f"{stem}.h") as header_file:
        object_file.write(code)
        sync(object_file)  # so that a full disk stops both files
        header_file.write(text.encode())
