"""Where the unstable sorts and selections of PyTorch's CPU kernels leave equal elements.

They behave as the textbook introsort, introselect, heap selection and quickselect do. Each is run here on integer
keys, a level at a time, with all the ranges of all the rows partitioned at once.
"""

from __future__ import annotations

import numpy as np

from rushlight._core.storage import Array

# Ranges up to these lengths are finished by insertion, which is stable.
SHORT_SORT, SHORT_SELECTION = 16, 3
# A heap selects from rows that are at least this many times as long as it is.
HEAP_RATIO = 64
# Python partitions this many keys in the time that NumPy's calls take to start.
_FEW_KEYS = 3000


def integer_keys(rows: Array, descending: bool) -> Array:
    """New integers that ascend in the order in which the elements are sorted, and are equal for all NaNs."""
    if rows.dtype.kind == "f":
        bits = np.abs(rows).view(f"i{rows.itemsize}")
        rows = np.where(rows != rows, np.iinfo(bits.dtype).max, np.where(rows < 0, -bits, bits))
    return ~rows if descending else rows.copy()


def _depth_limit(width: int) -> int:
    return 2 * (width.bit_length() - 1)


def _concatenated_ranges(starts: Array, lengths: Array) -> Array:
    ends = lengths.cumsum()
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1])


class _Arrangement:
    """Rows of keys laid end to end, and the column that each key came from. Ranges are disjoint and ascending."""

    def __init__(self, keys: Array) -> None:
        count, self.width = keys.shape
        self.keys, self.origins = keys.flatten(), np.tile(np.arange(self.width), count)
        self.row_starts = np.arange(count) * self.width
        self.depth_limit = _depth_limit(self.width)

    def rows(self) -> tuple[Array, Array]:
        return self.keys.reshape(-1, self.width), self.origins.reshape(-1, self.width)

    def swap(self, these: Array, those: Array) -> None:
        for values in (self.keys, self.origins):
            values[these], values[those] = values[those], values[these]

    def put_in_order(self, firsts: Array, seconds: Array) -> None:
        inverted = self.keys[firsts] > self.keys[seconds]
        self.swap(firsts[inverted], seconds[inverted])

    def rearrange(self, start: int, order: list[int]) -> None:
        for values in (self.keys, self.origins):
            values[start : start + len(order)] = values[start:][order]

    def partition(self, starts: Array, stops: Array, pivots: Array) -> tuple[Array, Array]:
        """Hoare's scheme. Gives where the scan from the left and that from the right end in each range.

        The nth key from the left that is not below the pivot changes places with the nth from the right that is not
        above it, for as long as the first lies before the second.
        """
        places = _concatenated_ranges(starts, stops - starts)
        keys, pivots = self.keys[places], np.repeat(pivots, stops - starts)
        highs = np.append(places.compress(keys >= pivots), len(self.keys))
        lows = np.append(-1, places.compress(keys <= pivots))
        first_high, last_low = highs.searchsorted(starts), lows.searchsorted(stops) - 1
        # The number of swaps in each range, by bisection.
        swaps = np.zeros_like(starts)
        most = np.minimum(highs.searchsorted(stops) - first_high, last_low + 1 - lows.searchsorted(starts))
        for bit in reversed(range(int(most.max()).bit_length())):
            trial = np.minimum(swaps + (1 << bit), most)
            last = np.maximum(trial - 1, 0)
            swaps = np.where(highs[first_high + last] < lows[last_low - last], trial, swaps)
        self.swap(highs[_concatenated_ranges(first_high, swaps)], lows[-_concatenated_ranges(-last_low, swaps)])
        # A scan also stops at a key that has just been swapped.
        swapped_high = np.where(swaps, lows.take(last_low - swaps + 1, mode="clip"), stops)
        swapped_low = np.where(swaps, highs[first_high + swaps - 1], starts - 1)
        return np.minimum(highs[first_high + swaps], swapped_high), np.maximum(lows[last_low - swaps], swapped_low)

    def split(self, starts: Array, stops: Array) -> Array:
        """Partition each range about the median of three keys, and give where its upper part starts."""
        if len(self.keys) <= _FEW_KEYS:
            keys, origins = self.keys.tolist(), self.origins.tolist()
            cuts = [_split(keys, origins, *ends) for ends in zip(starts.tolist(), stops.tolist(), strict=True)]
            self.keys[:], self.origins[:] = keys, origins
            return np.array(cuts)
        second, middle, last = starts + 1, (starts + stops) // 2, stops - 1
        a, b, c = self.keys[second], self.keys[middle], self.keys[last]
        rising = np.where(b < c, middle, np.where(a < c, last, second))
        falling = np.where(a < c, second, np.where(b < c, last, middle))
        self.swap(starts, np.where(a < b, rising, falling))
        return self.partition(second, stops, self.keys[starts])[0]


