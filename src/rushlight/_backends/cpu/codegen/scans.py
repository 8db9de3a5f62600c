"""Running sums and products. As in the eager kernels, a total of floats is kept in float64."""

from __future__ import annotations

from rushlight._backends.cpu.codegen import elements
from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import I8, I32, Value
from rushlight._backends.loops.reductions import identity
from rushlight._backends.loops.scans import Scan
from rushlight._core import dtypes
from rushlight._ops.pointwise.arithmetic import add

_CHAINS = 4  # vectors of totals at a time, since each waits for its own last step


def emit_scan(function: Function, scan: Scan) -> None:
    _, begin, end = function.arguments
    source, result = function.operands(2)
    dtype, summed = scan.dtype, dtypes.float64 if scan.dtype.is_floating_point else scan.dtype
    start = -0.0 if scan.combine is add and dtype.is_floating_point else identity(scan.combine, summed)

    def run_down(first: Value, lanes: int) -> None:
        total = function.variable(elements.constant(function, summed, start, lanes))
        with function.loop(0, scan.length) as step:
            offset = (first + step * scan.width) * dtype.itemsize
            term = elements.cast(elements.load(source.at(I8, offset), dtype, lanes), dtype, summed)
            total.value = elements.apply(scan.combine, summed, total.value, term)
            elements.store(result.at(I8, offset), elements.cast(total.value, summed, dtype), dtype)
        function.retire(total)

    lanes = _CHAINS * scan.lanes
    rest = scan.width % lanes
    with function.loop(begin, end) as row:
        corner = row * (scan.length * scan.width)
        if scan.width >= lanes:
            with function.loop(0, scan.width - rest, lanes) as column:
                run_down(corner + column, lanes)
        if rest:
            run_down(corner + (scan.width - rest), rest)
    function.returns(function.constant(I32, 0))
