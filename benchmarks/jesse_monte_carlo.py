"""Jesse's own Monte Carlo, timed. The functions run where it is safe to import Jesse."""

import importlib
import os
import socket
import time

import numpy as np

from tests.support.direct_jesse import research_arguments

SYMBOL = "BTC-USD"
INPUTS = "JESSE_MCP_TEST_RAY_INPUTS"


def _arguments(source, warmup, candles, leverage=1):
    config = {"futures_leverage": leverage}
    return research_arguments([(source, SYMBOL, "1h")], {SYMBOL: candles.copy()}, {SYMBOL: warmup}, config=config)


def _pipeline(name):
    from jesse import candle_pipelines

    if name == "gaussian_noise":  # Jesse's sigmas are prices, and add up over a batch
        sigmas = {"close_sigma": 0.2, "high_sigma": 0.2, "low_sigma": 0.2}
        return candle_pipelines.GaussianNoiseCandlesPipeline, {"batch_size": 1440, **sigmas}
    # Jesse resamples absolute changes, and with some seeds the price falls to zero and the backtest aborts.
    return candle_pipelines.MovingBlockBootstrapCandlesPipeline, {"batch_size": 1440, "seed": 1}


def shuffle_seconds(trades, equity_curve, count):
    """Return the seconds that one shuffle takes inside Jesse's Ray task, without Ray, and one's total return."""
    task = importlib.import_module("jesse.research.monte_carlo.monte_carlo_trades")._ray_run_scenario_monte_carlo
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        answers = [task._function(trades, equity_curve, 10_000, 365, index, 42) for index in range(count)]
        seconds.append((time.perf_counter() - start) / count)
    return min(seconds), answers[0]["result"]["total_return"]


def scenario_seconds(source, warmup, candles, pipeline, leverage=1):
    """Return the seconds of one backtest through one of Jesse's candle pipelines."""
    from jesse import research

    kind, options = _pipeline(pipeline)
    arguments = _arguments(source, warmup, candles, leverage)
    start = time.perf_counter()
    answer = research.backtest(
        *arguments,
        fast_mode=True,
        generate_equity_curve=True,
        candles_pipeline_class=kind,
        candles_pipeline_kwargs=options,
    )
    assert answer["metrics"]["total"] > 0
    return time.perf_counter() - start


def generation_seconds(candles):
    """Return the seconds that Jesse's bootstrap pipeline takes to make these minutes, a batch at a time."""
    kind, options = _pipeline("moving_block_bootstrap")
    pipeline, batch = kind(**options), options["batch_size"]
    start = time.perf_counter()
    for first in range(0, len(candles), batch):
        pipeline.get_candles(candles[first : first + batch], first, batch)
    return time.perf_counter() - start


def whole_call():
    """Time ``jesse.research.monte_carlo_trades`` on the inputs in the file that INPUTS names. This starts Ray."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray looks up outside addresses: use loopback only"
    from jesse import research

    arrays = np.load(os.environ[INPUTS])
    arguments = _arguments(str(arrays["source"]), arrays["warmup"], arrays["candles"])
    arrivals = []
    start = time.perf_counter()
    answer = research.monte_carlo_trades(
        *arguments,
        num_scenarios=int(arrays["scenarios"]),
        cpu_cores=int(arrays["cores"]),
        result_callback=lambda _: arrivals.append(time.perf_counter()),
    )
    return {
        "seconds": time.perf_counter() - start,
        "per_scenario": (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1),
        "scenarios": answer["num_scenarios"],
        "trades": answer["original"]["metrics"]["total"],
    }
