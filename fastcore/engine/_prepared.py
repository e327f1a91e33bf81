"""A market made ready for any number of runs."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, Ints
from fastcore.engine._columns import ColumnProvider, Columns
from fastcore.engine._memory import RUN, UNSET, address, encode
from fastcore.engine._steps import Schedule, Steps, cut_market, is_resampling_nb, rearrange_nb, step_prices_nb
from fastcore.errors import InvalidInput
from fastcore.indicators import indicator_columns
from fastcore.market import TIME, Account, Market
from fastcore.times import TIMEFRAMES, timeframe_name


def prepare_market(
    market: Market,
    timeframe: str,
    account: Account | None = None,
    data_timeframes: Iterable[str] = (),
    columns: ColumnProvider = indicator_columns,
) -> "PreparedMarket":
    """Prepare a market for strategies that trade on ``timeframe``. Do not change its arrays afterwards.

    ``data_timeframes`` are those of Jesse's data routes, which can change its results even if they are never read.
    ``columns`` computes indicators. The error ``not_compilable`` means that Jesse's results could not be matched.
    """
    account = account or Account()
    timeframes = tuple(dict.fromkeys(map(timeframe_name, (timeframe, *data_timeframes))))
    schedule, steps = cut_market(market, [TIMEFRAMES[name] for name in timeframes], account.warm_up_candles)
    return PreparedMarket(market, account, timeframes, columns, schedule, steps)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PreparedMarket:
    """Made by ``prepare_market``. It keeps the indicator columns of its runs, and may be shared between threads."""

    _market: Market | None
    account: Account
    _timeframes: tuple[str, ...]
    _provider: ColumnProvider
    _schedule: Schedule
    _steps: Steps

    def __reduce__(self) -> tuple[Any, ...]:
        # What is cached holds addresses, which mean nothing in another process.
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @property
    def timeframe(self) -> str:
        return self._timeframes[0]

    @property
    def market(self) -> Market:
        """The rows to give Jesse for the same run."""
        if self._market is None:
            raise InvalidInput("A resampled market has no minutes of its own. Build them from its resampling.")
        return self._market

    @property
    def bars(self) -> Floats:
        """The route's bars, without the warm-up."""
        return self._columns.bars(self.timeframe).rows[self._bar_of_step[0] :]

    @property
    def first_rows(self) -> Ints:
        """Where each of ``bars`` begins in ``market.candles``, and then the number of rows."""
        total = len(self.market.candles)
        return np.append(self._steps.first_rows[self._first_steps[:-1]] + total - len(self._steps.rows), total)

    @property
    def equity_times(self) -> Floats:
        """When the equity of a run is sampled, in ms."""
        return self._schedule.equity_times

    def between(self, start_ms: float, end_ms: float) -> "PreparedMarket":
        """Return a half-open part of the range, warmed up on as many rows from just before it."""
        market = self.market
        first, stop = np.searchsorted(market.candles[:, TIME], [start_ms, end_ms])
        if first >= stop:
            raise InvalidInput("The market has no candles between these times.")
        warm = len(market.warmup)
        warmup = market.candles[first - warm : first]
        if first < warm:
            warmup = np.concatenate((market.warmup[first:], market.candles[:first]))
        return self.with_market(dataclasses.replace(market, candles=market.candles[first:stop], warmup=warmup))

    def with_market(self, market: Market) -> "PreparedMarket":
        """Prepare another market with the same settings."""
        return prepare_market(market, self.timeframe, self.account, self._timeframes, self._provider)

    def resampled(self, source: ArrayLike, scale: ArrayLike) -> "PreparedMarket":
        """Return the market whose bar ``b`` has the minutes of bar ``source[b]``, with prices times ``scale[b]``.

        Times and the warm-up stay. The minutes are read in place, so this costs a pass over the bars only.
        """
        if self._market is None:
            raise InvalidInput("Resample the original market, not a resampled one.")
        steps, first_steps = self._steps, self._first_steps
        source, scale = np.ascontiguousarray(source, np.int64), np.ascontiguousarray(scale, np.float64)
        count = len(first_steps) - 1
        if not (source.shape == scale.shape == (count,) and is_resampling_nb(source, scale)):
            raise InvalidInput(f"source and scale need {count} values each: positions of bars, and factors above zero.")
        if count < len(steps.scales):
            sizes = np.diff(first_steps)
            if np.any(sizes[source] != sizes):
                raise InvalidInput("A bar can only be replaced by one whose rows are laid out in the same way.")
            source = np.repeat(first_steps[source] - first_steps[:-1], sizes) + np.arange(len(steps.scales))
            scale = np.repeat(scale, sizes)
        columns, *spans = rearrange_nb(steps.candles.T, steps.first_rows, steps.row_counts, source, scale)
        moved = Steps(columns.T, steps.rows, steps.reach, *spans)
        resampled = PreparedMarket(None, self.account, self._timeframes, self._provider, self._schedule, moved)
        vars(resampled).update(_timed_run=self._timed_run, _first_steps=first_steps)
        return resampled

    @property
    def _bar_of_step(self) -> Ints:
        return self._schedule.buckets(TIMEFRAMES[self.timeframe])[0][self._schedule.warm :]

    @cached_property
    def _first_steps(self) -> Ints:
        return np.flatnonzero(np.diff(self._bar_of_step, prepend=-1, append=-1))

    @cached_property
    def _columns(self) -> Columns:
        window = self.account.warm_up_candles
        return Columns(self._schedule, self._steps.candles, self._timeframes, window, self._provider)

    @cached_property
    def _blank_run(self) -> tuple[np.ndarray, object]:
        """The bytes of a run that has not begun, and the arrays that it points into."""
        timed, shared = self._timed_run
        steps, blank = self._steps, timed.copy()
        prices, record = step_prices_nb(steps.candles.T, self._schedule.warm), blank.view(RUN)[0]
        second_column, row_bytes = address(prices) + 8, prices.strides[0]
        for row, name in enumerate(("opens", "closes", "reach_low", "reach_high")):
            record[name] = second_column + row * row_bytes
        for name in ("first_rows", "row_counts", "scales", "shifts"):
            record[name] = address(getattr(steps, name))
        return blank, (prices, shared)

    @cached_property
    def _timed_run(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The part of ``_blank_run`` that resampled markets share."""
        schedule, account, bars = self._schedule, self.account, self._bar_of_step
        arrays = {
            **{name: getattr(self._steps, name) for name in ("rows", "reach")},
            **{name: getattr(schedule, name) for name in ("ends", "decided", "sample_steps")},
            "bars": bars,
            # A step after which the strategy does not run looks past the last bar, where nothing wakes it.
            "wake_slots": np.where(np.diff(schedule.decided), bars, bars[-1] + 1),
        }
        spot = account.exchange_type == "spot"
        fields: dict[str, Any] = {
            **{name: address(array) for name, array in arrays.items()},
            **dict.fromkeys(("balance", "starting_balance"), account.starting_balance),
            **dict.fromkeys(("exit_price", "opened_at", "closed_at"), np.nan),
            "level_count": UNSET,
            "fee": account.fee,
            "leverage": 1 if spot else account.leverage,
            "timeframe": encode(self.timeframe),
            "spot": spot,
            "isolated": not spot and account.leverage_mode == "isolated",
            "sparse": schedule.sparse,
            "step_count": len(schedule.ends),
            "bar_count": bars[-1] + 1,
        }
        record = np.zeros(1, RUN)
        for name, value in fields.items():
            record[name] = value
        return record.view(np.uint8), arrays
