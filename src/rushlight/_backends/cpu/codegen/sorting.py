"""Sorting and selecting, with equal elements left where `_ops/reduce/tie_orders.py` leaves them.

A row becomes int64 keys beside their positions, so all dtypes share the functions that order them. Where the outcome
of a comparison is a coin toss, it is used as a number and not as a branch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight._backends.cpu.codegen import elements
from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import BOOL, I8, I32, I64, U64, Type, Value, ValueLike
from rushlight._backends.loops.permutations import WORK_ARRAYS, Ranking
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._ops.reduce.tie_orders import HEAP_RATIO, SHORT_SELECTION, SHORT_SORT

_LANES = 8
_DIGIT_BITS = 8
_DEEPEST = 128  # levels of partitioning, which are twice the bits of a length


class _Entries(NamedTuple):
    """Pointers to keys, and to the position that each came from."""

    keys: Value
    origins: Value

    def at(self, index: ValueLike) -> _Entries:
        return _Entries(self.keys.at(I64, index), self.origins.at(I64, index))

    def key(self, index: ValueLike) -> Value:
        return self.keys.at(I64, index).load(I64)

    def get(self, index: ValueLike, lanes: int = 1) -> list[Value]:
        return [each.load(I64.vector(lanes)) for each in self.at(index)]

    def put(self, index: ValueLike, entry: list[Value]) -> None:
        for each, value in zip(self.at(index), entry, strict=True):
            each.store(value)

    def swap(self, first: ValueLike, second: ValueLike) -> None:
        entries = self.get(first), self.get(second)
        self.put(second, entries[0])
        self.put(first, entries[1])


def emit_rank(function: Function, routine: Ranking) -> None:
    _, begin, end = function.arguments
    source, result, memory = function.operands(3)
    (length, count), dtype = function.sizes(2), routine.dtype
    memory = memory.at(I64, begin * (WORK_ARRAYS * length + SHORT_SORT))  # the first row's, which stays in the cache
    keys, origins, *spare = (memory.at(I64, number * length) for number in range(WORK_ARRAYS))
    with function.loop(begin, end) as row:
        for start, stop, lanes in ((0, length & -_LANES, _LANES), (length & -_LANES, length, 1)):
            with function.loop(start, stop, lanes) as index:
                key = _key(elements.load(source.at(I8, (row * length + index) * dtype.itemsize), dtype, lanes), dtype)
                entry = [~key if routine.descending else key, index + function.vector(I64, range(lanes))]
                _Entries(keys, origins).put(index, entry)
        if routine.ties == "topk":
            _call(_smallest, keys, origins, length, count, *spare)
        else:
            _call(_radix_sort if routine.ties == "stable" else _introsort, keys, origins, length, *spare)
        with function.loop(0, count) as index:
            result.at(I64, row * count + index).store(origins.at(I64, index).load(I64))
    function.returns(function.constant(I32, 0))


def _key(element: Value, dtype: DType) -> Value:
    """It ascends as the elements do. The two zeros have one key, and all NaNs have the largest."""
    if not dtype.is_floating_point:
        return element.to(I64) ^ (1 << 63) if dtype is dtypes.uint64 else element.to(I64)
    number = elements.cast(element, dtype, dtypes.computed_in(dtype))
    bits, largest = number.bitcast(Type("i", number.type.bits)), (1 << number.type.bits - 1) - 1
    return number.ne(number).select(largest, (bits < 0).select(-(bits & largest), bits)).to(I64)


def _call(define: Callable[..., None], *arguments: Value) -> None:
    arguments[0].function.call_shared(f"sorting.{define.__name__}", define, *arguments)


def _bit_length(number: Value) -> Value:
    return 64 - number.function.call(I64, "llvm.ctlz.i64", number, number.function.constant(BOOL, 0))


def _short_sort(keys: Value, origins: Value, length: Value) -> None:
    """A stable sort of at most `SHORT_SORT` entries, by counting those that go before each."""
    function, entries = keys.function, _Entries(keys, origins)
    *copies, places = (function.allocate(I64, SHORT_SORT) for _ in range(3))
    saved, vectors, lanes = _Entries(*copies), entries.get(0, SHORT_SORT), function.vector(I64, range(SHORT_SORT))
    saved.put(0, vectors)
    ranks = function.variable(lanes.like(0))
    with function.loop(0, length) as index:
        key = entries.key(index)
        ranks.value += ((vectors[0] > key) | (vectors[0].eq(key) & (lanes > index))).to(I64)
    places.store(ranks.value)
    with function.loop(0, length) as index:
        entries.put(places.at(I64, index).load(I64), saved.get(index))


def _radix_sort(keys: Value, origins: Value, length: Value, spare_keys: Value, spare_origins: Value) -> None:
    """A stable sort, by as many digits as the keys' range has."""
    function, digits = keys.function, 1 << _DIGIT_BITS
    with function.when(length <= SHORT_SORT):
        _call(_short_sort, keys, origins, length)
        function.returns()
    lowest, highest = (function.variable(keys.load(I64)) for _ in range(2))
    with function.loop(1, length) as index:
        key = keys.at(I64, index).load(I64)
        lowest.value, highest.value = lowest.value.intrinsic("smin", key), highest.value.intrinsic("smax", key)
    base, bits = function.retire(lowest), _bit_length(highest.value - lowest.value)
    function.retire(highest)
    places, halves = function.allocate(I64, digits), [_Entries(keys, origins), _Entries(spare_keys, spare_origins)]

    def sort_by_digit(shift: Value, source: _Entries, target: _Entries) -> None:
        def take_place(index: Value) -> Value:
            counter = places.at(I64, ((source.key(index) - base).to(U64) >> shift) & (digits - 1))
            counter.store((place := counter.load(I64)) + 1)
            return place

        with function.loop(0, digits, _LANES) as digit:
            places.at(I64, digit).store(function.constant(I64.vector(_LANES), 0))
        with function.loop(0, length) as index:
            take_place(index)
        total = function.variable(function.index(0))
        with function.loop(0, digits) as digit:
            count = places.at(I64, digit).load(I64)
            places.at(I64, digit).store(total.value)
            total.value += count
        with function.loop(0, length) as index:
            target.put(take_place(index), source.get(index))

    with function.loop(0, bits, 2 * _DIGIT_BITS) as shift:  # there and back
        sort_by_digit(shift, *halves)
        sort_by_digit(shift + _DIGIT_BITS, *reversed(halves))


