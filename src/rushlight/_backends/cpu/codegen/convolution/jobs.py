"""The code that lists the jobs of one area of a contraction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from rushlight._backends.cpu.codegen.matmul.routines import quotient
from rushlight._backends.cpu.codegen.values import I64, Value
from rushlight._backends.loops.convolution.contraction import (
    FIRST_JOB,
    JOB_WORDS,
    ROW_WORDS,
    Axis,
    Columns,
    Contraction,
    Direction,
    Shares,
    Stream,
    Sweep,
)

_RECORDS = Axis, Axis, Direction, Direction, Columns, Shares, Stream
_NUMBERS = len(Contraction._fields) - len(_RECORDS)
_FIRST_SWEEP = _NUMBERS + sum(len(record._fields) for record in _RECORDS)


class Area(NamedTuple):
    """Its ranges down and across, and the numbers of images and of channels that go through it."""

    top: Value
    bottom: Value
    left: Value
    right: Value
    images: Value
    channels: Value


class Job(NamedTuple):
    """C[row.c + column] = Σ A[row.a + run.a + d * a_step] * B[b + run.b + d * b_step + column], for runs and d < depth.

    `rows` is the word at which they are listed. The runs lie in lines: a line's step leads from its last to the next's
    first.
    """

    b: Value
    rows: Value
    row_count: Value
    runs: Value
    runs_in_line: Value
    a_run_step: Value
    b_run_step: Value
    a_line_step: Value
    b_line_step: Value
    depth: Value
    a_step: Value
    b_step: Value


class _Stretch(NamedTuple):
    a: Value
    b: Value
    c: Value
    rows: Axis
    terms: Axis


def read_record(record: Any, words: Value) -> Any:
    return record(*[words.at(I64, field).load(I64) for field in range(len(record._fields))])


def read_contraction(words: Value) -> Contraction:
    fields, position = [words.at(I64, field).load(I64) for field in range(_NUMBERS)], _NUMBERS
    for record in _RECORDS:
        fields.append(read_record(record, words.at(I64, position)))
        position += len(record._fields)
    return Contraction._make(fields)


def list_jobs(words: Value, workspace: Value, area: Area) -> None:
    """`words` is the address of the routine's sizes."""
    words.function.call_shared("list_jobs", _list_jobs, words, workspace, *area)


def _list_jobs(words: Value, workspace: Value, *fields: Value) -> None:
    function, sizes, area = words.function, read_contraction(words), Area(*fields)
    summed, sweeps_down = sizes.summed.ne(0), words.at(I64, _FIRST_SWEEP)
    sweeps_across = sweeps_down.at(I64, sizes.down.sweeps * len(Sweep._fields))
    images, channels = sizes.images._replace(size=area.images), sizes.channels._replace(size=area.channels)
    next_job, next_row = function.variable(function.index(FIRST_JOB)), function.variable(sizes.rows_start)
    with (
        _stretches(sweeps_down, sizes.down.sweeps, summed, area.top, area.bottom) as down,
        _stretches(sweeps_across, sizes.across.sweeps, summed, area.left, area.right) as across,
    ):
        rows = _chosen(summed, (down.rows, across.rows, channels), (images, down.rows, across.rows))
        terms = _chosen(summed, (images, down.terms, across.terms), (down.terms, across.terms, channels))
        job = _job(down.b + across.b, next_row.value, rows, terms)
        for position, field in enumerate(job):
            workspace.at(I64, next_job.value + position).store(field)
        next_job.value += JOB_WORDS
        with ExitStack() as loops:
            offsets = _pair(down.a + across.a, down.c + across.c)
            for axis in rows:
                offsets = loops.enter_context(_stepping(offsets, _pair(axis.a_step, axis.c_step), axis.size))
            workspace.at(I64, next_row.value).store(offsets)
            next_row.value += ROW_WORDS
    workspace.store(_pair(next_job.value, next_row.value))