def _split(keys: list[int], origins: list[int], start: int, stop: int) -> int:
    """`_Arrangement.split` of one range, a key at a time."""
    second, middle, last = start + 1, (start + stop) // 2, stop - 1
    a, b, c = keys[second], keys[middle], keys[last]
    rising = middle if b < c else last if a < c else second
    falling = second if a < c else last if b < c else middle
    median = rising if a < b else falling
    for values in (keys, origins):
        values[start], values[median] = values[median], values[start]
    pivot, left, right = keys[start], second, last
    while True:
        while keys[left] < pivot:
            left += 1
        while keys[right] > pivot:
            right -= 1
        if left >= right:
            return left
        keys[left], keys[right] = keys[right], keys[left]
        origins[left], origins[right] = origins[right], origins[left]
        left, right = left + 1, right - 1


Entry = tuple[int, int]
"""A key and its position."""


def _sift(heap: list[Entry], top: int, size: int, entry: Entry) -> None:
    """Fill a hole in a max-heap: it sinks to a leaf along the larger children, and rises to where the entry fits."""
    hole = top
    while (child := 2 * hole + 1) < size:
        child += child + 1 < size and heap[child + 1][0] >= heap[child][0]
        heap[hole], hole = heap[child], child
    while hole > top and heap[parent := (hole - 1) // 2][0] < entry[0]:
        heap[hole], hole = heap[parent], parent
    heap[hole] = entry


def _heap_of_smallest(keys: Array, count: int) -> list[Entry]:
    heap = list(zip(keys[:count].tolist(), range(count), strict=True))
    for top in reversed(range(count // 2)):
        _sift(heap, top, count, heap[top])
    start = count
    while start < len(keys):  # in growing stretches, so that NumPy rules out most keys
        candidates = start + np.flatnonzero(keys[start : 4 * start] < heap[0][0])
        for entry in zip(keys[candidates].tolist(), candidates.tolist(), strict=True):
            if entry[0] < heap[0][0]:
                _sift(heap, 0, count, entry)
        start *= 4
    return heap


def _heapsort(keys: Array, count: int) -> list[int]:
    heap = _heap_of_smallest(keys, count)
    for size in reversed(range(1, count)):
        entry, heap[size] = heap[size], heap[0]
        _sift(heap, 0, size, entry)
    return [position for _, position in heap]


def _introsort_row(row: Array) -> Array:
    keys, origins = row.tolist(), list(range(len(row)))
    pending = [(0, len(row), _depth_limit(len(row)))]
    while pending:
        start, stop, depth_left = pending.pop()
        if stop - start > SHORT_SORT and depth_left:
            cut = _split(keys, origins, start, stop)
            pending += (start, cut, depth_left - 1), (cut, stop, depth_left - 1)
        elif stop - start > SHORT_SORT:
            origins[start:stop] = [origins[start + at] for at in _heapsort(row[origins[start:stop]], stop - start)]
    order = np.array(origins)
    return order[row[order].argsort(kind="stable")]


def introsort(keys: Array, ties: Array | None = None) -> Array:
    """The order of each row. `ties` marks the sorted keys that equal the next, and spares the ranges with none."""
    if keys.size <= _FEW_KEYS:
        return np.array([_introsort_row(row) for row in keys])
    state = _Arrangement(keys)
    ties_before = np.arange(keys.size) if ties is None else np.pad(ties, ((0, 0), (1, 0))).cumsum()
    starts, stops = state.row_starts, state.row_starts + state.width
    for depth in range(state.depth_limit + 1):
        unsettled = (stops - starts > SHORT_SORT) & (ties_before[stops - 1] > ties_before[starts])
        starts, stops = starts[unsettled], stops[unsettled]
        if not len(starts) or depth == state.depth_limit:
            break
        cuts = state.split(starts, stops)
        starts, stops = np.column_stack([starts, cuts]).ravel(), np.column_stack([cuts, stops]).ravel()
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        state.rearrange(start, _heapsort(state.keys[start:stop], stop - start))
    keys, origins = state.rows()
    return np.take_along_axis(origins, keys.argsort(kind="stable"), 1)


def smallest(keys: Array, count: int) -> Array:
    """Where the `count` smallest keys of each row are, in order."""
    if count * HEAP_RATIO <= keys.shape[1]:
        return np.array([_heapsort(row, count) for row in keys])
    keys, origins = _introselect(keys, count - 1)
    if count > 1:
        origins[:, : count - 1] = np.take_along_axis(origins, introsort(keys[:, : count - 1]), 1)
    return origins[:, :count]


def _introselect(keys: Array, rank: int) -> tuple[Array, Array]:
    """The keys and their columns, with that of a rank in its place and none that is larger before it."""
    state = _Arrangement(keys)
    starts, stops, targets = state.row_starts.copy(), state.row_starts + state.width, state.row_starts + rank
    for _ in range(state.depth_limit):
        long = np.flatnonzero(stops - starts > SHORT_SELECTION)
        if not len(long):
            break
        cuts = state.split(starts[long], stops[long])
        below = cuts <= targets[long]
        starts[long[below]], stops[long[~below]] = cuts[below], cuts[~below]
    short = stops - starts <= SHORT_SELECTION
    for step in (0, 1, 0):
        firsts = starts[short & (starts + step + 1 < stops)] + step
        state.put_in_order(firsts, firsts + 1)
    for start, stop, target in zip(starts[~short], stops[~short], targets[~short], strict=True):
        order = [position for _, position in _heap_of_smallest(state.keys[start:stop], target + 1 - start)]
        order[0], order[-1] = order[-1], order[0]
        state.rearrange(start, order)
    return state.rows()


def quickselect(keys: Array, rank: int) -> Array:
    """Where the key of a rank is in each row."""
    state = _Arrangement(keys)
    firsts, lasts, targets = state.row_starts, state.row_starts + state.width - 1, state.row_starts + rank
    while True:
        pairs, long = lasts - firsts == 1, lasts - firsts > 1
        state.put_in_order(firsts[pairs], lasts[pairs])
        firsts, lasts, targets = firsts[long], lasts[long], targets[long]
        if not len(firsts):
            return state.rows()[1][:, rank]
        # The median of three goes first, and the other two to the ends of what is partitioned.
        state.swap((firsts + lasts) // 2, firsts + 1)
        for pair in ((firsts + 1, lasts), (firsts, lasts), (firsts + 1, firsts)):
            state.put_in_order(*pair)
        uppers, lowers = state.partition(firsts + 2, lasts, state.keys[firsts])
        met = uppers == lowers
        uppers, lowers = uppers + met, lowers - met
        state.swap(firsts, lowers)
        firsts, lasts = np.where(lowers <= targets, uppers, firsts), np.where(lowers >= targets, lowers - 1, lasts)
