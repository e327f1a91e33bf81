"""Asks Jesse's own indicators what a strategy would be told at each bar.

Most answer for all bars in one ``sequential=True`` call. That series is used only where it agrees with the indicator
on sampled windows. Otherwise the indicator is called once for each bar.
"""

import contextlib
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import jesse.helpers
import jesse.indicators
import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Floats, Ints
from fastcore.market import CLOSE

_SAMPLES = 24  # bars spread over the range; half as many again come from each kind of awkward bar
_AGREEMENT = 1e-11  # of a value's size, a hundredth of what unsampled bars are promised
_TIE = 1e-9
_TOO_FEW_BARS = (ArithmeticError, LookupError, TypeError, ValueError)
# Jesse's Rust aborts the process when one of these is given exactly so many bars.
_FATAL_LENGTH = {"cg": lambda period: period + 1, "edcf": lambda period: 2 * period}
_REVISED = ("minmax",)  # later bars change its series at so few places that samples could miss them


def run(payload: dict[str, Any], arrays: dict[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Answer each call with a row for each output, or with a failure under the same number."""
    failures, columns = {}, {}
    for number, request in enumerate(payload["calls"]):
        call = _Call(request, arrays, payload["min_bars"])
        with np.errstate(all="ignore"):
            columns[str(number)] = call.columns()
        if failure := call.failure():
            failures[str(number)] = failure
    return {"failures": failures}, columns


class _Call:
    def __init__(self, request: dict[str, Any], arrays: dict[str, Floats], min_bars: int) -> None:
        self._request, self._arrays, self._min_bars = request, arrays, min_bars
        self._indicator = getattr(jesse.indicators, request["name"])
        self._closed = np.concatenate((arrays["closed"], np.zeros((1, 6))))  # a last forming bar may have no twin
        self._candles = self._closed.copy()
        self._last_error: Exception | None = None
        # The window is all that indicators ask of the config, and looking it up takes as long as many of them do.
        jesse.helpers.get_config = lambda *_: request["window"]

    def columns(self) -> Floats:
        if "index" in self._arrays:
            return self._ask(self._forming_histories())
        count = len(self._arrays["closed"])
        values = self._checked_series(count)
        return self._at(np.arange(count)) if values is None else values

    def failure(self) -> dict[str, str] | None:
        name, error = self._request["name"], self._last_error
        if not np.array_equal(self._candles, self._closed, equal_nan=True):
            message = f"Jesse's {name} overwrites the strategy's candles. Leave out source_type."
            return {"code": "not_compilable", "message": message}
        if error:
            return {"code": "strategy_error", "message": f"Jesse's {name} fails: {type(error).__name__}: {error}"}
        return None

    def _at(self, bars: Ints) -> Floats:
        return self._ask(self._candles[:stop] for stop in np.maximum(bars + 1 - self._request["drop"], 0).tolist())

    def _forming_histories(self) -> Iterable[Floats]:
        for position, newest in zip(self._arrays["index"].astype(int).tolist(), self._arrays["newest"], strict=True):
            self._candles[position] = newest
            yield self._candles[: max(position + 1 - self._request["drop"], 0)]
            if self._candles[position].tobytes() == newest.tobytes():  # an overwritten row stays, to be noticed
                self._candles[position] = self._closed[position]

    def _ask(self, histories: Iterable[Floats]) -> Floats:
        """Call the indicator on each history. Errors are usual while there are few bars, and count only at the last."""
        indicator, min_bars = self._indicator, self._min_bars
        arguments, outputs, back, last = (self._request[key] for key in ("arguments", "outputs", "back", "last"))
        sequential, blank = arguments.get("sequential"), [np.nan] * len(outputs)
        fatal = _FATAL_LENGTH[name](arguments["period"]) if (name := self._request["name"]) in _FATAL_LENGTH else None
        answers, error = [], None
        for candles in histories:
            values = blank
            if min_bars <= len(candles) != fatal:
                try:
                    values = _fields(indicator(candles[-last:] if last else candles, **arguments), outputs)
                    if sequential:
                        values = [series[-1 - back] for series in values]
                    error = None
                except _TOO_FEW_BARS as raised:
                    values, error = blank, raised
            answers.append(values)
        self._last_error = error
        return np.array(answers, dtype=np.float64).reshape(-1, len(outputs)).T.copy()  # None becomes NaN

    def _checked_series(self, count: int) -> Floats | None:
        """Return the columns from one sequential call, or None if that would differ from asking at each bar."""
        request, arguments = self._request, self._request["arguments"]
        if "sequential" not in arguments or request["name"] in _REVISED:
            return None
        window = 0 if arguments["sequential"] else request["window"]
        window = min(window or request["last"], request["last"] or window)
        lag = request["back"] + request["drop"]
        # Indicators treat a history that is shorter than their periods in ways of their own, so those bars are asked.
        head = lag + max(window or 2 * sum(abs(value) for value in arguments.values() if type(value) is int), _SAMPLES)
        if count < head + 4 * _SAMPLES or (values := self._series(count, lag)) is None:
            return None
        if window:
            values[np.isnan(values[:, : window + lag]).all(axis=1)] = np.nan  # these need more bars than a window has
        closes = np.roll(self._closed[:count, CLOSE], lag)
        size = np.abs(values) + np.array([[np.median(np.abs(row[np.isfinite(row)]))] for row in values])
        flat, ties = closes == np.roll(closes, 1), _ties(values, closes, size)
        odd = (np.isfinite(values) != np.isfinite(values[:, -1:])).any(axis=0)
        awkward = [_spread(np.flatnonzero(kind[head:]) + head, _SAMPLES // 2) for kind in (flat, ties.any(axis=0), odd)]
        bars = np.unique(np.concatenate((_spread(np.arange(head, count), _SAMPLES), *awkward)))
        asked, guessed = self._at(bars), values[:, bars]
        same = (asked == guessed) | (np.isnan(asked) & np.isnan(guessed))
        if self._last_error or not (same | (np.abs(asked - guessed) <= _AGREEMENT * size[:, bars])).all():
            return None
        # Where an output agrees but for rounding, the bars at which rounding could decide a comparison are asked too.
        doubtful = np.zeros(count, dtype=bool) if same.all() else ties[~same.all(axis=1)].any(axis=0) | flat | odd
        doubtful[:head] = doubtful[-1] = True
        values[:, doubtful] = self._at(np.flatnonzero(doubtful))
        return values

    def _series(self, count: int, lag: int) -> Floats | None:
        outputs, arguments = self._request["outputs"], self._request["arguments"] | {"sequential": True}
        values = np.full((len(outputs), count), np.nan)
        with contextlib.suppress(*_TOO_FEW_BARS):
            answer = self._indicator(self._candles[: count - lag], **arguments)
            for row, series in zip(values, _fields(answer, outputs), strict=True):
                row[count - len(series) :] = np.asarray(series, dtype=np.float64)
            return values
        return None


def _fields(answer: Any, outputs: list[str]) -> Any:
    if len(outputs) > 1:
        return attrgetter(*outputs)(answer)
    return (answer if outputs[0] == "value" else getattr(answer, outputs[0]),)


def _spread(bars: Ints, most: int) -> Ints:
    """The first, the last and evenly spaced others."""
    return bars[np.linspace(0, len(bars) - 1, min(most, len(bars))).astype(int)]


def _ties(values: Floats, closes: Floats, size: Floats) -> NDArray[np.bool_]:
    """Mark values that all but equal a whole number, a neighbouring bar's value, the close or another output."""
    rivals = [np.round(values), np.roll(values, 1, axis=1), np.roll(values, -1, axis=1), closes]
    rivals += [np.roll(values, shift, axis=0) for shift in range(1, len(values))]
    return np.logical_or.reduce([np.abs(values - rival) <= _TIE * size for rival in rivals])
