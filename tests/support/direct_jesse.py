"""Plain Jesse in a process of its own, sharing no code with the product: the tests' oracle and the benchmarks' peer."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock


class DirectJesse:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        context = multiprocessing.get_context("spawn")
        self._process = ProcessPoolExecutor(1, context, initializer=_enter, initargs=(self._folder.name,))

    def call(self, function, *args, **keywords):
        """Run a module-level function where it is safe to import Jesse."""
        # Jesse takes several routes in the order of a set, so its answer depends on the seed of string hashes.
        with mock.patch.dict(os.environ, PYTHONHASHSEED="0"):
            answer = self._process.submit(function, *args, **keywords)
        return answer.result()

    def backtest(self, routes, candles, warmup=None, *, data_routes=(), hyperparameters=None, **config):
        """Return ``jesse.research.backtest``'s answer, plus ``seconds``.

        Routes are (source, symbol, timeframe) and data routes (symbol, timeframe); candles are rows by symbol.
        ``config`` overrides Jesse's config keys, such as ``fee`` or ``type``.
        """
        return self.call(bare_backtest, routes, candles, warmup, data_routes, hyperparameters, config)

    def close(self):
        self._process.shutdown(cancel_futures=True)
        self._folder.cleanup()


def _enter(folder):
    os.environ.pop("PYTEST_CURRENT_TEST", None)
    os.chdir(folder)


def strategy_class(source):
    from jesse.strategies import Strategy

    names = {"__name__": "strategy"}
    exec(source, names)
    return [value for value in names.values() if isinstance(value, type) and issubclass(value, Strategy)][-1]


def research_arguments(routes, candles, warmup=None, data_routes=(), config=None):
    """The first five arguments of Jesse's research functions."""
    exchange = "Test Exchange"
    defaults = {"starting_balance": 10_000, "fee": 0.001, "type": "futures", "warm_up_candles": 240}
    defaults |= {"futures_leverage": 1, "futures_leverage_mode": "cross", "exchange": exchange}

    def keyed(rows_by_symbol):
        return {
            f"{exchange}-{symbol}": {"exchange": exchange, "symbol": symbol, "candles": rows}
            for symbol, rows in rows_by_symbol.items()
        }

    return (
        defaults | (config or {}),
        [
            {"exchange": exchange, "strategy": strategy_class(source), "symbol": symbol, "timeframe": timeframe}
            for source, symbol, timeframe in routes
        ],
        [{"exchange": exchange, "symbol": symbol, "timeframe": timeframe} for symbol, timeframe in data_routes],
        keyed(candles),
        keyed(warmup) if warmup else None,
    )


def bare_backtest(routes, candles, warmup, data_routes, hyperparameters, config):
    from jesse import research

    arguments = research_arguments(routes, candles, warmup, data_routes, config)
    started = time.perf_counter()
    answer = research.backtest(*arguments, hyperparameters=hyperparameters, fast_mode=True, generate_equity_curve=True)
    return {**answer, "seconds": time.perf_counter() - started}
