"""The run around a strategy: its routes, its exchange and the candles of its markets."""

from typing import Any

from fastcore.times import TIMEFRAMES
from fastcore.tree import ANCHOR, ANCHOR_TIMEFRAMES, Local, Property
from jesse_bridge.execution.symbols import jesse_symbols
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.layout import CROSSES
from jesse_bridge.translate.abstract.scalars import NONE, const
from jesse_bridge.translate.abstract.values import Chart, Handle, Opaque, Scalar, Table, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import sequences, timeseries
from jesse_bridge.translate.library.table import translates
from jesse_bridge.translate.lower.trace import Trace

# These stand in where the run is not known. A program in which one is left needs a translation for its own run.
_ANY_SYMBOL, _ANY_EXCHANGE = (scalars.running(Local(name), scalars.TEXT) for name in ("symbol", "exchange"))
UNKNOWN = frozenset({_ANY_SYMBOL.expr, _ANY_EXCHANGE.expr})
_ANY_TIMEFRAME = scalars.running(Property("timeframe"), scalars.TEXT, TIMEFRAMES)
_ROUTE_FIELDS = ("exchange", "symbol", "timeframe", "strategy")
MEMBERS = ("routes", "data_routes", "all_positions", "current_route_index", "base_asset", "quote_asset")


def _legal_symbols(trace: Trace) -> dict[str, str]:
    """The names under which Jesse knows the run's symbols."""
    if not trace.loaded.symbols:
        trace.loaded.symbols.update(jesse_symbols([name for name, _ in trace.routing.markets if name]))
    return trace.loaded.symbols


def symbol(trace: Trace, route: int) -> Scalar:
    name = trace.routing.routes[route].symbol
    return const(_legal_symbols(trace)[name]) if name else _ANY_SYMBOL


def exchange(trace: Trace) -> Scalar:
    return const(trace.routing.exchange) if trace.routing.exchange else _ANY_EXCHANGE


def timeframe(trace: Trace, route: int) -> Scalar:
    name = trace.routing.routes[route].timeframe
    return const(name) if name else _ANY_TIMEFRAME


def chart(trace: Trace, route: int) -> Chart:
    """A route's own bars, as the route whose hook is running sees them."""
    theirs = trace.routing.routes[route]
    return _chart(trace, theirs.symbol, theirs.timeframe)


def _chart(trace: Trace, symbol: str | None, timeframe: str | None) -> Chart:
    own = trace.routing.routes[trace.route]
    return Chart(None if timeframe == own.timeframe else timeframe, None if symbol == own.symbol else symbol)


def _unknown(trace: Trace, what: str) -> Opaque:
    return Opaque(f"{what} is known only in a run.", "Make that choice a hyperparameter.", trace.line, is_live=True)


def placing(trace: Trace, route: int) -> dict[str, Value]:
    """Where a strategy trades, as far as that is known before the first bar."""
    known = {"symbol": symbol(trace, route), "exchange": exchange(trace), "timeframe": timeframe(trace, route)}
    return {name: one if one.is_const else _unknown(trace, f"self.{name}") for name, one in known.items()}


def member(trace: Trace, route: int, name: str) -> Value:
    """One of ``MEMBERS``, of a route's strategy."""
    if not trace.routing.exchange:
        return _unknown(trace, f"self.{name}")
    trace.layout.mark(CROSSES)
    places = range(len(trace.routing.routes))
    if name.endswith("_asset"):
        return const(symbol(trace, route).const.split("-")[name == "quote_asset"])
    if name == "current_route_index":
        return const(route)
    if name == "all_positions":
        return Table({symbol(trace, place).const: Handle("self.position", place) for place in places})
    rows: list[tuple[Value, Value, Value]]
    if name == "routes":
        built = [trace.layout.strategy(place) if trace.hook or place < trace.route else NONE for place in places]
        rows = [(symbol(trace, place), timeframe(trace, place), built[place]) for place in places]
    else:
        legal = _legal_symbols(trace)
        rows = [(const(legal[market]), const(bars), NONE) for market, bars in trace.routing.data_routes or ()]
    return sequences.sequence(
        "list", (sequences.sequence("tuple", (exchange(trace), *row), _ROUTE_FIELDS) for row in rows)
    )


