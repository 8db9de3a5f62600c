"""`rushlight.export_native`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rushlight._core.files import FilePath, replacing, sync
from rushlight._export.constants import folded, with_weights_inside
from rushlight._export.errors import missing
from rushlight._export.recording import Example, evaluating


def export_native(
    model_or_fn: Callable[..., Any], example_args: Any, name: FilePath, target: str | None = None
) -> None:
    """Write `name`.o and `name`.h: the model as one C function with its weights inside, which needs only libc and libm.

    The function is `int name(const float *input, ..., float *output, ...)`, with an array for each tensor among
    `example_args` and among the results, in their shapes and dtypes. It returns 0 on success. `name` may start with a
    folder. A module is exported in evaluation mode.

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
        trace = example.settled_trace()

    graph = after_passes(with_weights_inside(trace), calls_host=False)
    graph = folded(graph, forced={node for node in graph.nodes if node.anywhere(lambda op: not supports(op))})
    for node in graph.all_nodes():
        if not supports(node.op):
            raise missing(node, "has no native code, so it cannot be exported")
    code = object_code(graph, function, processor)
    inputs = list(zip(example.input_names, [value.type for value in graph.parameters], strict=True))
    outputs = list(zip(trace.output_names, [value.type for value in graph.outputs], strict=True))
    text = header(function, f"{processor.triple} ({processor.cpu})", inputs, outputs, {})

    with replacing(f"{stem}.o") as object_file, replacing(f"{stem}.h") as header_file:
        object_file.write(code)
        sync(object_file)  # so that a full disk stops both files
        header_file.write(text.encode())
