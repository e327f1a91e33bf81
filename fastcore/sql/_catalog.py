"""What a query may see, and the DuckDB script that shows it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from fastcore._query_reads import SESSION_SHIFT, TIMEFRAME_MACRO, literal
from fastcore.candles import FUNDING, CandleView, Series, candle_frame
from fastcore.checks import Floats, candle_rows
from fastcore.times import timeframe_name

Key = tuple[str, str, str]

_LABELS = ("exchange", "symbol", "timeframe")
_MACROS = f"""\
{TIMEFRAME_MACRO}
CREATE OR REPLACE MACRO bars(size) AS TABLE
    WITH built AS (
        SELECT exchange, symbol, timeframe,
            floor((timestamp + {SESSION_SHIFT}) / (SELECT timeframe_ms(size)))::BIGINT AS slot,
            arg_min(open, timestamp) AS open, max(high) AS high, min(low) AS low, arg_max(close, timestamp) AS close,
            sum(volume) AS volume, count(*) AS candles
        FROM candles GROUP BY exchange, symbol, timeframe, slot
    ), sized AS (
        SELECT *, slot * timeframe_ms(size) AS timestamp, timeframe_ms(timeframe) AS source_ms FROM built
    )
    SELECT exchange, symbol, epoch_ms(timestamp) AS time, timestamp, open, high, low, close, volume, candles
    FROM sized WHERE timeframe_ms(size) % source_ms = 0
    QUALIFY row_number() OVER (PARTITION BY exchange, symbol, slot ORDER BY candles * source_ms DESC, source_ms) = 1;
"""


@dataclass(frozen=True, eq=False)
class Catalog:
    """The ``candles`` view is made of whole cache files and of loose rows. Each of ``tables`` is a further view."""

    files: tuple[Path, ...] = ()
    rows: Mapping[Key, Floats] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    series: tuple[Series, ...] | None = None  # what the files and rows hold; if given, answers say what they read

    @classmethod
    def of_view(cls, view: CandleView, series: Sequence[Series] | None = None) -> "Catalog":
        """Show what the view shows, of all series or of some, with their holes as ``gaps``, and ``funding``."""
        view.check()
        funding = view.all_funding()
        if series is None:
            series = view.series()
        else:
            funding = {key: events for key, events in funding.items() if any(one.key[:2] == key for one in series)}
        files: list[Path] = []
        rows = {}
        for one in series:
            whole, rows[one.exchange, one.symbol, one.timeframe] = view.files(one)
            files += whole
        return cls(tuple(files), rows, {"gaps": _gaps(series), "funding": _funding(funding)}, tuple(series))

    @classmethod
    def of_rows(cls, rows: Mapping[Key, Floats], funding: Mapping[tuple[str, str], Floats] | None = None) -> "Catalog":
        """Show only these rows, by exchange, symbol and timeframe, and these events. No cache file is named."""
        named = {(*key[:2], timeframe_name(key[2])): candle_rows("rows", each) for key, each in rows.items()}
        return cls(rows=named, tables={"funding": _funding(funding or {})})

    def with_tables(self, **tables: pl.DataFrame) -> "Catalog":
        return replace(self, tables={**self.tables, **tables})

    def export(self, folder: Path) -> tuple[str, list[Path]]:
        """Write what is not yet in files to ``folder``. Return the script that makes the views, and all it reads."""
        loose = [candle_frame(*key, rows) for key, rows in self.rows.items() if len(rows)]
        loose = loose or [candle_frame("", "", "", np.empty((0, 6)))]
        frames = {"candles": pl.concat(frame.cast(dict.fromkeys(_LABELS, pl.String)) for frame in loose), **self.tables}
        paths = {name: folder / f"{index}.parquet" for index, name in enumerate(frames)}
        for name, frame in frames.items():
            with open(paths[name], "wb") as file:
                frame.write_parquet(file, compression="lz4")
        candles = [*self.files, paths.pop("candles")]
        script = (
            "CREATE OR REPLACE VIEW candles AS\n"
            "    SELECT exchange, symbol, timeframe, epoch_ms(timestamp) AS time, timestamp,\n"
            "        open, high, low, close, volume\n"
            f"    FROM {_scan(candles)};\n"
        )
        for name, path in paths.items():
            quoted = name.replace('"', '""')
            script += f'CREATE OR REPLACE VIEW "{quoted}" AS FROM {_scan([path])};\n'
        return script + _MACROS, [*candles, *paths.values()]


def _scan(paths: Sequence[Path]) -> str:
    listed = ",\n        ".join(literal(str(path)) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def _funding(events: Mapping[tuple[str, str], Floats]) -> pl.DataFrame:
    frames = (candle_frame(*key, FUNDING, rows) for key, rows in (events or {("", ""): np.empty((0, 2))}).items())
    joined = pl.concat(frame.cast(dict.fromkeys(_LABELS, pl.String)) for frame in frames)
    time = pl.col("timestamp").cast(pl.Datetime("ms")).alias("time")
    return joined.select("exchange", "symbol", time, "timestamp", "rate")


def _gaps(series: Sequence[Series]) -> pl.DataFrame:
    owners = np.repeat(np.arange(len(series)), [len(one.holes) for one in series])
    holes = np.concatenate([np.empty((0, 2), np.int64), *(one.holes for one in series)])
    labels = {
        name: pl.Series([getattr(one, name) for one in series], dtype=pl.String).gather(owners) for name in _LABELS
    }
    return pl.DataFrame(
        {
            **labels,
            "start_time": pl.Series(holes[:, 0]).cast(pl.Datetime("ms")),
            "end_time": pl.Series(holes[:, 1]).cast(pl.Datetime("ms")),
            "missing_candles": np.concatenate([np.empty(0, np.int64), *(one.missing for one in series)]),
        }
    )
