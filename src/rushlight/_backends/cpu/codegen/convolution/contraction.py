"""The code of a contraction. A routine is only a call, since all that sets it apart is in its sizes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.convolution.epilogues import epilogue_pointer
from rushlight._backends.cpu.codegen.convolution.jobs import Area, list_jobs, read_contraction
from rushlight._backends.cpu.codegen.convolution.streaming import PACED_TERMS, Upcoming, pack_pointer, plan_prefetch
from rushlight._backends.cpu.codegen.convolution.tiles import Form, Panel, jobs_pointer
from rushlight._backends.cpu.codegen.matmul.routines import quotient
from rushlight._backends.cpu.codegen.matmul.widening import stored_as
from rushlight._backends.cpu.codegen.values import I32, I64, PTR, Type, Value
from rushlight._backends.loops.convolution.contraction import Columns, Contract, Contraction
from rushlight._backends.loops.matmul.tiling import TILE_HEIGHTS


class _Given(NamedTuple):
    """What a routine gives the walk. Each function is for whole panels of `width` or for a group's edge, or null."""

    words: Value
    operands: Value
    begin: Value
    end: Value
    bias: Value
    workspace: Value
    width: Value
    pack: Value
    whole_jobs: Value
    edge_jobs: Value
    whole_epilogue: Value
    edge_epilogue: Value


def emit_contract(function: Function, routine: Contract) -> None:
    null, width = function.constant(PTR, 0), routine.tiles[0].width
    operands = function.operands(routine.operands + 1)
    forms = [
        Form(tile, routine.columnwise, routine.interleaved, routine.paired, routine.streams) for tile in routine.tiles
    ]
    jobs = [jobs_pointer(function, form) for form in forms]
    ends = [epilogue_pointer(function, routine.epilogue, tile) if routine.epilogue else null for tile in routine.tiles]
    (table, begin, end), bias = function.arguments, operands[3] if routine.bias else null
    pack = pack_pointer(function, forms[0].vector, routine.halves, width) if routine.streams else null
    functions = pack, jobs[0], jobs[-1], ends[0], ends[-1]
    given = _Given(function.sizes_address(), table, begin, end, bias, operands[-1], function.index(width), *functions)
    scalar = forms[0].vector.scalar
    weight = stored_as(scalar, routine.halves)
    name = f"contract.{scalar.suffix}.{weight.suffix}.{routine.streams:d}"
    function.call_shared(name, functools.partial(_walk, scalar, weight, routine.streams), *given)
    function.returns(function.constant(I32, 0))


def _walk(scalar: Type, weight: Type, streams: bool, *arguments: Value) -> None:
    given, function = _Given(*arguments), arguments[0].function
    sizes, null = read_contraction(given.words), function.constant(PTR, 0)
    shares, images, channels, columns = sizes.shares, sizes.images, sizes.channels, sizes.columns
    summed, (a, b, c) = sizes.summed.ne(0), (given.operands.at(PTR, each).load(PTR) for each in range(3))
    # Rows that are whole images are taken all at once, so that several can go through a job together.
    are_images = ~summed & (shares.panels * shares.areas).eq(1)
    with function.pieces(given.begin, given.end, are_images.select(given.end, 1)) as (row, rows):
        row, (first_channel, end_channel), _ = _share(row, shares.channels, channels.size)
        all_areas, all_panels = sizes.down.cuts * sizes.across.cuts, columns.groups * columns.panels
        if streams:  # a thread keeps to its own pixels from layer to layer, as each area packs the weight again anyway
            row, panels, _ = _share(row, shares.panels, all_panels)
            row, (first_area, end_area), area_share = _share(row, shares.areas, all_areas)
        else:
            row, (first_area, end_area), area_share = _share(row, shares.areas, all_areas)
            row, panels, _ = _share(row, shares.panels, all_panels)
        first_image, end_image = (quotient(images.size * each, shares.images) for each in (row, row + rows))
        corner = first_channel * channels.c_step + (row * shares.areas + area_share) * sizes.partial_step
        with function.loop(first_area, end_area) as number:
            ranges, listed = _ranges(sizes, number), function.variable(function.index(0))
            with function.pieces(first_image, end_image, sizes.together) as (image, count):
                area = Area(*ranges, count, end_channel - first_channel)
                with function.when(count.ne(listed.value) & (not streams)):
                    list_jobs(given.words, given.workspace, area)
                    listed.value = count
                with _panels(columns, given.width, *panels) as ((a_offset, b_offset, column), panel_width):
                    is_edge, offset = panel_width < given.width, corner + image * images.c_step + column
                    jobs = is_edge.select(given.edge_jobs, given.whole_jobs)
                    panel = Panel(
                        a=a.at(scalar, first_channel * channels.a_step + image * images.a_step + a_offset),
                        b=b.at(weight, image * images.b_step + b_offset),
                        c=c.at(scalar, offset),
                        bias=given.bias,
                        workspace=given.workspace,
                        upcoming=null,
                        column=column,
                        pair_step=channels.c_step >> 1,
                        adds=(summed & ((number > first_area) | (image > first_image))).to(I64),
                    )
                    if streams:
                        _stream(scalar, weight, given, sizes, area, panel, panel_width, jobs)
                    else:
                        function.call_void(jobs, *panel)
                    with function.when(given.whole_epilogue.ne(0)):
                        epilogue = is_edge.select(given.edge_epilogue, given.whole_epilogue)
                        function.call_void(epilogue, given.operands, given.workspace, sizes.rows_start, offset, column)