def _split(entries: _Entries, start: Value, stop: Value, highs: Value, lows: Value) -> Value:
    """Hoare's partition about the median of three keys. Gives where the upper part starts.

    The places at which its two scans could stop are listed first, and then paired from the outside in.
    """
    function = start.function
    second, middle, last = start + 1, (start + stop) >> 1, stop - 1
    a, b, c = map(entries.key, (second, middle, last))
    rising = (b < c).select(middle, (a < c).select(last, second))
    falling = (a < c).select(second, (b < c).select(last, middle))
    entries.swap(start, (a < b).select(rising, falling))
    pivot = entries.key(start)
    lows.store(start)
    high, low = function.variable(highs), function.variable(lows.at(I64, 1))
    with function.loop(second, stop) as index:
        key = entries.key(index)
        for end, belongs in ((high, key >= pivot), (low, key <= pivot)):
            end.value.store(index)
            end.value = end.value.at(I64, belongs.to(I64))
    high.value.store(stop)
    high.value, last_swapped = highs, function.variable(stop)
    with function.repeat() as leave_if:
        low.value = low.value.at(I64, -1)
        left, right = high.value.load(I64), low.value.load(I64)
        leave_if(left >= right)
        entries.swap(left, right)
        high.value, last_swapped.value = high.value.at(I64, 1), right
    function.retire(low)
    return function.retire(high).load(I64).intrinsic("smin", function.retire(last_swapped))


