"""Works out whose prices a query has read, and on which dates. It runs in the query's process, without NumPy.

DuckDB plans the query again over empty tables that have the views' columns. Each scan in that plan lists the columns
that it needs and the conditions that its rows meet. Whatever the plan does not make plain counts as read.
"""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from fastcore.times import MINUTE_MS, TIMEFRAMES

Read = tuple[str, int, int]  # a symbol, and a half-open range in ms

_PRICED = re.compile(r"\b(open|high|low|close|volume|rate|entry_price|exit_price|qty|size|fee|pnl|pnl_percentage)\b")
_UNREPEATABLE = re.compile(r"#\d|random|uuid|nextval|rowid")  # a column by its place, or chance
_TIMED = re.compile(r"\btime(stamp)?\b")
# Each of these would notice that the tables are empty, or hide a scan's columns.
_UNWANTED_OPTIMIZERS = "statistics_propagation,late_materialization,compressed_materialization,empty_result_pullup"
_MINUTES = " ".join(f"WHEN '{name}' THEN {minutes}" for name, minutes in TIMEFRAMES.items())
TIMEFRAME_MACRO = f"""\
CREATE OR REPLACE MACRO timeframe_ms(size) AS {MINUTE_MS}::BIGINT * CASE translate(size, 'Hdw', 'hDW') {_MINUTES}
    ELSE error('Use one of these timeframes: {" ".join(TIMEFRAMES)}') END;"""
# As ``session_dates``: a daily bar that is stamped from 15:00 UTC on stands for the next day.
SESSION_SHIFT = f"CASE timeframe WHEN '1D' THEN {9 * 60 * MINUTE_MS} ELSE 0 END"
_SIZES = ", ".join(f"({minutes * MINUTE_MS})" for minutes in TIMEFRAMES.values())
# The rows that stand behind a scan, each with the time that it spans.
_ROWS = {
    "candles": "SELECT *, timestamp AS since, timestamp + timeframe_ms(timeframe) AS until FROM {candles}",
    "bars": "SELECT exchange, symbol, bar_ms, c.timestamp AS since, since + timeframe_ms(timeframe) AS until, "
    f"floor((since + {SESSION_SHIFT}) / bar_ms)::BIGINT * bar_ms AS slot, slot AS timestamp, epoch_ms(slot) AS time "
    f"FROM {{candles}} c, (VALUES {_SIZES}) sizes(bar_ms)",
    "funding": "SELECT *, timestamp AS since, timestamp + 1 AS until FROM funding",
    "trades": "SELECT *, epoch_ms(opened_at) AS since, epoch_ms(closed_at) + 1 AS until FROM trades",
}
_EXTENT = {"exchange": "TEXT", "symbol": "TEXT", "timeframe": "TEXT", "timestamp": "BIGINT"}
_LISTING = {"SEQ_SCAN", "PROJECTION", "FILTER", "ORDER_BY", "TOP_N", "LIMIT", "STREAMING_LIMIT"}


def literal(text: str) -> str:
    """Quote text for SQL. Binding a parameter would make DuckDB load NumPy."""
    return "'" + text.replace("'", "''") + "'"


def prices_read(
    connection: Any, planner: Any, sql: str, extents: Sequence[Any], answer: dict[str, Any] | None
) -> list[Read]:
    """``connection`` has the views, and ``planner`` is new. ``extents`` spares a pass over the candles."""
    import duckdb

    views = [name for (name,) in connection.execute("SELECT view_name FROM duckdb_views").fetchall()]
    listed = f"json_transform({literal(json.dumps(extents))}, {literal(json.dumps([_EXTENT]))})"
    connection.execute(f"CREATE TEMP TABLE extents AS SELECT unnest({listed}, recursive := true)")
    try:
        steps = list(_steps(_plan(connection, planner, sql, views)))
    except duckdb.Error:
        steps = [{"name": "?", "Table": view, "Projections": "close"} for view in views]
    reads: set[Read] = set()
    for step in steps:
        table = step.get("Table", "").rpartition(".")[2]
        if table in _ROWS and _PRICED.search(f"{step.get('Projections')} {step.get('Filters')}"):
            try:
                reads.update(_scanned(connection, table, _conditions(step)))
            except duckdb.Error:
                reads.update(_scanned(connection, table, []))
    if reads and answer and _only_lists_rows(planner, sql, steps):
        return _listed(sorted(reads), answer)
    return sorted(reads)