def of_library(trace: Trace, name: str) -> Value | None:
    """What Jesse's global objects hold of the run, by its dotted name."""
    if name in ("jesse.routes.router.routes", "jesse.routes.router.data_routes"):
        return member(trace, trace.route, name.rpartition(".")[2])
    return None


def note_crossing(trace: Trace, route: int) -> None:
    if route != trace.route:
        trace.layout.mark(CROSSES)


@translates("jesse.helpers.get_config")
def _config(trace: Trace, keys: Value, default: Value = NONE) -> Value:
    if not (keys.is_const and keys.const == "env.data.warmup_candles_num"):
        return trace.opaque("A decision depends on Jesse's configuration.", "Use a constant.")
    account = trace.routing.account
    return const(account.warm_up_candles) if account else _unknown(trace, "The length of the warm-up")


@translates("jesse.utils.anchor_timeframe")
def _anchor_timeframe(trace: Trace, timeframe: Value) -> Value:
    def of(name: Any) -> Value:
        if name not in ANCHOR_TIMEFRAMES:
            trace.throw(KeyError, f"{name} has no anchor")
        return const(ANCHOR_TIMEFRAMES[name])

    scalar = trace.scalar(timeframe)
    return _ANY_ANCHOR if scalar.expr is _ANY_TIMEFRAME.expr else trace.cases(scalar, of, "A timeframe")


def _any_anchor() -> Scalar:
    anchor = const("1D")
    for name, larger in ANCHOR_TIMEFRAMES.items():
        anchor = scalars.choose(scalars.equal(_ANY_TIMEFRAME, const(name)), const(larger), anchor)
    return Scalar(anchor.expr, scalars.TEXT, anchor.stage, anchor.options)  # so small that it is never put in a local


_ANY_ANCHOR = _any_anchor()


def get_candles(trace: Trace, exchange: Value, symbol: Value, timeframe: Value) -> Value:
    users = {legal: name for name, legal in _legal_symbols(trace).items()}

    def missing(what: str) -> Value:
        trace.throw(Exception, f"the strategy reads candles of {what}, which the run lacks. Add a data route for them")

    def on_exchange(name: Any) -> Value:
        if trace.routing.data_routes is None:
            trace.layout.exchanges.add(name)
        return NONE if name == trace.routing.exchange or trace.routing.data_routes is None else missing(name)

    def of(market: Any, bars: Any) -> Value:
        market = users.get(market, market)
        if bars not in (*TIMEFRAMES, None, ANCHOR):
            raise Blocked(f"{bars!r} is not one of Jesse's timeframes.", f"Use {', '.join(TIMEFRAMES)}.")
        if not isinstance(market, str | None) or not trace.routing.offers(market, bars):
            missing(f"{market} at {bars}")
        return timeseries.candles(_chart(trace, market, bars))

    def of_symbol(market: Any) -> Value:
        if bars.expr in (_ANY_TIMEFRAME.expr, _ANY_ANCHOR.expr):
            return of(market, ANCHOR if bars.expr is _ANY_ANCHOR.expr else None)
        return trace.cases(bars, lambda name: of(market, name), "A timeframe")

    venue, market, bars = (trace.scalar(one, "An argument of get_candles()") for one in (exchange, symbol, timeframe))
    if venue.expr is not _ANY_EXCHANGE.expr:
        trace.cases(venue, on_exchange, "An exchange")
    return of_symbol(None) if market.expr is _ANY_SYMBOL.expr else trace.cases(market, of_symbol, "A symbol")
