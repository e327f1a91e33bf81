"""Starts one process for each query, and kills it at its limits."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from fastcore._query_reads import literal
from fastcore.candles import Series
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.progress import Progress
from fastcore.sql._catalog import Catalog
from fastcore.threads import available_cores

_CHILD = Path(__file__).with_name("_child.py")
_MEMORY_MB = 1024  # DuckDB's own limit is soft, so the process gets a hard one as well
_START_SECONDS = 5.0
_SLOTS = threading.BoundedSemaphore(max(2, available_cores() // 2))


@dataclass(frozen=True)
class QueryResult:
    """A query's answer.

    ``prices_read`` has the symbol, start and end (half-open, in ms) of the prices, volumes, funding rates and trade
    outcomes that the query read. Counts and times alone leave it empty. A failure that may have quoted a value
    has the same list in its ``detail``.
    """

    columns: list[str]
    rows: list[list[Any]]  # JSON values, but for NaN and infinity; times are ISO text in UTC
    truncated: bool
    types: list[str]  # DuckDB's, one for each column
    prices_read: list[tuple[str, int, int]] = field(default_factory=list)


def run_query(
    sql: str,
    catalog: Catalog,
    max_rows: int = 200,
    max_bytes: int = 24_000,
    timeout: float = 30.0,
    progress: Progress | None = None,
    allow_weak_isolation: bool = False,
) -> QueryResult:
    """Run one SELECT over the catalog. It cannot write, read any other file, or outlast ``timeout`` seconds."""
    progress = progress or Progress()
    if "\0" in sql or not sql.strip():
        raise InvalidInput("sql must be one SELECT statement, such as: SELECT * FROM candles LIMIT 5.")
    threads = min(available_cores(), 8)
    try:
        with _SLOTS, tempfile.TemporaryDirectory(prefix="candles-") as folder:
            script, paths = catalog.export(Path(folder).resolve())
            request = {
                "sql": sql,
                "script": f"SET allowed_paths = [{', '.join(literal(str(path)) for path in paths)}];\n{script}",
                "paths": [str(path) for path in paths],
                "extents": None if catalog.series is None else _extents(catalog.series),
                "max_rows": max_rows,
                "max_bytes": max_bytes,
                "timeout": timeout,
                "threads": threads,
                "memory_mb": _MEMORY_MB,
                "allow_weak": allow_weak_isolation,
            }
            reply = _ask_child(request, folder, timeout, progress)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise CodedError("execution_failed", f"The query could not start: {error}. Is the disk full?") from error
    if reads := reply.pop("prices_read", None):
        reply["prices_read"] = list(map(tuple, reads))
    if "code" in reply:
        raise CodedError(**reply)
    return QueryResult(**reply)


def _extents(series: Sequence[Series]) -> list[dict[str, Any]]:
    return [
        {"exchange": one.exchange, "symbol": one.symbol, "timeframe": one.timeframe, "timestamp": ms}
        for one in series
        for ms in (one.first, one.last)
    ]


def _ask_child(request: dict[str, Any], folder: str, timeout: float, progress: Progress) -> dict[str, Any]:
    deadline = time.monotonic() + timeout + min(_START_SECONDS, 1 + timeout)
    (Path(folder) / "request.json").write_text(json.dumps(request))
    command = [sys.executable, "-P", str(_CHILD), str(Path(__file__).parents[2])]
    environment = {"TZ": "UTC", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2", "HOME": folder}
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as child:
        try:
            while True:
                try:
                    output, errors = child.communicate(timeout=0.05)
                    break
                except subprocess.TimeoutExpired:
                    progress.check()
                    if time.monotonic() > deadline:
                        message = f"The query ran past {timeout:g} s. Narrow it by symbol and time, or aggregate."
                        raise CodedError("timeout", message) from None
                    if sys.platform != "linux" and psutil.Process(child.pid).memory_info().rss > _MEMORY_MB << 21:
                        child.kill()  # only Linux enforces the limit on address space
        finally:
            child.kill()
    if child.returncode < 0:
        raise LimitExceeded("The query was stopped, most likely for its memory. Narrow it, or aggregate.")
    if child.returncode:
        raise CodedError("execution_failed", f"The query's process failed: {errors.decode(errors='replace')[-300:]}")
    return json.loads(output)
