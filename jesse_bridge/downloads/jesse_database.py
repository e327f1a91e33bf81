"""The ``candle`` table of an existing Jesse database, read-only."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import polars as pl
import psycopg2
from psycopg2 import sql
from psycopg2.extensions import parse_dsn

from fastcore.errors import CodedError, InvalidInput
from jesse_bridge.downloads.pages import Page, Source, Span, as_rows, clip, now_ms, windows

BATCH_ROWS = 100_000
_CONNECT_SECONDS = 10
_STATEMENT_SECONDS = 120

# Hops along the index from one market to the next, where DISTINCT would read every candle.
_MARKETS = """
WITH RECURSIVE market AS (
    (SELECT exchange, symbol FROM {candle} ORDER BY exchange, symbol LIMIT 1)
    UNION ALL
    SELECT following.* FROM market, LATERAL (
        SELECT exchange, symbol FROM {candle} WHERE (exchange, symbol) > (market.exchange, market.symbol)
        ORDER BY exchange, symbol LIMIT 1
    ) AS following
) SELECT exchange, symbol FROM market
"""
# The driver's own messages may quote the URL, or a piece of the password that it took for a host.
_CAUSES = {
    "authentication failed|no password supplied|pg_hba|role .* does not exist": "refused the user or the password",
    "database .* does not exist": "has no database of that name",
    "timeout|timed out": "did not answer in time",
    "permission denied": "does not let this user read the table candle",
    "relation .* does not exist": "has no table candle in this schema (see POSTGRES_SCHEMA)",
    "column .* does not exist": "has a table candle that lacks Jesse's columns",
    "closed|terminating": "closed the connection",
    "refused|translate host|No such file|unreachable": "cannot be reached",
}


class JesseDatabase:
    def __init__(self, connection: Any, schema: str | None) -> None:
        self._cursor = connection.cursor()
        self._table = sql.Identifier(schema, "candle") if schema else sql.Identifier("candle")

    def markets(self) -> list[tuple[str, str]]:
        """Return every exchange and symbol."""
        self._cursor.execute(sql.SQL(_MARKETS).format(candle=self._table))
        return self._cursor.fetchall()

    def extent(self, exchange: str, symbol: str, timeframe: str) -> tuple[int, int] | None:
        """Return the times of the first and last candle."""
        times = []
        for rows in self._selections(exchange, symbol, timeframe):
            self._cursor.execute(sql.SQL("SELECT min(timestamp), max(timestamp) {}").format(rows))
            times += [time for time in self._cursor.fetchone() if time is not None]
        return (min(times), max(times)) if times else None

    def batch(self, exchange: str, symbol: str, timeframe: str, start: int, end: int) -> bytes:
        """Return CSV. As text, a 4-byte real has the value that Jesse itself reads."""
        select = sql.SQL(
            "COPY (SELECT timestamp, open, close, high, low, volume {} AND timestamp >= {} AND timestamp < {}) "
            "TO STDOUT (FORMAT csv)"
        )
        text = io.BytesIO()
        for rows in self._selections(exchange, symbol, timeframe):
            self._cursor.copy_expert(select.format(rows, sql.Literal(start), sql.Literal(end)), text)
        return text.getvalue()

    def _selections(self, exchange: str, symbol: str, timeframe: str) -> list[sql.Composed]:
        """Older versions of Jesse left the timeframe of minutes NULL. An OR would spoil the use of the index."""
        market = sql.SQL("FROM {} WHERE exchange = {} AND symbol = {} AND timeframe ").format(
            self._table, sql.Literal(exchange), sql.Literal(symbol)
        )
        labelled = market + sql.SQL("= {}").format(sql.Literal(timeframe))
        return [labelled, market + sql.SQL("IS NULL")] if timeframe == "1m" else [labelled]


class DatabaseSource(Source):
    """No page is complete, since Jesse may add to the table later."""

    def __init__(self, database: JesseDatabase, exchange: str, symbol: str, timeframe: str) -> None:
        super().__init__("Jesse's database", symbol, timeframe)
        self.closes = exchange.startswith("Massive")
        self._database, self._series = database, (exchange, symbol, timeframe)

    def pages(self, spans: Sequence[Span]) -> Iterator[Page]:
        extent = self._database.extent(*self._series)
        if extent is None:
            return
        for start, end in windows(clip(spans, extent[0], extent[1] + self.step), BATCH_ROWS * self.step):
            text = self._database.batch(*self._series, start, end)
            schema = dict.fromkeys(("timestamp", "open", "close", "high", "low", "volume"), pl.Float64)
            rows = pl.read_csv(text, has_header=False, schema=schema).to_numpy() if text else as_rows([])
            yield Page(start, end, rows, now_ms(), complete=False)


@contextmanager
def open_database(url: str, schema: str | None) -> Iterator[JesseDatabase]:
    try:
        options = parse_dsn(re.sub(r"^postgres(ql)?\+\w+://", "postgresql://", url))
    except (psycopg2.Error, ValueError):
        options = {}
    if not options or "@" in options.get("host", "") + options.get("port", "") + options.get("dbname", ""):
        raise InvalidInput(
            "The setting database_url must look like postgresql://user:password@host:5432/name, "
            "with any @, / or % in the password percent-encoded."
        )
    try:
        with closing(psycopg2.connect(**{"connect_timeout": _CONNECT_SECONDS, **options})) as connection:
            connection.set_session(readonly=True, isolation_level="REPEATABLE READ")
            connection.cursor().execute(f"SET LOCAL statement_timeout = '{_STATEMENT_SECONDS}s'")
            yield JesseDatabase(connection, schema)
    except psycopg2.Error as error:
        causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, str(error)))
        cause = next(causes, f"failed ({type(error).__name__})")
        raise CodedError("execution_failed", f"Jesse's PostgreSQL {cause}. Check the setting database_url.") from None
