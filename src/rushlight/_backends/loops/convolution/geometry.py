"""The sizes of a convolution, and which elements it joins along each axis."""

from __future__ import annotations

import math
from typing import NamedTuple

from rushlight._backends.loops.convolution.contraction import Sweep
from rushlight._backends.loops.matmul.routines import divide_up
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.sizes import upper_bound


class Line(NamedTuple):
    """One axis of a convolution, in which tap t joins output o with input o * stride + t * dilation - padding."""

    inputs: int
    taps: int
    outputs: int
    stride: int
    padding: int
    dilation: int

    def phases(self, steps: Shape) -> list[Sweep]:
        """The inputs from the outputs, with the taps reversed. Inputs that are a stride apart have the same taps."""
        common, (a_step, b_step, c_step) = math.gcd(self.stride, self.dilation), steps
        sweeps = []
        for phase in range(min(self.stride, upper_bound(self.inputs))):
            taps = [tap for tap in range(self.taps) if (phase + self.padding - tap * self.dilation) % self.stride == 0]
            last = max(taps, default=0)
            origin = (phase + self.padding - last * self.dilation) // self.stride
            reads = origin, 1, self.dilation // common, self.outputs, a_step
            b = (self.taps - 1 - last) * b_step, self.stride // common * b_step
            positions = divide_up(self.inputs - phase, self.stride)
            sweeps.append(Sweep(positions, len(taps), *reads, *b, phase * c_step, self.stride * c_step))
        return sweeps

    def sweep(self, steps: Shape, makes_taps: bool) -> Sweep:
        """The outputs from the inputs and the taps, or the taps from the inputs and the outputs."""
        made, summed = ((self.outputs, self.stride), (self.taps, self.dilation))[:: -1 if makes_taps else 1]
        reads = -self.padding, made[1], summed[1], self.inputs, steps[0]
        return Sweep(made[0], summed[0], *reads, 0, steps[1], 0, steps[2])


class Convolution(NamedTuple):
    """`channels` and `filters` are the input's and the output's channels in each group. No size is zero."""

    dtype: DType
    images: int
    groups: int
    channels: int
    filters: int
    lines: tuple[Line, Line]

    @property
    def depthwise(self) -> bool:
        return self.channels == self.filters == 1

    @property
    def taps(self) -> int:
        return self.lines[0].taps * self.lines[1].taps

    @property
    def weight_size(self) -> int:
        return self.groups * self.filters * self.channels * self.taps

    def mirrored(self) -> Convolution | None:
        """The convolution from the output to the input that joins the same elements, with the taps reversed."""
        if any(line.stride > 1 for line in self.lines):
            return None
        down, across = (
            Line(outputs, taps, inputs, 1, (taps - 1) * dilation - padding, dilation)
            for inputs, taps, outputs, _, padding, dilation in self.lines
        )
        return self._replace(channels=self.filters, filters=self.channels, lines=(down, across))
