"""Jesse's indicators in Pine. Each form returns its outputs in Jesse's order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jesse_bridge.writers.pine.frames import Frame, Series
from jesse_bridge.writers.pine.sheet import no_pine_form

_of = Series.of
_NEGLIGIBLE = 1e-6  # the weight of a window's seed below which Pine's own indicator is used unchanged
_SESSION_MINUTES = {"M": 1, "H": 60, "4H": 240, "12H": 720, "D": 1440, "W": 10_080, "MN": 43_200}


@dataclass
class Call:
    """One call of an indicator, with its arguments ready as Pine text."""

    name: str
    frame: Frame
    window: str | None  # how many bars Jesse passes, or None for all
    smallest_window: int
    length: Callable[[str], str]
    number: Callable[[str], str]
    fixed: Callable[[str], Any]  # the value of an argument that chooses a method
    largest: Callable[[str], float]  # the most that the inputs can make an argument
    given_source: Series | None = None
    remembers: bool = field(default=False, init=False)  # its value depends on where the history starts

    @property
    def source(self) -> Series:
        return self.given_source or self.frame.source(self.fixed("source_type"))

    def bar(self, *names: str) -> list[Series]:
        return [self.frame.source(name) for name in names]

    def seed_matters(self, key: str, weight: int = 1) -> bool:
        period = max(self.largest(key), 1)
        kept = 1 - weight / (period + weight - 1)
        return bool(self.window) and kept ** max(self.smallest_window - period, 0) > _NEGLIGIBLE

    def ema(self, key: str = "period", function: str = "ema") -> Series:
        self.remembers |= not self.window
        seed = self.source.closed if self.seed_matters(key, 2 if function == "ema" else 1) else None
        return self.frame.smooth(function, self.source, self.length(key), seed, f"{self.window} - 1")

    def wilder(self, series: Series, skipped: int) -> Series:
        """Seeded with a mean that starts ``skipped`` bars into the window."""
        self.remembers |= not self.window
        length, series = self.length("period"), self.frame.keep(series, "move")
        seed = f"ta.sma({series.closed}, {length})" if self.seed_matters("period") else None
        return self.frame.smooth("rma", series, length, seed, f"{self.window} - {length}" + " - 1" * skipped)

    def is_plain(self) -> bool:
        self.remembers |= not self.window
        return not (self.frame.timeframe or self.seed_matters("period"))

    def builtin(self, text: str, remembers: bool = False) -> Series:
        self.remembers |= remembers
        return self.frame.keep(self.frame.given(text), self.name)


def _cascade(c: Call, depth: int) -> list[Series]:
    c.remembers = True
    averages = [c.source]
    for _ in range(depth):
        averages.append(c.frame.smooth("ema", averages[-1], c.length("period")))
    return averages[1:]


def _hma(c: Call) -> Series:
    length = c.length("period")
    raw = _of("2 * {} - {}", c.frame.wma(c.source, f"int({length} / 2)"), c.frame.wma(c.source, length))
    return c.frame.wma(c.frame.keep(raw, "hull"), f"int(math.sqrt({length}))")


def _kama(c: Call) -> Series:
    speeds = f"{c.number('fast_length')}, {c.number('slow_length')}" if c.name == "kama" else "2, 30"
    return c.builtin(f"kama({c.source.closed}, {c.length('period')}, {speeds})", remembers=True)


def _vwma(c: Call) -> Series:
    volume, length = c.frame.source("volume"), c.length("period")
    return _of("{} / {}", c.frame.total(_of("{} * {}", c.source, volume), length), c.frame.total(volume, length))


def _zlema(c: Call) -> Series:
    c.remembers, length = True, c.length("period")
    return c.frame.smooth(
        "ema", _of("2 * {} - {}", c.source, c.frame.past(c.source, f"int(({length} - 1) / 2)")), length
    )


def _smma(c: Call) -> Series:
    c.remembers = True
    return c.frame.smooth("rma", c.source, c.length("length" if c.name == "rma" else "period"))


def _ma(c: Call) -> Series:
    names = {
        0: "sma",
        1: "ema",
        2: "wma",
        3: "dema",
        4: "tema",
        6: "kama",
        10: "hma",
        12: "wilders",
        23: "smma",
        24: "vwma",
    }
    if (matype := c.fixed("matype")) not in names:
        raise no_pine_form(f"{c.name} with matype={matype!r}", f"Use one of {', '.join(map(str, names))}.")
    return c.frame.keep(_ONE_OUTPUT[names[matype]](c), "middle")


def _true_range(c: Call) -> Series:
    high, low, close = c.bar("high", "low", "close")
    if not c.frame.timeframe:
        return c.frame.given("ta.tr(true)")
    return _of("math.max({0}, {2}) - math.min({1}, {2})", high, low, c.frame.past(close, "1"))


def _atr(c: Call) -> Series:
    return c.builtin(f"ta.atr({c.length('period')})") if c.is_plain() else c.wilder(_true_range(c), 0)


def _rsi(c: Call) -> Series:
    if c.is_plain():
        return c.builtin(f"ta.rsi({c.source.closed}, {c.length('period')})")
    change = _of("{} - {}", c.source, c.frame.past(c.source, "1"))
    gain, loss = (c.wilder(_of(f"math.max({sign}{{}}, 0)", change), 1) for sign in ("", "-"))
    return _of("{1} == 0 ? 100 : 100 - 100 / (1 + {0} / {1})", gain, loss)


def _macd(c: Call) -> list[Series]:
    line = c.frame.keep(_of("{} - {}", c.ema("fast_period"), c.ema("slow_period")), "macd")
    c.remembers |= c.seed_matters("slow_period", 2) or c.seed_matters("signal_period", 2)
    signal = c.frame.smooth("ema", line, c.length("signal_period"))
    return [line, signal, _of("{} - {}", line, signal)]


def _deviation(c: Call) -> Series:
    if c.fixed("devtype") != 0:
        raise no_pine_form(f"{c.name} with a devtype", "Use the standard deviation, devtype=0.")
    return c.frame.stdev(c.source, c.length("period"))


def _bands(middle: Series, width: Series, above: str, below: str) -> list[Series]:
    return [_of(f"{{}} + {above} * {{}}", middle, width), middle, _of(f"{{}} - {below} * {{}}", middle, width)]


def _donchian(c: Call, key: str = "period") -> list[Series]:
    high, low = c.bar("high", "low")
    highest, lowest = c.frame.highest(high, c.length(key)), c.frame.lowest(low, c.length(key))
    return [highest, _of("({} + {}) / 2", highest, lowest), lowest]


def _ichimoku(c: Call) -> list[Series]:
    conversion, base, lagging = (_donchian(c, f"{line}_line_period")[1] for line in ("conversion", "base", "lagging"))
    shift = f"{c.length('displacement')} - 1"
    return [conversion, base, c.frame.past(_of("({} + {}) / 2", conversion, base), shift), c.frame.past(lagging, shift)]


def _in_range(c: Call, key: str, formula: str) -> Series:
    highest, _, lowest = _donchian(c, key)
    return c.frame.keep(_of(formula, c.frame.source("close"), highest, lowest), "place")


def _stoch(c: Call) -> list[Series]:
    k = c.frame.sma(_in_range(c, "fastk_period", "100 * ({0} - {2}) / ({1} - {2})"), c.length("slowk_period"))
    return [k, c.frame.sma(k, c.length("slowd_period"))]


def _stochf(c: Call) -> list[Series]:
    k = _in_range(c, "fastk_period", "{1} == {2} ? 50 : 100 * ({0} - {2}) / ({1} - {2})")
    return [k, c.frame.sma(k, c.length("fastd_period"))]


def _srsi(c: Call) -> list[Series]:
    strength, length = c.frame.keep(_rsi(c), "rsi"), c.length("period_stoch")
    c.remembers |= c.seed_matters("period")
    extremes = c.frame.highest(strength, length), c.frame.lowest(strength, length)
    k = c.frame.sma(_of("100 * ({0} - {2}) / ({1} - {2})", strength, *extremes), c.length("k"))
    return [k, c.frame.sma(k, c.length("d"))]


def _flows(c: Call, price: Series, amount: Series) -> list[Series]:
    """Totals of ``amount`` over the bars on which the price rose, and on which it fell."""
    moves = (_of(f"{{}} {sign} {{}} ? {{}} : 0", price, c.frame.past(price, "1"), amount) for sign in "><")
    return [c.frame.total(move, c.length("period")) for move in moves]


def _mfi(c: Call) -> Series:
    typical, volume = c.bar("hlc3", "volume")
    return _of("{1} == 0 ? 100 : 100 - 100 / (1 + {0} / {1})", *_flows(c, typical, _of("{} * {}", typical, volume)))


def _cmo(c: Call) -> Series:
    up, down = _flows(c, c.source, _of("math.abs({} - {})", c.source, c.frame.past(c.source, "1")))
    return _of("{0} + {1} == 0 ? 0 : 100 * ({0} - {1}) / ({0} + {1})", up, down)


def _directional(c: Call) -> list[Series]:
    c.remembers, length = True, c.length("period")
    high, low = c.bar("high", "low")
    rise = c.frame.keep(_of("{} - {}", high, c.frame.past(high, "1")), "rise")
    fall = c.frame.keep(_of("{1} - {0}", low, c.frame.past(low, "1")), "fall")
    span = c.frame.smooth("rma", _true_range(c), length)
    moves = (_of("{0} > {1} and {0} > 0 ? {0} : 0", *pair) for pair in ((rise, fall), (fall, rise)))
    return [c.frame.keep(_of("100 * {} / {}", c.frame.smooth("rma", move, length), span), "di") for move in moves]


def _adx(c: Call) -> Series:
    spread = _of("{0} + {1} == 0 ? 0 : 100 * math.abs({0} - {1}) / ({0} + {1})", *_directional(c))
    return c.frame.smooth("rma", c.frame.keep(spread, "dx"), c.length("period"))


def _supertrend(c: Call) -> list[Series]:
    c.remembers, factor, length = True, c.number("factor"), c.length("period")
    if not c.frame.timeframe:
        names = c.frame.sheet.keep_tuple(f"ta.supertrend({factor}, {length})", ("supertrend", "direction"))
        return [c.frame.given(names[0]), c.frame.given(f"{names[1]} == {names[1]}[1] ? 0 : 1")]
    # The forming bar needs both bands of the last closed one, and Pine's own function gives only one.
    middle, close = c.bar("hl2", "close")
    reach = c.frame.keep(_of(f"{factor} * {{}}", c.frame.smooth("rma", _true_range(c), length)), "reach")
    names = c.frame.sheet.keep_tuple(f"supertrendBands({reach.closed})", ("upper", "lower", "falling"))
    last_upper, last_lower, was_falling = (c.frame.past(Series(name, name), "1") for name in names)
    parts = c.frame.past(close, "1"), middle, reach
    upper = c.frame.keep(_of("{1} <= {0} ? math.min({2} + {3}, {0}) : {2} + {3}", last_upper, *parts), "upper")
    lower = c.frame.keep(_of("{1} >= {0} ? math.max({2} - {3}, {0}) : {2} - {3}", last_lower, *parts), "lower")
    falling = c.frame.keep(
        _of("({0} > 0 ? {1} <= {2} : {1} < {3}) ? 1 : 0", was_falling, close, upper, lower), "falling"
    )
    return [_of("{} > 0 ? {} : {}", falling, upper, lower), _of("{} == {} ? 0 : 1", falling, was_falling)]


def _places(c: Call, length: str) -> list[Series]:
    return [c.builtin(f"placeOfHighest({series}, {length})") for series in ("-low", "high")]


def _obv(c: Call) -> Series:
    signed = "math.sign(close - close[1]) * volume"
    if not c.window:
        return c.builtin(f"ta.cum(nz({signed}, volume))", remembers=True)
    return c.builtin(f"volume[{c.window} - 1] + math.sum({signed}, {c.window} - 1)")


def _vwap(c: Call) -> Series:
    minutes = _SESSION_MINUTES.get(str(c.fixed("anchor")).upper(), 1440)
    if c.window:
        c.frame.sheet.note(f"vwap covers its whole session; Jesse's covers at most the last {c.window} bars of it.")
    return c.builtin(f"sessionAverage({c.source.closed}, {minutes * 60_000})")


def _change(formula: str) -> Callable[[Call], Series]:
    return lambda c: _of(formula, c.source, c.frame.past(c.source, c.length("period")))


_ONE_OUTPUT: dict[str, Callable[[Call], Series]] = {
    "sma": lambda c: c.frame.sma(c.source, c.length("period")),
    "ema": lambda c: c.ema(),
    "wilders": lambda c: c.ema(function="rma"),
    "smma": _smma,
    "rma": _smma,
    "wma": lambda c: c.frame.wma(c.source, c.length("period")),
    "dema": lambda c: _of("2 * {} - {}", *_cascade(c, 2)),
    "tema": lambda c: _of("3 * {} - 3 * {} + {}", *_cascade(c, 3)),
    "zlema": _zlema,
    "hma": _hma,
    "kama": _kama,
    "vwma": _vwma,
    "ma": _ma,
    "linearreg": lambda c: c.builtin(f"ta.linreg({c.source.closed}, {c.length('period')}, 0)"),
    "trange": _true_range,
    "atr": _atr,
    "natr": lambda c: _of("100 * {} / {}", _atr(c), c.frame.source("close")),
    "stddev": lambda c: _of(f"{c.number('nbdev')} * {{}}", c.frame.stdev(c.source, c.length("period"))),
    "var": lambda c: _of(f"{c.number('nbdev')} * {{0}} * {{0}}", c.frame.stdev(c.source, c.length("period"))),
    "zscore": lambda c: _of(f"({{}} - {{}}) / ({c.number('nbdev')} * {{}})", c.source, _ma(c), _deviation(c)),
    "bollinger_bands_width": lambda c: _of(
        f"2 * {c.number('mult')} * {{}} / {{}}", c.frame.stdev(c.source, c.length("period")), _ONE_OUTPUT["sma"](c)
    ),
    "rsi": _rsi,
    "cmo": _cmo,
    "mfi": _mfi,
    "mom": _change("{} - {}"),
    "roc": _change("100 * ({} / {} - 1)"),
    "rocp": _change("{} / {} - 1"),
    "rocr": _change("{} / {}"),
    "willr": lambda c: _in_range(c, "period", "{1} == {2} ? 0 : -100 * ({1} - {0}) / ({1} - {2})"),
    "cci": lambda c: c.builtin(f"ta.cci(hlc3, {c.length('period')})"),
    "adx": _adx,
    "aroonosc": lambda c: _of(f"100 * ({{1}} - {{0}}) / {c.length('period')}", *_places(c, c.length("period"))),
    "sar": lambda c: c.builtin(f"parabolicStop({c.number('acceleration')}, {c.number('maximum')})", remembers=True),
    "obv": _obv,
    "vwap": _vwap,
    "midprice": lambda c: _donchian(c)[1],
    "medprice": lambda c: c.frame.source("hl2"),
    "typprice": lambda c: c.frame.source("hlc3"),
    "avgprice": lambda c: c.frame.source("ohlc4"),
}
_SEVERAL_OUTPUTS: dict[str, Callable[[Call], list[Series]]] = {
    "macd": _macd,
    "bollinger_bands": lambda c: _bands(_ma(c), _deviation(c), c.number("devup"), c.number("devdn")),
    "keltner": lambda c: _bands(_ma(c), _atr(c), c.number("multiplier"), c.number("multiplier")),
    "donchian": _donchian,
    "ichimoku_cloud": _ichimoku,
    "stoch": _stoch,
    "stochf": _stochf,
    "srsi": _srsi,
    "di": _directional,
    "supertrend": _supertrend,
    "aroon": lambda c: [
        _of(f"100 * {{}} / {c.length('period')}", place) for place in _places(c, f"{c.length('period')} + 1")
    ],
}
PINE_INDICATORS = frozenset({*_ONE_OUTPUT, *_SEVERAL_OUTPUTS})


def outputs_of(call: Call) -> list[Series]:
    if call.name not in PINE_INDICATORS:
        raise no_pine_form(f"The indicator {call.name}", f"These have one: {', '.join(sorted(PINE_INDICATORS))}.")
    if call.name in _ONE_OUTPUT:
        return [_ONE_OUTPUT[call.name](call)]
    return _SEVERAL_OUTPUTS[call.name](call)
