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
    length, width = function.size(scan.length), function.size(scan.width)

    def run_down(first: Value, lanes: int, mask: Value | None = None) -> None:
        total = function.variable(elements.constant(function, summed, start, lanes))
        with function.loop(0, length) as step:
            offset = (first + step * width) * dtype.itemsize
            term = elements.cast(elements.load(source.at(I8, offset), dtype, lanes, mask), dtype, summed)
            total.value = elements.apply(scan.combine, summed, total.value, term)
            elements.store(result.at(I8, offset), elements.cast(total.value, summed, dtype), dtype, mask)
        function.retire(total)

    lanes = _CHAINS * scan.lanes
    whole = width & -lanes
    with function.loop(begin, end) as row:
        corner = row * length * width
        if isinstance(whole, Value) or whole:
            with function.loop(0, whole, lanes) as column:
                run_down(corner + column, lanes)
        if isinstance(width, Value):
            with function.loop(whole, width, scan.lanes) as column:
                run_down(corner + column, scan.lanes, function.first_lanes(scan.lanes, width - column))
        elif width > whole:
            run_down(corner + whole, width % lanes)
    function.returns(function.constant(I32, 0))
