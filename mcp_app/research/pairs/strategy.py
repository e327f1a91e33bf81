"""Save a pair's two strategies, and say how to run them."""

from dataclasses import fields

from fastcore.candles import CandleView, normalise_symbol, resolve_exchange, symbol_key
from fastcore.errors import CodedError, InvalidInput
from jesse_bridge.execution.symbols import jesse_symbols
from jesse_bridge.strategies import StrategyFiles
from jesse_bridge.writers.pairs_source import PairSettings, write_pair_sources
from mcp_app.research.pairs.models import Leg, Legs, PairStrategyResult, RoutesConfig, StrategyArguments


def create(args: StrategyArguments, view: CandleView, files: StrategyFiles) -> PairStrategyResult:
    if symbol_key(args.symbol1) == symbol_key(args.symbol2):
        raise InvalidInput(f"symbol1 and symbol2 are both {args.symbol1}. Give two different symbols.")
    warnings: list[str] = []
    (exchange, first), (other, second) = (_market(view, args, name, warnings) for name in (args.symbol1, args.symbol2))
    if exchange != other and not warnings:
        raise InvalidInput(f"{first} is cached on {exchange} and {second} on {other}. Import both on one market.")
    if len({legal.rpartition("-")[2] for legal in jesse_symbols([first, second]).values()}) > 1:
        raise InvalidInput(f"Jesse trades one quote currency at a time, and {first} and {second} differ. Pick others.")
    settings = PairSettings(**{field.name: getattr(args, field.name) for field in fields(PairSettings)})
    sources = write_pair_sources(args.strategy_name, exchange, (first, second), settings)

    strategies = {name: files.from_code(code, name) for name, code in sources.items()}
    for name in strategies:  # both or neither
        files.check_writable(name, args.overwrite)
    for name, strategy in strategies.items():
        files.write(name, strategy, args.overwrite)
    leader, follower = (Leg(name=name, code=code, path=str(files.path(name))) for name, code in sources.items())
    routes = [
        {"strategy": name, "exchange": exchange, "symbol": symbol, "timeframe": args.timeframe}
        for name, symbol in zip(sources, (first, second), strict=True)
    ]
    return PairStrategyResult(
        strategies=Legs(leader=leader, follower=follower),
        routes_config=RoutesConfig(routes=routes, data_routes=[]),
        instructions=(
            "Pass routes_config to backtest, or its routes to optimize, walk_forward or either Monte Carlo, "
            "on dates that did not choose the pair, with exchange_type futures. No trade opens until "
            f"{args.lookback_period} bars have passed, warm_up_candles included. The leader declares the "
            "hyperparameters for both legs; in Jesse's own app, list its route first. Both legs shrink alike if "
            "risk_per_trade needs more margin than there is. The stop is checked when a bar closes, so a loss can "
            "exceed it. Jesse's metrics count each leg as a trade, and verdicts count both as one. `net` charges "
            "slippage and stored funding, but nothing for borrowing."
        ),
        warnings=warnings,
    )


def _market(view: CandleView, args: StrategyArguments, symbol: str, warnings: list[str]) -> tuple[str, str]:
    """Return the cache's spelling of the exchange and symbol. The strategies can be written before any import."""
    try:
        series = view.find(args.exchange, symbol, "futures", args.timeframe)
    except CodedError as error:
        if error.code != "candles_missing":
            raise
        warnings.append(error.message)
        return resolve_exchange(args.exchange), normalise_symbol(symbol)
    return series.exchange, series.symbol