def _stream(
    scalar: Type, weight: Type, given: _Given, sizes: Contraction, area: Area, panel: Panel, filters: Value, jobs: Value
) -> None:
    """Take a panel through its jobs with a block of the channels at a time, whose weights are packed first."""
    function, (blocks, taps, start), itemsize = jobs.function, sizes.stream, weight.bits // 8
    packed, upcoming = given.workspace.at(I64, start), function.allocate(I64, len(Upcoming._fields))
    stride, listed = area.channels * taps, function.variable(function.index(0))
    strips = quotient(area.images * (area.bottom - area.top) * (area.right - area.left), max(TILE_HEIGHTS))
    with function.loop(0, blocks) as block:
        first, end = _share(block, blocks, area.channels)[1]
        terms, is_last = (end - first) * taps, end.eq(area.channels)
        with function.when(terms.ne(listed.value)):
            list_jobs(given.words, given.workspace, area._replace(channels=end - first))
            listed.value = terms
        function.call_void(given.pack, panel.b.at(weight, first * taps), packed, stride, filters, terms)
        following = panel.b.at(weight, is_last.select(filters * stride, end * taps))
        bursts = quotient(strips * terms * 3, (end - first).intrinsic("smin", PACED_TERMS) * 4) + 1  # edges have fewer
        plan_prefetch(upcoming, following, given.width, terms * itemsize, stride * itemsize, bursts)
        here = panel._replace(a=panel.a.at(scalar, first), b=packed, upcoming=upcoming, adds=first)
        function.call_void(jobs, *here._replace(bias=is_last.select(panel.bias, 0)))


def _share(number: Value, shares: Value, size: Value) -> tuple[Value, tuple[Value, Value], Value]:
    """Take a number's last digit for a share of `size`. Give the other digits, the share's range and the digit."""
    rest = quotient(number, shares)
    digit = number - rest * shares
    return rest, (quotient(size * digit, shares), quotient(size * (digit + 1), shares)), digit


def _ranges(sizes: Contraction, area: Value) -> tuple[Value, Value, Value, Value]:
    area, across, _ = _share(area, sizes.across.cuts, sizes.across.extent)
    return *_share(area, sizes.down.cuts, sizes.down.extent)[1], *across


@contextmanager
def _panels(columns: Columns, width: Value, start: Value, stop: Value) -> Iterator[tuple[list[Value], Value]]:
    """Loop over how far each panel moves A, B and C, and its width, which is less at a group's edge."""
    with width.function.loop(start, stop) as number:
        group = quotient(number, columns.panels)
        panel = number - group * columns.panels
        a = group * columns.a_group_step + panel * columns.a_panel_step
        b = group * columns.b_group_step + panel * columns.b_panel_step
        yield [a, b, group * columns.size + panel * width], (columns.size - panel * width).intrinsic("smin", width)
