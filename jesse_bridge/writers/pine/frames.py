"""The few series operations that indicators are built from, on the chart's bars and on a forming higher bar.

Jesse shows a strategy the higher bar that is still forming. ``request.security`` cannot, without looking ahead. So only
closed bars are requested, and the last step is taken from the chart's own bars.
"""

from dataclasses import dataclass

from jesse_bridge.writers.pine.sheet import Sheet, grouped

_BLENDS = {"hl2": "({2} + {3}) / 2", "hlc3": "({2} + {3} + {1}) / 3", "ohlc4": "({0} + {2} + {3} + {1}) / 4"}
_FIELDS = ("open", "close", "high", "low", "volume", "time")


class NotFormable(Exception):
    """The value cannot be worked out from closed bars and one forming bar."""


@dataclass(frozen=True)
class Series:
    closed: str  # on whichever bars the expression is evaluated
    now: str  # with the forming bar as the newest

    @staticmethod
    def of(template: str, *parts: "Series") -> "Series":
        return Series(
            template.format(*(grouped(part.closed) for part in parts)),
            template.format(*(grouped(part.now) for part in parts)),
        )


def _plain(text: str) -> Series:
    return Series(text, text)


def requested(
    sheet: Sheet, timeframe: str, text: str, back: str = "1", kind: str = "float", ticker: str = "syminfo.tickerid"
) -> str:
    """The value on a higher bar that has closed. The offset is what makes ``lookahead_on`` safe."""
    series = sheet.keep(text, "own", kind)
    call = f"request.security({ticker}, {timeframe}, {series}[{back}], lookahead = barmerge.lookahead_on)"
    return sheet.keep(call, "higher", kind)


class Frame:
    """``timeframe`` is the Pine text of a higher timeframe, or None for the chart's."""

    def __init__(self, sheet: Sheet, timeframe: str | None = None) -> None:
        self.sheet = sheet
        self.timeframe = timeframe

    def source(self, name: str) -> Series:
        if not self.timeframe:
            return _plain(name)
        forming = self.sheet.keep_tuple(f"formingBar({self.timeframe})", (f"forming_{field}" for field in _FIELDS))
        return Series(name, _BLENDS[name].format(*forming) if name in _BLENDS else forming[_FIELDS.index(name)])

    def given(self, text: str) -> Series:
        """Pine code that only works on closed bars."""
        if self.timeframe:
            raise NotFormable
        return _plain(text)

    def keep(self, series: Series, hint: str) -> Series:
        return Series(self.sheet.keep(series.closed, hint), self.sheet.keep(series.now, hint))

    def _step(self, hint: str, closed: str, earlier: str, formula: str, series: Series) -> Series:
        """``formula`` joins ``earlier``, as it stood on the last closed bar, to the forming value of ``series``."""
        if not self.timeframe:
            return self.keep(_plain(closed), hint)
        now = formula.format(earlier=requested(self.sheet, self.timeframe, earlier), newest=grouped(series.now))
        return self.keep(Series(closed, now), hint)

    def past(self, series: Series, bars: str) -> Series:
        name = self.sheet.keep(series.closed, "source")
        closed = f"{name}[{bars}]"
        return Series(closed, requested(self.sheet, self.timeframe, name, bars) if self.timeframe else closed)

    def total(self, series: Series, length: str) -> Series:
        x = self.sheet.keep(series.closed, "source")
        closed = f"math.sum({x}, {length})"
        return self._step("sum", closed, f"{closed} - {x}[{length} - 1]", "{earlier} + {newest}", series)

    def sma(self, series: Series, length: str) -> Series:
        if self.timeframe:
            return Series.of(f"{{}} / {length}", self.total(series, length))
        return self.keep(_plain(f"ta.sma({series.closed}, {length})"), "sma")

    def wma(self, series: Series, length: str) -> Series:
        weights = f"({length} * ({length} + 1) / 2.0)"
        closed = f"ta.wma({series.closed}, {length})"
        earlier = f"{closed} - math.sum({series.closed}, {length}) / {weights}"
        return self._step("wma", closed, earlier, f"{{earlier}} + {{newest}} * {length} / {weights}", series)

    def stdev(self, series: Series, length: str) -> Series:
        if self.timeframe:
            mean, square = self.sma(series, length), self.sma(Series.of("{0} * {0}", series), length)
            return Series.of("math.sqrt(math.max({0} - {1} * {1}, 0))", square, mean)
        return self.keep(_plain(f"ta.stdev({series.closed}, {length})"), "stdev")

    def highest(self, series: Series, length: str) -> Series:
        return self._extreme("highest", "math.max", series, length)

    def lowest(self, series: Series, length: str) -> Series:
        return self._extreme("lowest", "math.min", series, length)

    def _extreme(self, function: str, pick: str, series: Series, length: str) -> Series:
        closed, earlier = (f"ta.{function}({series.closed}, {bars})" for bars in (length, f"math.max({length} - 1, 1)"))
        return self._step(
            function, closed, earlier, f"{length} > 1 ? {pick}({{earlier}}, {{newest}}) : {{newest}}", series
        )

    def smooth(self, function: str, series: Series, length: str, seed: str | None = None, age: str = "") -> Series:
        """``ta.ema`` or ``ta.rma``, started afresh from ``seed`` so many bars ago, as Jesse's window starts it."""
        alpha = f"2.0 / ({length} + 1)" if function == "ema" else f"1.0 / {length}"
        closed = earlier = f"ta.{function}({series.closed}, {length})"
        if seed:
            closed, earlier = (f"restarted({closed}, {seed}, {alpha}, {bars})" for bars in (age, f"{age} - 1"))
        return self._step(function, closed, earlier, f"{{earlier}} + {alpha} * ({{newest}} - {{earlier}})", series)
