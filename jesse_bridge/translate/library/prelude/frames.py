"""pandas' series and frames, as arrays that share their labels."""

# mypy: allow-untyped-defs, no-check-untyped-defs
# ruff: noqa: E731 (tables of one-line methods)

import math

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for

_BY_PLACE = "A pandas object is indexed by labels that are not followed. Use .iloc."


class _Labels:
    """Stands for any index but 0, 1, 2 and so on. Only objects with the very same one are combined."""

    def __init__(self, are_dates):
        self.are_dates = are_dates


def _part_of(labels):
    return _Labels(labels is not None and labels.are_dates)


def _values_beside(owner, other):
    if not isinstance(other, Series):
        return other
    primitives.require(other._labels is owner._labels, "These pandas objects have different labels. Use .values.")
    return other.values


def _known(values):
    return values[~np.isnan(values)]


@stands_for("pandas.Series")
class Series:
    def __init__(self, data, index=None, dtype=None, name=None):
        self.values = np.asarray(data.values if isinstance(data, Series) else data, dtype)
        self._labels = data._labels if isinstance(data, Series) else index
        primitives.require(index is None or isinstance(index, _Labels), "This index of a series is not translated.")

    def _like(self, values):
        return Series(values, self._labels)

    def _with(self, function, other):
        return self._like(function(self.values, _values_beside(self, other)))

    __add__ = __radd__ = add = lambda self, other: self._with(np.add, other)
    __mul__ = __rmul__ = mul = lambda self, other: self._with(np.multiply, other)
    __sub__ = sub = lambda self, other: self._with(np.subtract, other)
    __truediv__ = div = lambda self, other: self._with(np.divide, other)
    __pow__ = pow = lambda self, other: self._with(np.power, other)
    __rsub__ = lambda self, other: self._like(other - self.values)
    __rtruediv__ = lambda self, other: self._like(other / self.values)
    __lt__ = lt = lambda self, other: self._with(np.less, other)
    __le__ = le = lambda self, other: self._with(np.less_equal, other)
    __gt__ = gt = lambda self, other: self._with(np.greater, other)
    __ge__ = ge = lambda self, other: self._with(np.greater_equal, other)
    __eq__ = eq = lambda self, other: self._with(np.equal, other)
    __ne__ = ne = lambda self, other: ~(self == other)
    __and__ = __rand__ = lambda self, other: self._with(np.logical_and, other)
    __or__ = __ror__ = lambda self, other: self._with(np.logical_or, other)
    __neg__ = lambda self: self._like(-self.values)
    __invert__ = lambda self: self._like(~self.values)
    __abs__ = abs = lambda self: self._like(np.abs(self.values))
    __len__ = lambda self: len(self.values)
    __array__ = lambda self: self.values
    __iter__ = tolist = to_list = lambda self: self.values.tolist()

    iloc = iat = property(lambda self: _Places(self))
    index = property(lambda self: self._labels)
    empty = property(lambda self: len(self.values) == 0)
    shape = property(lambda self: self.values.shape)
    size = property(lambda self: len(self.values))

    to_numpy = lambda self, dtype=None: np.asarray(self.values, dtype)
    copy = lambda self: self._like(self.values.copy())
    astype = lambda self, dtype: self._like(self.values.astype(dtype))
    reset_index = lambda self, *, drop: Series(self.values)
    tail = lambda self, n=5: self.iloc[-n:]
    isna = isnull = lambda self: self._like(np.isnan(self.values))
    notna = notnull = lambda self: ~self.isna()
    dropna = lambda self: self[self.notna()]
    fillna = lambda self, value: self.where(self.notna(), value)
    replace = lambda self, to_replace, value: self.where(self != to_replace, value)
    mask = lambda self, cond, other=np.nan: self.where(~cond, other)
    clip = lambda self, lower=None, upper=None: self._like(np.clip(self.values, lower, upper))
    round = lambda self, decimals=0: self._like(np.round(self.values, decimals))
    diff = lambda self, periods=1: self - self.shift(periods)
    pct_change = lambda self, periods=1: self.ffill() / self.ffill().shift(periods) - 1
    cumsum = lambda self: self._like(np.where(np.isnan(self.values), np.nan, np.nancumsum(self.values)))
    cummax = lambda self: self.expanding().max().where(self.notna())
    cummin = lambda self: self.expanding().min().where(self.notna())

    max = lambda self, axis=None: np.nanmax(self.values)
    min = lambda self, axis=None: np.nanmin(self.values)
    sum = lambda self, axis=None: np.nansum(self.values)
    mean = lambda self, axis=None: np.nanmean(self.values)
    std = lambda self, axis=None, ddof=1: np.nanstd(self.values, ddof=ddof)
    var = lambda self, axis=None, ddof=1: np.nanvar(self.values, ddof=ddof)
    median = lambda self, axis=None: np.median(_known(self.values))
    quantile = lambda self, q=0.5: np.quantile(_known(self.values), q)
    any = lambda self: np.any(self.values)
    all = lambda self: np.all(self.values)

    rolling = lambda self, window, min_periods=None, center=False: Rolling(self, window, min_periods, center)
    expanding = lambda self, min_periods=1: Expanding(self, min_periods)

    def __bool__(self):
        raise ValueError("the truth value of a series is ambiguous")

    def __getitem__(self, key):
        if primitives.is_number(key) and self._labels is None:
            if not 0 <= key < len(self.values):
                raise KeyError("the series has no such label")
        elif primitives.is_number(key):
            primitives.require(self._labels.are_dates, _BY_PLACE)
        return self.iloc[_values_beside(self, key)]

    def ffill(self):
        return self._like(primitives.call("jesse.helpers.np_ffill", self.values))

    def where(self, cond, other=np.nan):
        return self._like(np.where(_values_beside(self, cond), self.values, _values_beside(self, other)))

    def shift(self, periods=1):
        primitives.require(primitives.kind(self.values) is not bool, "A shifted series of booleans holds objects.")
        return self._like(primitives.call("jesse.helpers.np_shift", self.values.astype(float), periods, np.nan))

    def ewm(self, com=None, span=None, halflife=None, alpha=None, min_periods=0, adjust=True, ignore_na=False):
        if halflife is not None:
            alpha = 1 - math.exp(math.log(0.5) / halflife)
        com = (span - 1) / 2 if span is not None else (1 - alpha) / alpha if alpha is not None else com
        if com < 0:
            raise ValueError("the weights of ewm() do not decay")
        return Exponential(self, 1 / (1 + com), min_periods, adjust, ignore_na)


