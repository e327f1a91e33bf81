"""Delimited text: its encoding, its separator and its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest

import charset_normalizer
import polars as pl

from fastcore.errors import InvalidInput
from fastcore.readers._headers import (
    HEAD_ROWS,
    Content,
    Head,
    NoCandles,
    Table,
    find_head,
    is_data_row,
    numbered,
    role_of,
    tables_under,
)

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp1254", "cp932", "cp949",
              "cp950", "gb18030", "latin_1"]  # fmt: skip
_PLAIN_NUMBER = re.compile(r"(-?\d+(\.\d*)?([eE][-+]?\d+)?)?", re.ASCII)
_QUOTED_LINE = re.compile(rb'^"((?:[^"\n]|"")*+)"(?=\r?$)', re.M)
_MAX_COLUMNS = 5000


def as_utf8(data: bytes) -> bytes:
    r"""Return the text in ``data`` as UTF-8, with Unix or Windows line ends and no byte-order mark.

    Args:
        data: Text in any common encoding.

    >>> as_utf8("date,close\r".encode("utf-16"))
    b'date,close\n'
    """
    if not data.isascii() or b"\0" in data[:200]:
        readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10)
        data = str(max(readings, key=_likelihood, default="")).encode()
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    return data


def _likelihood(reading: charset_normalizer.CharsetMatch) -> tuple[bool, int]:
    """Other encodings are hardly ever valid UTF-8. A table of numbers shows its language only in its headings."""
    start = str(reading)[:2000]
    headings = sum(role_of(word) is not None for word in re.findall(r"[^\W\d]{2,}", start))
    return "utf_8" in reading.could_be_from_charset and start.count("\0") < len(start) / 4, headings


def text_tables(name: str, data: bytes, content: Content) -> list[Table]:
    data = _without_line_quotes(data)
    lines = data[: 1 << 20].decode(errors="ignore").split("\n")[: 2 * HEAD_ROWS]
    separator, rows, head = _sniff(name, lines, content)
    sample = [row for row in rows[head.start :] if any(row)]
    widths = Counter(len(row) for row in sample if is_data_row(row, content))
    usual = widths.most_common(1)[0][0] if widths else 0
    header = head.header
    if header and usual == len(header) + 1 and all(row[-1] for row in sample if len(row) == usual):
        header = ["", *header] if role_of(header[0]) == role_of("open") else header  # R's style
    width = max(usual, len(header or ()))
    if width > _MAX_COLUMNS:
        raise InvalidInput(f"{name} has more than {_MAX_COLUMNS:,} columns. Save one candle a row.")
    table = Table(name, f"text separated by {_SEPARATORS[separator]}", pl.DataFrame(), header)
    frame = None
    if separator != " " and f'{separator} "' not in "".join(lines):
        frame = _parse_quickly(data, separator, head.start, _types(sample, header, width))
    table.frame = _parse_carefully(table, data, separator, head.start, width) if frame is None else frame
    return tables_under(head, table)


def _without_line_quotes(data: bytes) -> bytes:
    """Undo what a spreadsheet does on saving a file whose separator it did not know: it quotes each line."""
    lines = [line for line in data[:20_000].splitlines()[1:-1] if line.strip()]
    if not lines or not all(_QUOTED_LINE.fullmatch(line) for line in lines):
        return data
    return _QUOTED_LINE.sub(lambda line: line[1].replace(b'""', b'"'), data)


def _sniff(name: str, lines: list[str], content: Content) -> tuple[str, list[list[str]], Head]:
    found: list[tuple[int, str, list[list[str]], Head]] = []
    for separator in _SEPARATORS:
        if any(separator in line for line in lines) and (separator != " " or not found):
            rows = [_cells(line, separator) for line in lines]
            if head := find_head(rows, content):
                count = sum(is_data_row(row, content) for row in rows[head.start : head.start + 20])
                found.append((count, separator, rows, head))
    if not found:
        what = f"holds no table of {content.name}" if any(line.strip() for line in lines) else "is empty"
        raise NoCandles(f"{name} {what}. A row needs a time and {content.needs}.")
    most = max(count for count, *_ in found)
    return next(candidate[1:] for candidate in found if 2 * candidate[0] >= most)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(
            csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:
        return []


def _types(sample: list[list[str]], header: list[str] | None, width: int) -> list[type[pl.DataType]]:
    """Let the CSV parser convert the columns that can hold nothing but plain numbers."""
    if any(re.search(r"\d,\d", cell) for row in sample for cell in row):
        return [pl.String] * width
    types: list[type[pl.DataType]] = []
    for index in range(width):
        role = role_of(header[index]) if header and index < len(header) else None
        plain = all(_PLAIN_NUMBER.fullmatch(row[index]) for row in sample[:-1] if index < len(row))
        types.append(pl.Float64 if plain and not (role and role[0] in ("symbol", "timeframe")) else pl.String)
    return types


def _parse_quickly(data: bytes, separator: str, skip: int, types: list[type[pl.DataType]]) -> pl.DataFrame | None:
    """Parse with Polars, unless rows are ragged or are not one to a line."""
    as_text: list[type[pl.DataType]] = [pl.String] * len(types)
    for attempt in (types, as_text):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            schema = {str(index): kind for index, kind in enumerate(attempt)}
            frame = pl.read_csv(data, has_header=False, separator=separator, skip_lines=skip, schema=schema)
            if b'"' in data and frame.height != data.count(b"\n") + (not data.endswith(b"\n")) - skip:
                return None
            return frame.with_row_index("line", skip + 1)
    return None


def _parse_carefully(table: Table, data: bytes, separator: str, skip: int, width: int) -> pl.DataFrame:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="\n")
    lines = (line.strip() + "\n" if separator == " " else line for line in islice(text, skip, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def rows() -> Iterator[tuple[int, list[str]]]:
        line = skip + 1
        try:
            for row in reader:
                if any(cell.strip() for cell in row[width:]):
                    table.ragged.append(line)
                if reader.line_num + skip > line and any(cell.count(separator) >= width - 1 for cell in row):
                    raise csv.Error  # the quote has swallowed other rows
                yield line, row[:width]
                line = reader.line_num + skip + 1
        except csv.Error:
            raise InvalidInput(f"{table.name}, line {line}: a quote is never closed. Mend it.", line=line) from None

    chunks, source = [numbered([pl.Series([], dtype=pl.String)] * width, [])], rows()
    while chunk := list(islice(source, 100_000)):
        columns = list(zip_longest(*(row for _, row in chunk)))
        columns += [(None,) * len(chunk)] * (width - len(columns))
        chunks.append(numbered([pl.Series(cells, dtype=pl.String) for cells in columns], [line for line, _ in chunk]))
    return pl.concat(chunks)
