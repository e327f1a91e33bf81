"""Picks a file's format by its content, and reads the binary ones."""

import io
import re
from dataclasses import replace
from typing import Any

import polars as pl

from fastcore.errors import InvalidInput, LimitExceeded
from fastcore.readers._headers import HEAD_ROWS, Content, NoCandles, Table, find_head, numbered, tables_under
from fastcore.readers._json import is_json, json_tables
from fastcore.readers._text import as_utf8, text_tables

_DAMAGED = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_SUMMARY_TITLE = re.compile(
    r"(?i)\b(summary|stats|statistics|overview|describe|info|about|notes|metadata|dashboard|report|totals?|cover"
    r"|snapshot|[üu]bersicht|zusammenfassung|r[eé]sum[eéo]n?|riepilogo)\b|汇总|摘要|概要"
)
_STATISTIC = re.compile(r"(?i)mean|average|median|std|count|total|sum|min(imum)?|max(imum)?|smallest|largest|\d\d%")


def read_tables(name: str, data: bytes, max_rows: int, content: Content) -> list[Table]:
    if data.startswith((b"PAR1", b"ARROW1")):
        return [_columnar(name, data, max_rows)]
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheets(name, data, content)
    if data.startswith(b"version https://git-lfs"):
        raise NoCandles(f"{name} is a Git LFS pointer, not the data. Run `git lfs pull` first.")
    data = as_utf8(data)
    return (json_tables if is_json(data) else text_tables)(name, data, content)


def _columnar(name: str, data: bytes, max_rows: int) -> Table:
    kind, scan = ("Parquet", pl.scan_parquet) if data.startswith(b"PAR1") else ("Feather", pl.scan_ipc)
    try:
        if scan(io.BytesIO(data)).select(pl.len()).collect().item() > max_rows:
            raise LimitExceeded(f"{name} has more than {max_rows:,} rows. Split it and import the parts.")
        frame = scan(io.BytesIO(data)).collect()
    except _DAMAGED as error:
        raise InvalidInput(f"{name} is a damaged {kind} file ({str(error)[:120]}). Write it again.") from None
    usable = [
        column for column in frame if not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Duration)
    ]
    return Table(name, kind, numbered(usable, 1), [column.name for column in usable], "row")


def _sheets(name: str, data: bytes, content: Content) -> list[Table]:
    import fastexcel

    tables: list[Table] = []
    summaries: list[Table] = []
    try:
        book = fastexcel.read_excel(data)
        for title in book.sheet_names:
            top = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string").to_polars()
            rows = [[cell or "" for cell in row] for row in top.rows()]
            if head := find_head(rows, content):
                frame = numbered(_sheet_columns(book, title, head.start), head.start + 1)
                label = name if len(book.sheet_names) == 1 else f"{name}/{title}"
                found = summaries if _is_summary(title, rows[head.start :]) else tables
                found += tables_under(head, Table(label, "workbook", frame, head.header, "row"))
    except (fastexcel.FastExcelError, *_DAMAGED) as error:
        raise InvalidInput(f"{name} is a damaged workbook ({str(error)[:120]}). Save it again, or as CSV.") from None
    if not tables and not summaries:
        raise NoCandles(f"No sheet of {name} holds {content.name}. A row needs a time and {content.needs}.")
    return [*tables, *(replace(table, is_summary=bool(tables)) for table in summaries)]


def _is_summary(title: str, rows: list[list[str]]) -> bool:
    """Whether a sheet that names prices holds statistics of them, and no candles."""
    labelled = sum(any(_STATISTIC.fullmatch(cell.strip()) for cell in row) for row in rows)
    return len(rows) < 30 and (2 * labelled >= len(rows) or bool(_SUMMARY_TITLE.search(title)))


def _sheet_columns(book: Any, title: str, skip: int) -> list[pl.Series]:
    """Load the rows below the header, so that numbers and dates keep their types."""
    body = book.load_sheet(title, header_row=None, skip_rows=skip, schema_sample_rows=None).to_polars()
    if pl.String not in body.dtypes:
        return body.get_columns()
    # In a column that also holds text, numbers arrive rounded to nine decimals; take those from a numeric reading.
    exact = book.load_sheet(title, header_row=None, skip_rows=skip, dtypes="float").to_polars()
    return [
        numbers.cast(pl.String).zip_with(
            ((cells.cast(pl.Float64, strict=False) - numbers).abs() > 0).fill_null(False), cells
        )
        if cells.dtype == pl.String
        else cells
        for cells, numbers in zip(body, exact, strict=True)
    ]
