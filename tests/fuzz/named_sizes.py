"""Sizes that differ between the runs of a random program, and the values that they go through."""

import operator

from rushlight._core.sizes import SizeScope, upper_bound
from rushlight._jit.deferred.symbols import generalized

NAMES = "nmk"
WARM_UPS = 4  # runs, by the end of which a program with a backward pass has been compiled
NEAR_VECTORS = (2, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17)
_NEAR_UNROLLED = (31, 32, 33, 47, 49, 63)
_RELATIONS = (lambda n: n, lambda n: n, lambda n: 2 * n, lambda n: n + 1, lambda n: 3)


def _arithmetic(operation, symbol):
    def apply(left, right, runs):
        if symbol == "*" and left == 1:
            return right
        return size_of([operation(at(left, run), at(right, run)) for run in runs], f"({left} {symbol} {right})")

    return lambda size, other: apply(size, other, size.runs), lambda size, other: apply(other, size, size.runs)


def _in_every_run(relation):
    return lambda size, other: all(relation(size.values[run], at(other, run)) for run in size.runs)


class Size:
    """A value for each run, which prints as the source that gives it. A test of it passes if it does in every run."""

    def __init__(self, values, source):
        self.values, self.runs, self._source = tuple(values), range(len(values)), source

    __add__, __radd__ = _arithmetic(operator.add, "+")
    __sub__, __rsub__ = _arithmetic(operator.sub, "-")
    __mul__, __rmul__ = _arithmetic(operator.mul, "*")
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, "//")
    __mod__, __rmod__ = _arithmetic(operator.mod, "%")
    __eq__, __lt__, __le__, __gt__ = map(_in_every_run, (operator.eq, operator.lt, operator.le, operator.gt))

    def __neg__(self):
        return 0 - self

    def __bool__(self):
        return all(self.values)

    def __hash__(self):
        return hash(self.values)

    def __repr__(self):
        return self._source


def size_of(values, source):
    return Size(values, source) if len(set(values)) > 1 else values[0]


def at(size, run):
    """A size, or a tuple of them, in one run."""
    if type(size) is tuple:
        return tuple(at(each, run) for each in size)
    return size.values[run] if type(size) is Size else size


def least(size):
    return min(size.values) if type(size) is Size else size


def most(size):
    return max(size.values) if type(size) is Size else size


def _named(runs):
    return {name: size_of(column, name) for name, column in zip(NAMES, zip(*runs, strict=True), strict=False)}


def _replaced(run, position, value):
    return [*run[:position], value, *run[position + 1 :]]


def _bound_after(column):
    """The one that deferred mode gives a size that it has seen so."""
    return upper_bound(generalized([(each,) for each in dict.fromkeys(column)], SizeScope(), False)[0][0])


def _warm_ups(random, count):
    """One size is often large, and one often follows another by a coincidence that will not last."""
    ranges = [random.choice([range(2, 6), range(2, 9), range(3, 13), range(5, 18)]) for _ in range(count)]
    ranges[0] = random.choice([*[ranges[0]] * 8, range(20, 33), range(130, 257)])
    columns = [random.sample(each, WARM_UPS) for each in ranges]
    if count > 1 and random.random() < 0.4:
        leader = columns[-2] if max(columns[-2]) < 20 else columns[-1]
        columns[-1] = list(map(random.choice(_RELATIONS), leader))
    return columns


def sizes_for_deferred(random):
    """After the warm-ups come runs within the bounds and on them, one just past a bound, and runs with a 0 or a 1."""
    columns = _warm_ups(random, random.choice([1, 2, 2, 3]))
    bounds, positions = [_bound_after(each[1:]) for each in columns], range(len(columns))

    def ordinary():
        return [random.choice([each for each in NEAR_VECTORS if each <= max(bound, 3)]) for bound in bounds]

    def having(value, position):
        return _replaced(ordinary(), position, value)

    runs = [ordinary() for _ in range(4)] + [having(bounds[position], position) for position in positions]
    runs += [[random.choice([2, 3, 4, 8])] * len(columns), having(2, random.choice(positions))]
    runs += [having(min(random.choice(_NEAR_UNROLLED), bounds[0]), 0)]
    random.shuffle(runs)
    for value, chance in ((1, 0.6), (0, 0.35)):
        if random.random() < chance:  # each is another program, which needs its own warm-ups to be compiled
            position = random.choice(positions)
            for _ in range(random.choice([1, 1, WARM_UPS])):
                runs.insert(random.randint(0, len(runs)), having(value, position))
    position = random.choice(positions)
    return _named([*zip(*columns, strict=True), *runs, having(bounds[position] + 1, position), ordinary()])


def sizes_for_eager(random):
    """A one-op plan has a symbol for each distinct size from 16 to 63, and another plan serves 64 to 255."""
    count = random.choice([1, 2, 2])
    runs = [random.sample([16, 17, 23, 31, 32, 33], count) for _ in range(3)]
    runs += [_replaced(runs[0], random.randrange(count), 63)]
    runs += [_replaced(runs[1], 0, random.choice([0, 1, 2, 15, 64, 65, runs[1][-1]]))]
    return _named(runs)
