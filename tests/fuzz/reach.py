"""Counting what deferred mode does with a case, to show that a fuzzer reaches what it is meant to."""

import contextlib
import math
from unittest import mock

from rushlight._core.sizes import SizeScope, substituted
from rushlight._jit.deferred import backward, recording
from rushlight._jit.deferred.compiling import Compiled


def _check_extents(compiled, launch, inputs):
    """Guard pages go round what a plan takes its buffers to be, so they would miss a caller that gives smaller ones."""
    graph = compiled.executable.graph
    sizes = dict(zip(graph.sizes, launch.sizes, strict=True))
    for value, (_, shape, _) in zip(graph.outputs, launch.outputs, strict=False):
        assert substituted(value.type.numel, sizes) == math.prod(shape), "the plan's result has another size"
    for value, (storage, layout, offset) in zip(graph.parameters, compiled._leaders_of(inputs), strict=False):
        end = (offset + substituted(value.type.numel, sizes)) * layout.dtype.itemsize
        assert end <= storage.memory.nbytes or not layout.numel, "the plan's input goes past the tensor's memory"


@contextlib.contextmanager
def counting(counts):
    make_checker, run, preview, through = SizeScope.checker, Compiled.run, recording.previewed, backward._record

    def checker(scope):
        passes, bounds = make_checker(scope), [each.upper for each in scope.symbols]

        def check(*values):
            excess = max([value - bound for value, bound in zip(values, bounds, strict=True)], default=-1)
            passed = passes(*values)
            counts["sizes on a bound"] += passed and excess == 0
            counts["sizes one past a bound"] += excess == 1
            counts["sizes refused by a guard"] += not passed and excess <= 0
            return passed

        return check

    def counted_run(compiled, launch, inputs, *args):
        counts["flushes with symbols"] += bool(launch.sizes)
        _check_extents(compiled, launch, inputs)
        return run(compiled, launch, inputs, *args)

    def counted_preview(batch, check, args, *others):
        found = preview(batch, check, args, *others)
        counts["previews"] += found is not args
        return found

    def counted_stretch(*args):
        missing = through(*args)
        counts["pieces of tapes" if args[-1] else "stretches of tapes"] += missing is None
        return missing

    with (
        mock.patch.object(SizeScope, "checker", checker),
        mock.patch.object(Compiled, "run", counted_run),
        mock.patch.object(recording, "previewed", counted_preview),
        mock.patch.object(backward, "_record", counted_stretch),
    ):
        yield
