"""A candle Monte Carlo's pipeline: scenario ``index`` as rows for Jesse, or prepared for the compiled engine."""

import threading
from typing import Any, Protocol

import numpy as np

from fastcore.candles import aggregate
from fastcore.engine import PreparedMarket
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, Market
from fastcore.montecarlo import Resampler, add_noise
from fastcore.times import timeframe_minutes
from jesse_bridge.execution.jobs import BacktestJob
from mcp_app.research.montecarlo.models import CandleArguments

_FEWEST_BARS = 24
# Of a stored candle's typical move. Noise on the scale of a whole bar would widen every bar's range, and so its ATR.
_NOISE_SHARE = 0.25
_WICK_SHARE = 0.1  # of the close's noise


class Paths(Protocol):
    config: dict[str, Any]  # with the defaults filled in
    warnings: list[str]
    caveat: str

    def markets(self, index: int) -> tuple[Market, ...]: ...

    def prepared(self, original: PreparedMarket, index: int) -> PreparedMarket:
        """The same path as ``markets``, for a run with one market. It is valid until this thread asks for another."""


def paths_of(job: BacktestJob, args: CandleArguments) -> Paths:
    given = args.pipeline_config.model_dump(exclude_none=True) if args.pipeline_config else {}
    bootstrap = args.pipeline == "moving_block_bootstrap"
    if unused := [name for name in given if (name == "block_size") != bootstrap]:
        other = "gaussian_noise" if bootstrap else "moving_block_bootstrap"
        raise InvalidInput(f"{args.pipeline} does not use {unused[0]}. Leave it out, or use pipeline='{other}'.")
    bar_minutes = min(timeframe_minutes(route.timeframe) for route in job.routes)
    if bootstrap:
        return _Bootstrap(job.markets, bar_minutes, args.seed, args.batch_size, given.get("block_size"))
    return _Noise(job.markets, bar_minutes, args.seed, given)


class _Bootstrap:
    def __init__(self, markets: tuple[Market, ...], bar_minutes: int, seed: int, batch: int, block: int | None) -> None:
        self._resampler, self._seed = Resampler(markets, bar_minutes), seed
        usual, bars = max(_FEWEST_BARS, batch // 10 // bar_minutes), self._resampler.bars
        self._block = block or min(usual, bars // 2)
        self._resampler.bootstrap(self._block, seed, 0)  # refuses a block that is too long before any work is done
        self.config = {"block_size": self._block}
        self.caveat = f"Blocks keep patterns shorter than {self._block} bars and break longer ones, real or not."
        self.warnings = []
        if bars < 10 * self._block:
            self.warnings.append(
                f"The period has only {bars} bars, in blocks of {self._block}, so paths differ little."
            )
        if len(markets) > 1:
            self.warnings.append(
                "Symbols share their blocks, which keeps their correlation. A spread between them reverts only inside "
                "a block, so give a pairs strategy a block_size of several half-lives."
            )

    def markets(self, index: int) -> tuple[Market, ...]:
        return tuple(path.build() for path in self._resampler.bootstrap(self._block, self._seed, index))

    def prepared(self, original: PreparedMarket, index: int) -> PreparedMarket:
        (path,) = self._resampler.bootstrap(self._block, self._seed, index)
        if self._resampler.by_bars:
            return original.resampled(path.source, path.scale)
        return original.with_market(path.build())


class _Noise:
    caveat = "Noise reverts by itself, which flatters limit orders and strategies that fade moves."

    def __init__(self, markets: tuple[Market, ...], bar_minutes: int, seed: int, given: dict[str, float]) -> None:
        self._markets, self._seed, self._spare = markets, seed, threading.local()
        move = _typical_move(markets[0], bar_minutes)
        usual = min(_NOISE_SHARE * _typical_move(markets[0], markets[0].base_minutes), 0.02)
        close = given.get("close_sigma", float(f"{usual:.2g}"))
        wick = float(f"{_WICK_SHARE * close:.2g}")
        self.config: dict[str, Any] = {"close_sigma": close, "high_sigma": wick, "low_sigma": wick} | given
        if not any(self.config.values()):
            raise InvalidInput("Every sigma is 0, so each scenario would be the original. Try close_sigma=0.001.")
        self.warnings = []
        if max(self.config.values()) > move:
            self.warnings.append(f"The noise is larger than a bar's typical move, {move:.2g}, so it drowns the market.")

    def markets(self, index: int) -> tuple[Market, ...]:
        first = index * len(self._markets)
        return tuple(
            add_noise(market, **self.config, seed=self._seed, index=first + place)
            for place, market in enumerate(self._markets)
        )

    def prepared(self, original: PreparedMarket, index: int) -> PreparedMarket:
        # A year of minutes is 25 MB, and fresh pages cost a good part of a scenario.
        if not hasattr(self._spare, "rows"):
            self._spare.rows = np.empty(self._markets[0].candles.shape)
        noisy = add_noise(self._markets[0], **self.config, seed=self._seed, index=index, out=self._spare.rows)
        return original.with_market(noisy)


def _typical_move(market: Market, bar_minutes: int) -> float:
    closes = aggregate(market.candles, bar_minutes)[:, CLOSE]
    return float(np.std(closes[1:] / closes[:-1])) if len(closes) > 1 else 0.0