def _plan(connection: Any, planner: Any, sql: str, views: Sequence[str]) -> list[dict[str, Any]]:
    script = ""
    for name, source in {**{view: view for view in views}, "bars": "bars('1m')"}.items():
        columns = ", ".join(f'"{row[0]}" {row[1]}' for row in connection.execute(f"DESCRIBE FROM {source}").fetchall())
        script += f"CREATE TABLE {name} ({columns}{', bar_ms BIGINT' * (name == 'bars')});"
    planner.execute(
        f"""{script}
        {TIMEFRAME_MACRO}
        CREATE MACRO bars(size) AS TABLE SELECT * EXCLUDE bar_ms FROM main.bars WHERE bar_ms = timeframe_ms(size);
        SET disabled_optimizers = '{_UNWANTED_OPTIMIZERS}';
        SET enable_external_access = false;
        SET lock_configuration = true"""
    )
    return json.loads(planner.execute(f"EXPLAIN (FORMAT json) {sql}").fetchone()[1])


def _steps(nodes: Sequence[dict[str, Any]], above: str = "true") -> Iterator[dict[str, Any]]:
    """``above`` is the condition of a filter that takes a step's rows directly."""
    for node in nodes:
        step = {"name": node["name"].strip(), "above": above, **node["extra_info"]}
        yield step
        yield from _steps(node["children"], str(step["Expression"]) if step["name"] == "FILTER" else "true")


def _conditions(scan: dict[str, Any]) -> list[str]:
    """A condition on a price narrows nothing: it had to read the prices that it turned down."""
    filters = scan.get("Filters", [])
    texts = [scan.get("above", "true"), *([filters] if isinstance(filters, str) else filters)]
    plain = (re.sub(r"Dynamic Filter \(\w+\)", "true", text).replace("optional: ", "") for text in texts)
    return [text for text in plain if not (_PRICED.search(text) or _UNREPEATABLE.search(text))]


def _scanned(connection: Any, table: str, conditions: Sequence[str]) -> list[Read]:
    rows = _ROWS[table].format(candles="candles" if any(map(_TIMED.search, conditions)) else "extents")
    where = " AND ".join(f"({condition})" for condition in conditions) or "true"
    return connection.execute(
        f"SELECT symbol, min(since), max(until) FROM ({rows}) WHERE {where} GROUP BY 1"
    ).fetchall()


def _only_lists_rows(planner: Any, sql: str, steps: Sequence[dict[str, Any]]) -> bool:
    """Whether the answer is some rows as they are stored, which no price helped to choose."""
    choices = " ".join(str(step.get(key)) for step in steps for key in ("Filters", "Expression", "Order By"))
    if any(step["name"] not in _LISTING for step in steps) or _PRICED.search(choices) or "#" in choices:
        return False
    parsed = json.loads(planner.execute(f"SELECT json_serialize_sql({literal(sql)})").fetchone()[0])
    node = parsed["statements"][0]["node"] if parsed.get("statements") else {}
    source = node.get("from_table", {})
    return (
        source.get("table_name", "").lower() in ("candles", "funding")
        and not (source["column_name_alias"] or node["cte_map"]["map"])
        and all(
            item["class"] in ("STAR", "COLUMN_REF") and not any(map(item.get, ("alias", "replace_list", "rename_list")))
            for item in node["select_list"]
        )
    )


def _listed(reads: list[Read], answer: dict[str, Any]) -> list[Read]:
    """Narrow what was scanned to the rows in the answer, if they show their times."""
    rows = [dict(zip(map(str.lower, answer["columns"]), row, strict=True)) for row in answer["rows"]]
    if rows and not {"time", "timestamp"} & rows[0].keys():
        return reads
    listed = []
    for symbol, start, end in reads:
        if times := [_time(row) for row in rows if row.get("symbol", symbol) == symbol]:
            listed.append((symbol, max(start, min(times)), min(end, max(times) + 1)))
    return [read for read in listed if read[1] < read[2]]


def _time(row: dict[str, Any]) -> int:
    if "timestamp" in row:
        return row["timestamp"]
    return int(datetime.fromisoformat(row["time"]).astimezone(UTC).timestamp() * 1000)
