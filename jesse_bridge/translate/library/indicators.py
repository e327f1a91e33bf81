"""Calls of ``jesse.indicators`` and of TA-Lib."""

from collections.abc import Callable
from dataclasses import replace

from fastcore.errors import CodedError
from fastcore.indicators import SIGNATURES, bind_arguments, counts_bars, signature_of
from fastcore.tree import Candle, Choose, Expr, Indicator, map_children, stage, walk
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import FALSE, NAN, NONE, ZERO, const
from jesse_bridge.translate.abstract.values import CONSTANT, Indexed, Items, Kept, Opaque, Scalar, Series, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, ends, forms, numeric, operators, sequences, timeseries
from jesse_bridge.translate.lower.trace import Trace

# Facts of the installed Jesse, which tests check.
REVISED = frozenset({"dx", "er", "mab", "minmax", "rma", "smma", "squeeze_momentum"})  # later bars change their past
OUTPUT_KINDS: dict[tuple[str, int | None], frozenset[type]] = {  # where a single value is not NumPy's float
    **dict.fromkeys((("ichimoku_cloud", None), ("srsi", None), ("hull_suit", None)), scalars.FLOAT),
    **{("ttm_trend", None): scalars.NP_BOOL, ("ttm_squeeze", None): scalars.BOOL},
    **{("wt", place): scalars.NP_BOOL for place in range(2, 6)},
    **{("support_resistance_with_breaks", place): scalars.BOOL for place in range(2, 6)},
    ("squeeze_momentum", 0): scalars.INT,
    ("squeeze_momentum", 2): scalars.INT,
    ("waddah_attar_explosion", 2): scalars.INT,
}
# These take a one-dimensional array as they would the close, over all of its length.
TAKE_A_SERIES = frozenset({
    "alma", "bollinger_bands", "bollinger_bands_width", "cwma", "dema", "edcf", "ema", "epma", "fwma", "gauss",
    "high_pass", "high_pass_2_pole", "hma", "hwma", "jma", "jsa", "kama", "linearreg", "linearreg_angle",
    "linearreg_intercept", "linearreg_slope", "ma", "maaq", "macd", "mama", "mcginley_dynamic", "mean_ad", "median_ad",
    "mwdx", "nma", "pma", "pwma", "reflex", "rma", "roc", "rsi", "sinwma", "sma", "smma", "sqwma", "srsi", "srwma",
    "stddev", "supersmoother", "supersmoother_3_pole", "swma", "t3", "tema", "trendflex", "trima", "vidya", "vlma",
    "vpwma", "wilders", "wma", "zlema",
})  # fmt: skip
_SMOOTHED, _VOLUME_WEIGHTED = 23, 24  # the matypes of smma and vwma