def _introsort(keys: Value, origins: Value, length: Value, highs: Value, lows: Value) -> None:
    """Ranges are finished from left to right. The stack has the end of each, and the levels that are left to it."""
    function, entries = keys.function, _Entries(keys, origins)
    stack = _Entries(function.allocate(I64, _DEEPEST), function.allocate(I64, _DEEPEST))
    stack.put(0, [length, 2 * (_bit_length(length) - 1)])
    start, top = function.variable(function.index(0)), function.variable(function.index(0))
    with function.repeat() as leave_if:
        stop, levels = stack.get(top.value)
        size = stop - start.value
        with function.when(splits := (size > SHORT_SORT) & (levels > 0)):
            stack.put(top.value, [stop, levels - 1])
            stack.put(top.value + 1, [_split(entries, start.value, stop, highs, lows), levels - 1])
        with function.when(size <= SHORT_SORT):
            _call(_short_sort, *entries.at(start.value), size)
        with function.when((size > SHORT_SORT) & ~splits):
            _call(_heapsort, *entries.at(start.value), size, size)
        start.value, top.value = splits.select(start.value, stop), splits.select(top.value + 1, top.value - 1)
        leave_if(top.value < 0)


def _smallest(keys: Value, origins: Value, length: Value, count: Value, highs: Value, lows: Value) -> None:
    """Put the `count` smallest entries first, in order."""
    function, entries = keys.function, _Entries(keys, origins)
    with function.when(count.eq(0)):
        function.returns()
    with function.when(count * HEAP_RATIO <= length):
        _call(_heapsort, keys, origins, length, count)
        function.returns()
    start, stop = function.variable(function.index(0)), function.variable(length)
    levels = function.variable(2 * (_bit_length(length) - 1))
    with function.repeat() as leave_if:
        leave_if((stop.value - start.value <= SHORT_SELECTION) | levels.value.eq(0))
        cut = _split(entries, start.value, stop.value, highs, lows)
        start.value, stop.value = (cut < count).select(cut, start.value), (cut < count).select(stop.value, cut)
        levels.value -= 1
    size = stop.value - start.value
    with function.when(size <= SHORT_SELECTION):
        _call(_short_sort, *entries.at(start.value), size)
    with function.when(size > SHORT_SELECTION):
        _call(_heap_of_smallest, *entries.at(start.value), size, count - start.value)
        entries.swap(start.value, count - 1)
    with function.when(count > 2):
        _call(_introsort, keys, origins, count - 1, highs, lows)


def _sift(keys: Value, origins: Value, top: Value, size: Value, key: Value, origin: Value) -> None:
    """Fill a hole in a max-heap: it sinks to a leaf along the larger children, and rises to where the entry fits."""
    function, heap = keys.function, _Entries(keys, origins)
    hole = function.variable(top)
    with function.repeat() as leave_if:
        leave_if((child := 2 * hole.value + 1) >= size)
        child += ((child + 1 < size) & (heap.key(child + 1) >= heap.key(child))).to(I64)
        heap.put(hole.value, heap.get(child))
        hole.value = child
    with function.repeat() as leave_if:
        leave_if(hole.value <= top)
        leave_if(heap.key(parent := (hole.value - 1) >> 1) >= key)
        heap.put(hole.value, heap.get(parent))
        hole.value = parent
    heap.put(hole.value, [key, origin])


def _heap_of_smallest(keys: Value, origins: Value, length: Value, count: Value) -> None:
    """Make the first `count` entries such a heap. What it drops is lost."""
    function, entries = keys.function, _Entries(keys, origins)
    with function.loop(0, count >> 1) as step:
        top = (count >> 1) - 1 - step
        _call(_sift, *entries, top, count, *entries.get(top))
    with function.pieces(count, length, SHORT_SORT) as (first, size):
        are_smaller = keys.at(I64, first).load(I64.vector(SHORT_SORT)) < entries.key(0)
        with (
            function.when(are_smaller.any()),
            function.loop(first, first + size) as index,
            function.when(entries.key(index) < entries.key(0)),
        ):
            _call(_sift, *entries, function.index(0), count, *entries.get(index))


def _heapsort(keys: Value, origins: Value, length: Value, count: Value) -> None:
    """Put the `count` smallest entries first, in order."""
    function, entries = keys.function, _Entries(keys, origins)
    _call(_heap_of_smallest, *entries, length, count)
    with function.loop(1, count) as step:
        entry = entries.get(size := count - step)
        entries.put(size, entries.get(0))
        _call(_sift, *entries, function.index(0), size, *entry)