class _Places:
    """``iloc``."""

    def __init__(self, owner):
        self._owner = owner

    def __getitem__(self, key):
        owner = self._owner
        if isinstance(owner, DataFrame):
            columns = {name: values[key] for name, values in owner._columns.items()}
            return Row(columns) if primitives.is_number(key) else DataFrame(columns, _part_of(owner._labels))
        return owner.values[key] if primitives.is_number(key) else Series(owner.values[key], _part_of(owner._labels))

    def __setitem__(self, key, value):
        self._owner.values[key] = value


class _Rows:
    """A frame's ``loc``, for a mask and a column."""

    def __init__(self, frame):
        self._frame = frame

    def __getitem__(self, key):
        primitives.require(isinstance(key, tuple) and isinstance(key[0], Series), _BY_PLACE)
        return self._frame[key[1]][key[0]]

    def __setitem__(self, key, value):
        primitives.require(isinstance(key, tuple) and isinstance(key[0], Series), _BY_PLACE)
        frame, (mask, name) = self._frame, key
        old = frame[name].values if name in frame else np.nan
        frame[name] = np.where(_values_beside(frame, mask), _values_beside(frame, value), old)


@stands_for("pandas.Rolling")
class Rolling:
    def __init__(self, series, window, min_periods, center):
        primitives.require(min_periods is None or not center, "A centred window cannot have min_periods.")
        self._series, self._window, self._least, self._center = series, window, min_periods, center

    def _of(self, whole, partial):
        """``whole`` gives NaN for a window that holds one, and ``partial`` leaves it out."""

        def if_enough(window):
            return np.where(np.sum(~np.isnan(window)) >= self._least, partial(window), np.nan)

        function = whole if self._least is None else if_enough
        values = self._series.values.astype(float)
        line = self._series._like(
            primitives.call("array.over_windows", values, self._window, function, self._least is not None)
        )
        return line.shift(-((self._window - 1) // 2)) if self._center else line

    max = lambda self: self._of(np.max, np.nanmax)
    min = lambda self: self._of(np.min, np.nanmin)
    sum = lambda self: self._of(np.sum, np.nansum)
    mean = lambda self: self._of(np.mean, np.nanmean)
    median = lambda self: self._of(np.median, np.nanmedian)
    var = lambda self, ddof=1: self._of(lambda x: np.var(x, ddof=ddof), lambda x: np.nanvar(x, ddof=ddof))
    std = lambda self, ddof=1: np.sqrt(self.var(ddof))
    quantile = lambda self, q: self._of(lambda x: np.quantile(x, q), lambda x: np.quantile(_known(x), q))

    def apply(self, func, raw=False):
        def of(window):
            return np.where(np.any(np.isnan(window)), np.nan, func(window if raw else Series(window, _Labels(False))))

        primitives.require(self._least is None, "apply() is translated only without min_periods.")
        return self._of(of, None)


@stands_for("pandas.Expanding")
class Expanding:
    def __init__(self, series, min_periods):
        self._series, self._known, self._least = series, ~np.isnan(series.values), min_periods

    def _of(self, running, filler):
        values = running(np.where(self._known, self._series.values, filler))
        return self._series._like(np.where(np.cumsum(self._known) >= max(self._least, 1), values, np.nan))

    max = lambda self: self._of(np.maximum.accumulate, -np.inf)
    min = lambda self: self._of(np.minimum.accumulate, np.inf)
    sum = lambda self: self._of(np.cumsum, 0.0)
    mean = lambda self: self.sum() / np.cumsum(self._known)


@stands_for("pandas.ExponentialMovingWindow")
class Exponential:
    def __init__(self, series, alpha, min_periods, adjust, ignore_na):
        self._series, self._settings = series, (alpha, max(min_periods, 1), adjust, ignore_na)

    def mean(self):
        values, (alpha, least, adjust, skips_gaps) = self._series.values.astype(float), self._settings
        line, level, past, seen, fresh = np.zeros(len(values)), np.float64(np.nan), 1.0, 0, 1.0 if adjust else alpha
        for place in range(len(values)):
            value = values[place]
            if seen and not (skips_gaps and np.isnan(value)):
                past *= 1 - alpha  # the weight of all that came before
            if not np.isnan(value):
                if seen:
                    level = level if level == value else (past * level + fresh * value) / (past + fresh)
                    past = past + fresh if adjust else 1.0
                level, seen = level if seen else value, seen + 1
            line[place] = level if seen >= least else np.nan
        return self._series._like(line)


@stands_for("pandas.Row")
class Row:
    def __init__(self, cells):
        self._cells = cells

    __getitem__ = lambda self, name: self._cells[name]
    _named = lambda self, name: self._cells.get(name)
    get = lambda self, name, default=None: self._cells.get(name, default)


@stands_for("pandas.DataFrame")
class DataFrame:
    def __init__(self, data=None, index=None, columns=None):
        primitives.require(index is None or isinstance(index, _Labels), "This index of a frame is not translated.")
        self._columns, self._labels = {}, index
        if isinstance(data, dict):
            for name, values in data.items():
                if isinstance(values, Series) and not self._columns:
                    self._labels = values._labels
                self[name] = values
        elif data is not None:
            self._columns = {name: data[:, place] for place, name in enumerate(columns or range(data.shape[1]))}

    iloc = property(lambda self: _Places(self))
    loc = property(lambda self: _Rows(self))
    index = property(lambda self: self._labels)
    columns = property(lambda self: list(self._columns))
    empty = property(lambda self: len(self) == 0)

    __len__ = lambda self: len(list(self._columns.values())[0]) if self._columns else 0  # noqa: RUF015
    __contains__ = lambda self, name: name in self._columns
    _named = lambda self, name: self[name] if name in self._columns else None
    copy = lambda self: DataFrame({name: values.copy() for name, values in self._columns.items()}, self._labels)
    tail = lambda self, n=5: self.iloc[-n:]
    max = lambda self, axis: self._across(np.fmax, axis)
    min = lambda self, axis: self._across(np.fmin, axis)

    def __getitem__(self, key):
        if isinstance(key, str):
            return Series(self._columns[key], self._labels)
        if isinstance(key, list):
            return DataFrame({name: self._columns[name] for name in key}, self._labels)
        return self.iloc[_values_beside(self, key)]

    def __setitem__(self, name, values):
        is_number = primitives.is_number(values)
        self._columns[name] = np.full(len(self), values) if is_number else np.array(_values_beside(self, values))

    def _across(self, join, axis):
        primitives.require(axis == 1, "A frame is reduced only along axis 1.")
        joined, *others = self._columns.values()
        for values in others:
            joined = join(joined, values)
        return Series(joined, self._labels)


@stands_for("pandas.concat")
def concat(objs, axis=0):
    primitives.require(axis == 1, "pd.concat() is translated only along axis 1.")
    return DataFrame(dict(enumerate(objs)))


@stands_for("jesse.utils.numpy_candles_to_dataframe")
def candles_as_frame(
    candles, name_date="date", name_open="open", name_high="high", name_low="low", name_close="close",
    name_volume="volume",
):  # fmt: skip
    names = name_open, name_close, name_high, name_low, name_volume
    return DataFrame({name: candles[:, place] for place, name in enumerate(names, 1)}, _Labels(True))


@stands_for("pandas.isna", "pandas.isnull")
def isna(obj):
    return True if obj is None else math.isnan(obj) if primitives.is_number(obj) else np.isnan(obj)


@stands_for("pandas.notna", "pandas.notnull")
def notna(obj):
    return not isna(obj) if primitives.is_number(obj) else ~isna(obj)