def call(trace: Trace, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if name in SIGNATURES and SIGNATURES[name].series > 1:
        raise Blocked(f"ta.{name}() reads a second market.", "Use one market. A strategy that reads two runs on Jesse.")
    keywords = dict(keywords)
    data, rest = (positional[0], positional[1:]) if positional else (keywords.pop("candles", NONE), [])
    sequential = keywords.pop("sequential", None)
    if name in SIGNATURES and len(rest) == len(SIGNATURES[name].parameters) + 1:
        *rest, sequential = rest
    try:
        arguments = bind_arguments(name, rest, keywords)
    except CodedError as error:
        raise Blocked(error.message, "Call get_indicators for the names and their parameters.") from None
    if sequential and SIGNATURES[name].sequential is None:
        trace.throw(TypeError, f"ta.{name}() takes no 'sequential'")
    content = trace.content(data)
    if isinstance(content, Series):
        content = _in_step(trace, content)
    if sequential and sequential.equals(True) and _is_gone_through(trace, name, content):
        if isinstance(content, Series) and content.is_candles:
            content = trace.call(
                "jesse.helpers.get_candle_source", content, arguments.get("source_type", const("close"))
            )
        return trace.call(f"loops.{name}", content, sequential=sequential, **arguments)
    if _is_computed(content) and f"loops.{name}" in trace.prelude:
        if containers.row_of(trace, content):  # candles of the strategy's own making
            seen = trace.call("jesse.helpers.slice_candles", content, sequential or FALSE)
            content = trace.call("jesse.helpers.get_candle_source", seen, arguments.get("source_type", const("close")))
        return trace.call(f"loops.{name}", content, sequential=sequential or FALSE, **arguments)
    series = _input(trace, name, content)
    given = [sequential or const(bool(SIGNATURES[name].sequential)), *arguments.values()]

    def of(constants: list[Scalar]) -> Value:
        bound = {key: _positive(trace, name, key, one) for key, one in zip(arguments, constants[1:], strict=True)}
        _refuse_overwriting(trace, name, bound, series)
        return trace.branch(
            scalars.truth(constants[0]),
            *(lambda whole=whole: _outputs(trace, name, bound, series, whole) for whole in (True, False)),
        )

    return _each_constant(trace, [trace.scalar(one, f"An argument of ta.{name}()") for one in given], of)


def call_ta_lib(trace: Trace, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    """Its inputs are columns of the candles, or one series in place of the prices."""
    try:
        arguments = bind_arguments(name, positional, keywords)
    except CodedError as error:
        trace.throw(TypeError, error.message)
    keys = [key for key, default in signature_of(name).parameters.items() if isinstance(default, str)]
    inputs = [trace.content(arguments.pop(key, NONE)) for key in keys]
    for one in inputs:
        if isinstance(one, Opaque):
            raise one.refusal()
        if not timeseries.is_array(one) or not containers.element_kinds(trace, one) <= scalars.NP_FLOAT:
            raise Blocked(f"{name}() takes only arrays of floats.", "Pass np.array(values, dtype=float).")
    first = inputs[0]
    if f"loops.{name}" in trace.prelude and (
        not (isinstance(first, Series) and first.rolling) or _is_gone_through(trace, name, first)
    ):
        is_price = (
            isinstance(first, Series) and first.rolling and isinstance(trace.scalar(first.element(ZERO)).expr, Candle)
        )
        start = ZERO if is_price else trace.call("loops.talib.start", first)
        if "timeperiod" in arguments:  # TA-Lib drops a fraction, as of period / 2
            arguments["timeperiod"] = trace.call("builtins.int", arguments["timeperiod"])
        return trace.call(f"loops.{name}", first, start, **arguments)
    series, columns = _ta_lib_input(trace, name, inputs)

    def of(constants: list[Scalar]) -> Value:
        bound = {key: _positive(trace, name, key, one) for key, one in zip(arguments, constants, strict=True)}
        return _outputs(trace, name, dict(zip(keys, map(const, columns), strict=True)) | bound, series, True)

    return _each_constant(trace, [trace.scalar(one, f"An argument of {name}()") for one in arguments.values()], of)


def _ta_lib_input(trace: Trace, name: str, inputs: list[Value]) -> tuple[Series, list[str]]:
    """The candles or the one series that the inputs come from, and the column that stands for each."""
    rewrite = "Pass columns of the same candles, or one series that has a value for each bar."
    refusal = Blocked(f"{name}() is not translated for these arrays.", rewrite)
    lines = [one for one in inputs if isinstance(one, Series) and one.rolling]
    shapes = {(one.chart, one.back.expr, one.dropped.expr, one.limit and one.limit.expr) for one in lines}
    if len(lines) < len(inputs) or len(shapes) > 1:
        raise refusal
    series, chart = lines[0], lines[0].chart
    fields = {timeseries.price(chart, field).expr: field for field in timeseries.FIELDS[1:]}
    newest = [trace.scalar(one.element(ZERO)).expr for one in lines]
    starts_late = series.dropped.expr is not series.back.expr
    if starts_late and series.limit:
        timeseries.full_length(trace, series)
    elif starts_late:  # TA-Lib skips leading NaN, though it counts them in the places that it answers
        if len(lines) > 1 or name.endswith("INDEX") or series.dropped.stage > CONSTANT:
            raise refusal
        has_begun = scalars.compare("gt", timeseries.bar_count(chart), total(series.dropped, minus=series.back))
        shown = scalars.typed(scalars.choose(has_begun, trace.scalar(series.element(ZERO)), NAN), scalars.NP_FLOAT)
        return replace(series, element=lambda back: timeseries.lagged(shown, back, chart)), ["close"]
    if all(one in fields for one in newest):
        return replace(series, is_candles=True), [fields[one] for one in newest]
    prices = {expr: one for expr, one in zip(newest, lines, strict=True) if fields.get(expr) != "volume"}
    if len(prices) > 1:
        raise refusal
    return next(iter(prices.values())), ["close" if one in prices else "volume" for one in newest]


def _is_gone_through(trace: Trace, name: str, data: Value) -> bool:
    """Say whether so much of this indicator of a slice is read that a loop beats a column for each element."""
    return isinstance(data, Series) and bool(data.limit) and (timeseries.GONE_THROUGH, name) in trace.layout.marks


def _in_step(trace: Trace, series: Series) -> Series:
    """Values from two symbols make a rolling series, provided that their bars pair off."""
    if not (series.form and (base := forms.plain(series.form))):
        return series
    tests = timeseries.rolling(
        series.form.in_step, series.chart, limit=series.limit and total(series.limit, series.back)
    )
    trace.assume(operators.truth(trace, trace.call("numpy.all", tests)), "the bars of these symbols to pair off")
    return replace(timeseries.rolling(base, series.chart, series.dropped, series.limit), back=series.back)


def _is_computed(data: Value) -> bool:
    """Say whether these are values that only the run knows, so that no column can hold their indicator."""
    if isinstance(data, Series):
        return not data.rolling or (
            data.limit is None and data.dropped.expr is not data.back.expr and not data.is_candles
        )
    return isinstance(data, Items | Indexed)


def _input(trace: Trace, name: str, data: Value) -> Series:
    if isinstance(data, Opaque):
        raise data.refusal()
    if isinstance(data, Kept) and data.kind == "array":
        raise ends.refusal(trace, data)
    if not (isinstance(data, Series) and data.rolling and not data.is_list):
        rewrite = "Pass self.candles, a slice or a column of them, or a sequential=True indicator of the whole candles."
        raise Blocked(f"ta.{name}() is given values that are not a series over the bars.", rewrite)
    if not data.is_candles and name not in TAKE_A_SERIES:
        raise Blocked(
            f"ta.{name}() needs whole candles, and is given one series.", "Pass self.candles or a slice of it."
        )
    if data.dropped.expr is not data.back.expr:
        if data.limit is None:
            raise Blocked(f"ta.{name}() is given a series without its first bars.", sequences.RECENT)
        timeseries.full_length(trace, data)
    return data


def _each_constant(trace: Trace, values: list[Scalar], use: Callable[[list[Scalar]], Value]) -> Value:
    """A column is worked out once for each set of arguments, so those chosen during the run are taken in turn."""
    values = [sequences.steady(trace, value) for value in values]
    place = next((place for place, value in enumerate(values) if value.stage > CONSTANT), None)
    if place is None:
        return use(values)
    value = values[place]

    def with_value(one: Scalar) -> Value:
        return _each_constant(trace, [*values[:place], one, *values[place + 1 :]], use)

    if value.options:
        return trace.each(value, value.options, with_value)
    choice = next(
        (node for node in walk(value.expr) if isinstance(node, Choose) and stage(node.test) != "constant"), None
    )
    if choice is None or value.size > 200:
        rewrite = "Use constants or hyperparameters, or choose between a few with if, as in 10 if calm else 20."
        raise Blocked("An indicator's argument changes from bar to bar.", rewrite)

    def taking(arm: Expr) -> Value:
        def swapped(node: Expr) -> Expr:
            return arm if node is choice else map_children(node, swapped)

        return with_value(scalars.rebuilt(swapped(value.expr), value.kinds))

    return trace.branch(
        scalars.rebuilt(choice.test, scalars.BOOL), lambda: taking(choice.then), lambda: taking(choice.otherwise)
    )


def _positive(trace: Trace, name: str, key: str, value: Scalar) -> Scalar:
    """A column is worked out even for a trial that never reads it, as when a period of 0 switches a filter off."""
    default, least = signature_of(name).parameters[key], 1 + (key in signature_of(name).at_least_two)
    if (
        value.is_const
        or not (counts_bars(name, key) and default > 0 and value.kinds <= scalars.NUMBERS)
        or trace.bounds(value)[0] >= least
    ):
        return value
    is_positive = scalars.compare("ge", value, const(least))
    trace.assume(is_positive, f"the {key} of {name}() to be at least {least}")
    return scalars.choose(is_positive, value, const(default))


def _refuse_overwriting(trace: Trace, name: str, arguments: dict[str, Scalar], series: Series) -> None:
    source = arguments.get("source_type")
    if source is None or not series.is_candles:
        return
    kinds = [scalars.same(value, const(_VOLUME_WEIGHTED)) for key, value in arguments.items() if "matype" in key]
    overwrites = scalars.every(
        scalars.some(const(name == "vwma"), *kinds), scalars.negate(scalars.equal(source, const("close")))
    )
    if overwrites.equals(True):
        raise Blocked(
            "With a source other than the close, Jesse's vwma overwrites the candles.", "Leave out source_type."
        )
    trace.assume(
        scalars.negate(overwrites), "vwma to use the close: with another source, Jesse's overwrites the candles"
    )


def _outputs(trace: Trace, name: str, arguments: dict[str, Scalar], series: Series, sequential: bool) -> Value:
    signature = signature_of(name)
    by_keyword = tuple((key, arguments[key].expr) for key in signature.parameters if key in arguments)
    source = None if series.is_candles else trace.scalar(series.element(ZERO))
    smoothed = any(
        "matype" in key and trace.bounds(one)[0] <= _SMOOTHED <= trace.bounds(one)[1] for key, one in arguments.items()
    )
    causal = series.limit is None and name not in REVISED and not smoothed
    if source:
        by_keyword = tuple(pair for pair in by_keyword if pair[0] != "source_type")

    def output(place: int) -> Value:
        field = signature.outputs[place]
        if field in signature.text_outputs:
            return trace.opaque(f"The text in ta.{name}().{field} is not translated.", "Compare its numeric outputs.")
        kinds = OUTPUT_KINDS.get((name, None)) or OUTPUT_KINDS.get((name, place), scalars.NP_FLOAT)
        kinds = scalars.NP_INT if field in signature.whole_outputs else kinds

        def value(back: Scalar, kinds: frozenset[type]) -> Scalar:
            parts = (field if len(signature.outputs) > 1 else None, series.chart.timeframe, back.expr, sequential)
            of, last = (part.expr if part else None for part in (source, series.limit))
            node = Indicator(name, by_keyword, *parts, of, last)
            return scalars.market(series.chart.showing(node), kinds, source or ZERO)

        if not sequential:
            if series.limit is None and series.back.stage == CONSTANT:
                return value(series.back, kinds)
            return timeseries.lagged(value(ZERO, kinds), series.back, series.chart)
        kinds = numeric.numpy_kinds(kinds)
        if causal:
            return Series(lambda back: value(back, kinds), series.chart, series.back, series.dropped)

        def element(back: Scalar) -> Value:
            return timeseries.lagged(value(total(back), kinds), series.back, series.chart)

        return Series(element, series.chart, ZERO, series.dropped, series.limit, rolling=False, by_constants=True)

    if len(signature.outputs) == 1:
        return output(0)
    return sequences.sequence("tuple", map(output, range(len(signature.outputs))), signature.outputs)
