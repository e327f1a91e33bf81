"""Keeps sealed candles from being imported again under earlier times, where research would see them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fastcore.candles import FUNDING, CandleStore, CandleView, closed_by
from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.readers import FileCandles
from fastcore.times import TIMEFRAMES


def refuse_false_clock(store: CandleStore, files: Sequence[FileCandles], cutoff_ms: int) -> None:
    """Raise if candles before the cut-off are, under any name, a stored series' sealed ones at other times."""
    for timeframe in {one.timeframe for one in files}:
        latest = closed_by(cutoff_ms, timeframe)
        if not (sealed := _reaching_past(store.view(), timeframe, latest)):
            continue
        # Small bars and rates repeat themselves, so each is known by the one before it too.
        in_pairs = TIMEFRAMES.get(timeframe, 0) < 1440
        new = _shapes([one.rows[one.rows[:, TIME] <= latest] for one in files if one.timeframe == timeframe], in_pairs)
        pairs = new.join(_shapes(sealed, in_pairs), on="shape", suffix="_stored")
        moved = pairs.filter(pl.col("time") != pl.col("time_stored"))
        # A few candles are alike by chance. Under a false clock, many are.
        is_same_series = 4 * pl.len() > pl.min_horizontal("count", "count_stored").first()
        unseals = pl.col("time_stored").max() > latest
        if moved.group_by("series", "series_stored").agg(found=is_same_series & unseals)["found"].any():
            raise CodedError(
                "permission_denied",
                "These rows are already cached under other times, and this reading would move some of them out of "
                "the sealed holdout. Nothing was imported. Use the timezone, date_order and columns of the first "
                "import; if that one was wrong, only the operator can lift the holdout to mend it.",
            )


def _reaching_past(view: CandleView, timeframe: str, latest: float) -> list[Floats]:
    if timeframe == FUNDING:
        return [events for events in view.all_funding().values() if events[-1, TIME] > latest]
    return [view.read(one) for one in view.series() if one.timeframe == timeframe and one.last > latest]


def _shapes(series: Sequence[Floats], in_pairs: bool) -> pl.DataFrame:
    """Return each series' candles of a shape that it has only once. Scaling prices, or swapping ends, keeps a shape."""

    def of(number: int, rows: Floats) -> pl.DataFrame:
        ratios = rows[:, 1:]
        if rows.shape[1] > 2:  # candles, not rates
            rows = rows[rows[:, HIGH] > rows[:, LOW]]
            ratios = np.column_stack([rows[:, HIGH], rows[:, OPEN:VOLUME].sum(axis=1)]) / rows[:, LOW, None]
        if in_pairs:
            rows, ratios = rows[1:], np.hstack([ratios[:-1], ratios[1:]])
        frame = pl.DataFrame({"shape": pl.DataFrame(ratios.round(9)).hash_rows(), "time": rows[:, TIME]})
        return frame.filter(pl.col("shape").is_unique()).with_columns(series=number, count=pl.len())

    return pl.concat(of(number, rows) for number, rows in enumerate(series))
