"""The log prices that the pairs tools study, and what both tools say about a pair."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcore.candles import CandleView, Series
from fastcore.checks import Floats
from fastcore.errors import InvalidInput, LimitExceeded
from fastcore.market import CLOSE, TIME
from fastcore.pairs import RollingHedge, align_log_prices, unit_root_p_value
from fastcore.progress import Progress
from fastcore.threads import map_chunks
from fastcore.times import MINUTE_MS, iso_time, timeframe_minutes
from mcp_app.research.pairs.models import StudyArguments
from mcp_app.workspace.results import Subject

_MAX_PRICES = 40_000_000  # about 1 GB while they are aligned
_MAX_SAVED_POINTS = 10_000


@dataclass(frozen=True, eq=False)
class LogPrices:
    exchange: str
    symbols: list[str]
    timeframe: str
    start_ms: int
    end_ms: int
    times: Floats  # when each bar opens
    log_prices: Floats  # one row a symbol; NaN where it has no bar

    def pair(self, first: int, second: int) -> tuple[Floats, Floats, Floats]:
        """Return the times and both log prices of the bars that two rows share."""
        y, x = self.log_prices[first], self.log_prices[second]
        shared = ~np.isnan(y + x)
        return self.times[shared], y[shared], x[shared]

    def subject(self, args: StudyArguments) -> Subject:
        digest = hashlib.sha256(self.times.data)
        digest.update(self.log_prices.data)
        inputs = {"arguments": args.model_dump(exclude={"wait_seconds"}), "hashes": {"data": digest.hexdigest()}}
        return Subject(None, self.exchange, ",".join(self.symbols), self.timeframe, self.start_ms, self.end_ms, inputs)


def read_prices(
    view: CandleView,
    found: Sequence[Series],
    timeframe: str,
    start_ms: int,
    end_ms: int,
    progress: Progress,
    cores: int | None = None,
) -> LogPrices:
    """Read the closes of the bars that lie wholly inside the range."""
    if len(labels := sorted({series.exchange for series in found})) > 1:
        raise InvalidInput(f"The symbols are cached on different markets: {', '.join(labels)}. Pass one as exchange.")
    step = timeframe_minutes(timeframe) * MINUTE_MS
    span = min(end_ms, max(series.end for series in found)) - max(start_ms, min(series.first for series in found))
    size = len(found) * min(span // step, max(series.count for series in found))
    if size > _MAX_PRICES:
        raise LimitExceeded(
            f"{len(found)} symbols at {timeframe} make about {size:,} prices, and the limit is {_MAX_PRICES:,}. "
            "Use a larger timeframe, a shorter range or fewer symbols."
        )

    def closes(index: int, _: int) -> tuple[Floats, Floats]:
        bars = view.bars(found[index], timeframe, start_ms, end_ms - step + 1)
        return bars[:, TIME].copy(), bars[:, CLOSE].copy()

    progress.stage("Reading candles", len(found))
    times, log_prices = align_log_prices(map_chunks(closes, len(found), 1, cores, progress))
    return LogPrices(labels[0], [series.symbol for series in found], timeframe, start_ms, end_ms, times, log_prices)


def default_lookback(half_life: float, bars: int) -> int:
    """A window of few half-lives mistakes one swing of the spread for its mean."""
    wanted = max(100, 8 * half_life) if np.isfinite(half_life) else 100
    return int(min(wanted, bars // 3, 10_000))


def reverts_alone(log_prices: Floats) -> bool:
    """A price that reverts by itself, such as a stablecoin's, tests as cointegrated with anything."""
    return unit_root_p_value(log_prices) < 0.01


def spread_series(times: Floats, spread: Floats, rolling: RollingHedge) -> list[dict[str, Any]]:
    """Rows for a chart, evenly thinned if there are very many. The last bar is always there."""
    stride = -(-len(times) // _MAX_SAVED_POINTS)
    kept = slice((len(times) - 1) % stride, None, stride)
    columns = (column[kept].tolist() for column in (times, spread, rolling.z_score, rolling.log_beta))
    return [
        {"time": iso_time(time), "spread": value, "z_score": z_score, "log_beta": log_beta}
        for time, value, z_score, log_beta in zip(*columns, strict=True)
    ]