@contextmanager
def _stretches(sweeps: Value, count: Value, summed: Value, start: Value, stop: Value) -> Iterator[_Stretch]:
    """Loop over those of an area's range along one axis."""
    function = sweeps.function
    with function.loop(0, count) as number:
        sweep = read_record(Sweep, sweeps.at(I64, number * len(Sweep._fields)))
        terms = summed.select(start, 0), summed.select(stop, sweep.terms)
        end = summed.select(sweep.positions, stop.intrinsic("smin", sweep.positions))
        position = function.variable(summed.select(0, start))
        with function.repeat() as leave_if:
            leave_if(position.value >= end)
            here, zero = position.value, function.index(0)
            first, until = _terms_before(sweep, zero, here, terms, end)
            last, until = _terms_before(sweep, sweep.length, here, terms, until)
            yield _Stretch(
                a=(sweep.origin + here * sweep.position_step + first * sweep.term_step) * sweep.a_pixel_step,
                b=sweep.b_start + first * sweep.b_step,
                c=sweep.c_start + here * sweep.c_step,
                rows=Axis(until - here, sweep.position_step * sweep.a_pixel_step, zero, sweep.c_step),
                terms=Axis(last - first, sweep.term_step * sweep.a_pixel_step, sweep.b_step, zero),
            )
            position.value = until


def _terms_before(
    sweep: Sweep, edge: Value, position: Value, terms: Sequence[Value], end: Value
) -> tuple[Value, Value]:
    """The first of a position's terms that reads at or past an edge, and the first position for which it is another."""
    room = edge - sweep.origin
    term = _steps_to_cover(room - position * sweep.position_step, sweep.term_step)
    term = term.intrinsic("smax", terms[0]).intrinsic("smin", terms[1])
    crossing = _steps_to_cover(room - (term - 1) * sweep.term_step, sweep.position_step)
    return term, (term > terms[0]).select(crossing.intrinsic("smin", end), end)


def _steps_to_cover(distance: Value, step: Value) -> Value:
    return quotient(distance.intrinsic("smax", 0) + step - 1, step)


def _job(b: Value, first_row: Value, rows: Sequence[Axis], terms: Sequence[Axis]) -> Job:
    """Runs are made as long as they can be."""
    lines, runs, run = terms
    has_terms = (lines.size * runs.size * run.size).ne(0)
    runs, run = _merged(runs, run)
    lines, run = _merged(lines, run)
    back = runs.size - 1
    return Job(
        *(b, first_row, rows[0].size * rows[1].size * rows[2].size),
        *(has_terms.select(lines.size * runs.size, 0), runs.size, runs.a_step, runs.b_step),
        *(lines.a_step - back * runs.a_step, lines.b_step - back * runs.b_step),
        *run[:3],
    )


def _merged(outer: Axis, inner: Axis) -> tuple[Axis, Axis]:
    """The same terms, all along the inner axis if the outer one only continues it."""
    is_single = inner.size.eq(1)
    merges = is_single | (outer.a_step.eq(inner.size * inner.a_step) & outer.b_step.eq(inner.size * inner.b_step))
    (steps,) = _chosen(is_single, [outer], [inner])
    size = merges.select(outer.size * inner.size, inner.size)
    return outer._replace(size=merges.select(1, outer.size)), steps._replace(size=size)


def _chosen(condition: Value, if_true: Sequence[Axis], if_false: Sequence[Axis]) -> list[Axis]:
    return [Axis._make(map(condition.select, *axes)) for axes in zip(if_true, if_false, strict=True)]


def _pair(first: Value, second: Value) -> Value:
    return first.splat(ROW_WORDS).with_lane(1, second)


@contextmanager
def _stepping(start: Value, step: Value, count: Value) -> Iterator[Value]:
    """Loop over `count` values, which is at least one."""
    function = start.function
    value, left = function.variable(start), function.variable(count)
    with function.repeat() as leave_if:
        yield value.value
        value.value += step
        left.value -= 1
        leave_if(left.value.eq(0))
    function.retire(value), function.retire(left)
