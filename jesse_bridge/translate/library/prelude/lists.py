"""Lists and sets that lie in the engine's memory, and Python's functions of sequences too long to write out."""

# mypy: allow-untyped-defs, no-check-untyped-defs

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("list.contains")
def contains(values, wanted):
    return any(value == wanted for value in values)


@stands_for("list.index")
def index(values, wanted):
    for place, value in enumerate(values):
        if value == wanted:
            return place
    raise ValueError("the value is not in the list")


@stands_for("list.count")
def count(values, wanted):
    return sum(1 for value in values if value == wanted)


@stands_for("list.extend")
def extend(values, more):
    for value in list(more):
        values.append(value)


@stands_for("list.joined")
def joined(first, second):
    both = list(first)
    both.extend(second)
    return both


@stands_for("list.repeated")
def repeated(values, times):
    if len(values) == 1 and (series := primitives.as_python(primitives.constant_series(times, values[0]))) is not None:
        return series
    return [value for _ in range(times) for value in values]


@stands_for("list.pop")
def pop(values, place=-1):
    taken = values[place]
    if place == 0:
        primitives.shorten(values, 1, 0)
        return taken
    if place != -1:
        for later in range(place % len(values) + 1, len(values)):
            values[later - 1] = values[later]
    primitives.shorten(values, 0, 1)
    return taken


@stands_for("list.popleft")
def popleft(values):
    return pop(values, 0)


@stands_for("list.remove", "set.remove")
def remove(values, wanted):
    pop(values, index(values, wanted))


@stands_for("list.insert")
def insert(values, place, value):
    place = min(place, len(values)) if place >= 0 else max(len(values) + place, 0)
    primitives.push(values, value)
    for later in range(len(values) - 1, place, -1):
        values[later] = values[later - 1]
    values[place] = value


@stands_for("list.appendleft")
def appendleft(values, value):
    insert(values, 0, value)
    if primitives.maxlen(values) is not None and len(values) > primitives.maxlen(values):
        primitives.shorten(values, 0, 1)


@stands_for("list.splice")
def splice(values, start, stop, new):
    """``values[start:stop] = new``, for ends that lie within the list."""
    if start == 0 and len(new) == 0:
        primitives.shorten(values, stop, 0)
        return
    rest = joined(new, values[stop:])
    primitives.shorten(values, 0, len(values) - start)
    extend(values, rest)


@stands_for("list.reverse")
def reverse(values):
    for place in range(len(values) // 2):
        values[place], values[-1 - place] = values[-1 - place], values[place]


@stands_for("list.sort")
def sort(values, key=None, reverse=False):
    """By insertion, which is stable, and quick on a list that was sorted a bar ago."""
    keys = values if key is None else [key(value) for value in values]
    for place in range(len(values)):
        value, rank, hole = values[place], keys[place], place
        primitives.assume(rank == rank, "the values that are sorted not to be NaN")
        while hole > 0 and (keys[hole - 1] < rank if reverse else rank < keys[hole - 1]):
            values[hole] = values[hole - 1]
            if key is not None:
                keys[hole] = keys[hole - 1]
            hole -= 1
        values[hole] = value
        if key is not None:
            keys[hole] = rank


@stands_for("builtins.sorted")
def builtins_sorted(values, key=None, reverse=False):
    if key is None and (ordered := primitives.ordered(values)) is not None:
        return ordered[::-1] if reverse else ordered
    copy = [value for value in values]  # noqa: C416
    copy.sort(key=key, reverse=reverse)
    return copy


@stands_for("bisect.bisect_left")
def bisect_left(a, x):
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if a[middle] < x else (low, middle)
    return low


@stands_for("bisect.bisect_right", "bisect.bisect")
def bisect_right(a, x):
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if x < a[middle] else (middle + 1, high)
    return low


@stands_for("bisect.insort", "bisect.insort_right")
def insort(a, x):
    a.insert(bisect_right(a, x), x)


@stands_for("set.add")
def add(values, value):
    if value not in values:
        primitives.push(values, value)


@stands_for("set.discard")
def discard(values, value):
    if value in values:
        remove(values, value)


@stands_for("set.of")
def set_of(values):
    members = set()
    for value in values:
        members.add(value)
    return members


@stands_for("long.sum")
def long_sum(values, start):
    for value in values:
        start = start + value
    return start


@stands_for("long.max")
def long_max(values):
    best = values[0]
    for value in values:
        if value > best:
            best = value
    return best


@stands_for("long.min")
def long_min(values):
    best = values[0]
    for value in values:
        if value < best:
            best = value
    return best


@stands_for("keyed.max")
def keyed_max(values, key):
    best, record = 0, key(values[0])
    for place, value in enumerate(values):
        if (rank := key(value)) > record:
            best, record = place, rank
    return values[best]


@stands_for("keyed.min")
def keyed_min(values, key):
    best, record = 0, key(values[0])
    for place, value in enumerate(values):
        if (rank := key(value)) < record:
            best, record = place, rank
    return values[best]
