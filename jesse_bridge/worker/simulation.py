"""One ``jesse.research.backtest``, from a task to its reply."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jesse import research

from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import TIME
from fastcore.times import MINUTE_MS
from jesse_bridge.execution.symbols import jesse_exchange, jesse_symbols
from jesse_bridge.worker.failures import explain
from jesse_bridge.worker.fills import FillLog
from jesse_bridge.worker.internals import Listener, allow_short_histories
from jesse_bridge.worker.loading import load_strategies
from jesse_bridge.worker.observer import Run, observed
from jesse_bridge.worker.transcript import TRANSCRIPT

# The source of a portfolio keeps these counts.
_ENTRY_COUNTS = {"entries_scaled": "wallet_scaled_entries", "entries_skipped": "wallet_skipped_entries"}
_RANDOM_IDS = ("id", "trade_id", "session_id", "exchange_id")

allow_short_histories()


def simulate(
    payload: Mapping[str, Any],
    arrays: Mapping[str, Floats],
    extend: Callable[[Any], Any] | None = None,
    listeners: Sequence[Listener] = (),
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Run what ``backtests.backtest_task`` sent, and answer what ``backtests.read_outcome`` reads.

    ``extend`` returns the class to run in place of a strategy's own.
    """
    exchange, account, routes = jesse_exchange(payload["exchange"]), payload["account"], payload["routes"]
    legal = jesse_symbols([*(route["symbol"] for route in routes), *payload["symbols"]])
    log = FillLog([legal[each["symbol"]] for each in routes])
    run = Run(legal, payload["hyperparameters"], len(routes), account["warm_up_candles"], log)
    for symbol in payload["symbols"]:
        run.funding[symbol] = run.funding[legal[symbol]] = arrays.get(f"funding:{symbol}", np.empty((0, 2)))

    def route(symbol: str, timeframe: str) -> dict[str, Any]:
        return {"exchange": exchange, "symbol": legal[symbol], "timeframe": timeframe}

    def keyed(rows: Mapping[str, Floats]) -> dict[str, Any]:
        return {
            f"{exchange}-{legal[symbol]}": {"exchange": exchange, "symbol": legal[symbol], "candles": own}
            for symbol, own in rows.items()
            if len(own)
        }

    candles, warmup = ({one: arrays[f"{kind}:{one}"] for one in payload["symbols"]} for kind in ("candles", "warmup"))
    is_dense = _is_dense(list(candles.values()))
    if not is_dense:
        _hand_over_warm_up_once(candles, warmup)

    TRANSCRIPT.clear()
    # Results are cached and compared, so a strategy that draws random numbers must draw the same ones each time.
    random.seed(payload.get("seed", 0))
    np.random.seed(payload.get("seed", 0))
    try:
        classes = load_strategies(each["source"] for each in routes)
        if extend:
            classes = {source: extend(own) for source, own in classes.items()}
        started = time.perf_counter()
        result = research.backtest(
            _config(exchange, account),
            [
                route(each["symbol"], each["timeframe"])
                | {"strategy": observed(classes[each["source"]], run, *listeners)}
                for each in routes
            ],
            [route(symbol, timeframe) for symbol, timeframe in payload["data_routes"]],
            keyed(candles),
            keyed(warmup) or None,
            fast_mode=is_dense,
        )
        seconds = time.perf_counter() - started
    except CodedError:
        raise
    except BaseException as error:
        raise explain(error, run.active) from None
    app = run.strategies[0]._sightings.app
    fills = log.table(result["trades"], [arrays[f"candles:{each['symbol']}"] for each in routes])
    answer = {
        "metrics": result["metrics"],
        **_trade_rows(result["trades"], payload["exchange"], run.user_symbols),
        "hyperparameters": _values_used(run),
        "logs": TRANSCRIPT.lines(),
        "hints": run.hints,
        "seconds": seconds,
        **{name: sum(getattr(one, kept, 0) for one in run.strategies) for name, kept in _ENTRY_COUNTS.items()},
    }
    equity = np.array([app.daily_balance, app.daily_balance_timestamps], dtype=np.float64)
    return answer, {"equity": equity, "fills": fills}


def _is_dense(markets: list[Floats]) -> bool:
    """Whether all hold the same unbroken minutes. If not, fast mode would only lose days of equity."""
    spans = {(rows[0, TIME], rows[-1, TIME], len(rows)) for rows in markets if len(rows)}
    return len(spans) == 1 and all(last - first == (count - 1) * MINUTE_MS for first, last, count in spans)


def _hand_over_warm_up_once(candles: dict[str, Floats], warmup: dict[str, Floats]) -> None:
    """With gaps, Jesse stores a warm-up twice, the second time in a number of steps that is the square of its bars.

    It also takes for warm-up whatever comes before the latest symbol's first candle, and stores that once. So all
    other symbols get theirs in that way, which leaves Jesse with the same bars.
    """
    latest = max(candles, key=lambda symbol: candles[symbol][:1, TIME].sum())
    for symbol in candles.keys() - {latest}:
        candles[symbol], warmup[symbol] = np.concatenate([warmup[symbol][1:], candles[symbol]]), warmup[symbol][:1]


def _config(exchange: str, account: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "exchange": exchange,
        "type": account["exchange_type"],
        "futures_leverage": account["leverage"],
        "futures_leverage_mode": account["leverage_mode"],
        "warm_up_candles": 0,  # the planner has seen to the warm-up, and the observer sets the indicators' window
        **{key: account[key] for key in ("starting_balance", "fee", "annualization")},
    }


def _trade_rows(trades: list[dict[str, Any]], exchange: str, user_symbols: Mapping[str, str]) -> dict[str, Any]:
    """Trades and their orders as rows, with the keys sent once: a third of the size."""
    orders = [order for trade in trades for order in trade["orders"]]
    trade_keys, order_keys = ([key for key in (kind or [{}])[0] if key not in _RANDOM_IDS] for kind in (trades, orders))
    for record in (*trades, *orders):
        record["symbol"], record["exchange"] = user_symbols[record["symbol"]], exchange
    for trade in trades:
        trade["orders"] = [[order[key] for key in order_keys] for order in trade["orders"]]
    rows = [[trade[key] for key in trade_keys] for trade in trades]
    return {"trade_keys": trade_keys, "order_keys": order_keys, "trades": rows}


def _values_used(run: Run) -> dict[str, Any]:
    """Every route's values. A name on which routes differ is left out, so that replaying these is exact."""
    sets = [strategy._sightings.hyperparameters for strategy in run.strategies]
    merged = {name: value for values in sets for name, value in values.items()}
    return {name: value for name, value in merged.items() if all(each.get(name, value) == value for each in sets)}
