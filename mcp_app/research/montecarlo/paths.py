"""A candle Monte Carlo's pipeline: scenario ``index`` as rows for Jesse, or prepared for the compiled engine."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastcore.candles import aggregate
from fastcore.engine import Batch, PreparedMarket, Simulator
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, Market
from fastcore.montecarlo import NoiseSource, Resampler
from fastcore.times import timeframe_minutes
from jesse_bridge.execution.jobs import BacktestJob
from mcp_app.research.montecarlo.models import CandleArguments

_FEWEST_BARS = 24
# Of a stored candle's typical move. Noise on the scale of a whole bar would widen every bar's range, and so its ATR.
_NOISE_SHARE = 0.25
_WICK_SHARE = 0.1  # of the close's noise


class Paths(ABC):
    config: dict[str, Any]  # with the defaults filled in
    warnings: list[str]
    caveat: str
    in_place = True  # whether the engine reads a path from the original's minutes, which is far faster than writing it

    @abstractmethod
    def markets(self, index: int) -> tuple[Market, ...]: ...

    @abstractmethod
    def _in_place(self, original: PreparedMarket, index: int) -> PreparedMarket: ...

    def prepared(self, original: PreparedMarket, index: int) -> PreparedMarket:
        """The same path as ``markets``."""
        return self._in_place(original, index) if self.in_place else original.with_markets(self.markets(index))

    def run(self, simulator: Simulator, original: PreparedMarket, indices: range, **options: Any) -> Batch:
        """``options`` are those of ``Simulator.run_markets``."""
        return simulator.run_markets(lambda place: self.prepared(original, indices[place]), len(indices), **options)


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


class _Bootstrap(Paths):
    def __init__(self, markets: tuple[Market, ...], bar_minutes: int, seed: int, batch: int, block: int | None) -> None:
        self._resampler, self._seed = Resampler(markets, bar_minutes), seed
        usual, bars = max(_FEWEST_BARS, batch // 10 // bar_minutes), self._resampler.bars
        self._block = block or min(usual, bars // 2)
        self._resampler.bootstrap(self._block, seed, 0)  # refuses a block that is too long before any work is done
        self.config, self.in_place = {"block_size": self._block}, self._resampler.by_bars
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
        if (eras := self._resampler.eras) > 1:
            self.warnings.append(
                f"Listings, halts or early ends divide the period into {eras} parts, and blocks stay within their own."
            )

    def markets(self, index: int) -> tuple[Market, ...]:
        return tuple(path.build() for path in self._resampler.bootstrap(self._block, self._seed, index))

    def _in_place(self, original: PreparedMarket, index: int) -> PreparedMarket:
        paths = self._resampler.bootstrap(self._block, self._seed, index)
        return original.resampled([path.source for path in paths], [path.scale for path in paths])

    def run(self, simulator: Simulator, original: PreparedMarket, indices: range, **options: Any) -> Batch:
        def draw(start: int, stop: int) -> Any:
            return self._resampler.bootstraps(self._block, self._seed, indices.start + start, indices.start + stop)

        if not self.in_place:
            return super().run(simulator, original, indices, **options)
        return simulator.run_resamplings(original, draw, len(indices), **options)


class _Noise(Paths):
    caveat = "Noise reverts by itself, which flatters limit orders and strategies that fade moves."

    def __init__(self, markets: tuple[Market, ...], bar_minutes: int, seed: int, given: dict[str, float]) -> None:
        move = _typical_move(markets[0], bar_minutes)
        usual = min(_NOISE_SHARE * _typical_move(markets[0], markets[0].base_minutes), 0.02)
        close = given.get("close_sigma", float(f"{usual:.2g}"))
        wick = float(f"{_WICK_SHARE * close:.2g}")
        self.config: dict[str, Any] = {"close_sigma": close, "high_sigma": wick, "low_sigma": wick} | given
        if not any(self.config.values()):
            raise InvalidInput("Every sigma is 0, so each scenario would be the original. Try close_sigma=0.001.")
        self._source, self._seed = NoiseSource(markets, **self.config), seed
        self.warnings = []
        if max(self.config.values()) > move:
            self.warnings.append(f"The noise is larger than a bar's typical move, {move:.2g}, so it drowns the market.")

    def markets(self, index: int) -> tuple[Market, ...]:
        return tuple(noise.build() for noise in self._source.draw(self._seed, index))

    def _in_place(self, original: PreparedMarket, index: int) -> PreparedMarket:
        return original.with_noise(self._source.draw(self._seed, index))


def _typical_move(market: Market, bar_minutes: int) -> float:
    closes = (aggregate(market.candles, bar_minutes) if bar_minutes > 1 else market.candles)[:, CLOSE]
    return float(np.std(closes[1:] / closes[:-1])) if len(closes) > 1 else 0.0
