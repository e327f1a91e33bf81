"""Reads a news collection, in JSON Lines, JSON or CSV, as people have it."""

import csv
import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any

from dateutil import parser as dates

from fastcore.errors import InvalidInput
from fastcore.readers import as_utf8

# The names that a field goes by, best first, without case or punctuation.
_NAMES = {
    "time": ("publishedat", "published", "publishedtime", "timepublished", "publishedutc", "publishedon", "pubdate",
             "publisheddate", "publishdate", "publishtime", "datetime", "timestamp", "time", "date", "createdat"),
    "title": ("title", "headline", "articletitle", "subject"),
    "text": ("text", "body", "content", "article", "summary", "description", "snippet"),
    "url": ("url", "link"),
    "source": ("source", "publisher"),
    "symbols": ("symbols", "symbol", "tickers", "ticker", "stock", "stocksymbol"),
}  # fmt: skip
_ZONE_HOURS = {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}
_DAY_AND_MONTH = re.compile(r"(?<![\d:.-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d\d)(?![\d-])")
_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([AaPp][Mm])? ?([A-Z]{1,4}|[+-]\d\d:?\d\d)?")
_EXCEL_EPOCH = datetime(1899, 12, 30)


@dataclass(frozen=True)
class Item:
    time: int  # ms by which it was certainly published
    title: str
    text: str
    url: str = ""
    source: str = ""
    symbols: str = ""


def read_news(path: Path, zone: tzinfo, day_first: bool | None) -> tuple[list[Item], int]:
    """Return a file's dated items, oldest first, and how many of its records are undated or unreadable."""
    try:
        data = path.read_bytes()
        text = as_utf8(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()
    except (OSError, EOFError) as error:
        raise InvalidInput(f"The news file {path.name} cannot be read: {error}. Check news_path.") from None
    is_json = re.match(r"\s*(?:(?:#|//|```).*\n\s*)*(\{|\[\s*[{\]])", text)
    records = list(_json_records(text) if is_json else _csv_records(text, path.name))
    items = items_of(records, zone, day_first)
    if records and not items:
        raise InvalidInput(f"The news file {path.name} has no record with a readable published_at and a title or text.")
    return items, len(records) - len(items)


def items_of(records: Iterable[Any], zone: tzinfo, day_first: bool | None) -> list[Item]:
    found = [_fields(record) for record in records if isinstance(record, Mapping)]
    if day_first is None:
        day_first = _day_comes_first([fields["time"] for fields in found])
    dated = [(published_ms(fields.pop("time"), zone, day_first), fields) for fields in found]
    items = [Item(time, **fields) for time, fields in dated if time is not None and (fields["title"] or fields["text"])]
    return sorted(dict.fromkeys(items), key=lambda item: (item.time, item.title, item.text))


def published_ms(value: str, zone: tzinfo, day_first: bool) -> int | None:
    """Return when an item was published, or None if that is not certain. A bare date counts as that day's end."""
    try:
        moment, has_time = _moment(value, day_first)
        moment = moment.replace(tzinfo=moment.tzinfo or zone, fold=1)  # the later of an hour that repeats
        return round(moment.timestamp() * 1000) if has_time else round((moment + timedelta(1)).timestamp() * 1000) - 1
    except (ValueError, OverflowError, OSError, Warning):
        return None


def _moment(value: str, day_first: bool) -> tuple[datetime, bool]:
    if re.fullmatch(r"\d{5}([.,]\d+)?", value):
        days = float(value.replace(",", "."))
        return _EXCEL_EPOCH + timedelta(seconds=round(days * 86_400)), not days.is_integer()
    if re.fullmatch(r"\d{9,19}(\.\d+)?", value) and not re.fullmatch(r"(19|20)\d{10}(\d\d)?", value):
        seconds = float(value)
        while seconds > 1e11:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC), True
    if re.match(r"\d{4}-\d\d-\d\d", value):
        try:
            return datetime.fromisoformat(value), len(value) > len("YYYY-MM-DD")
        except ValueError:
            pass
    day_first = day_first and bool(_DAY_AND_MONTH.search(value))
    # The parser fills in what the text lacks, so two different fillings show what that is.
    first, second = (
        dates.parse(value, default=filling, dayfirst=day_first, tzinfos=_zone_of)
        for filling in (datetime(2000, 1, 1), datetime(2004, 3, 2, 1))
    )
    if first.date() != second.date():
        raise ValueError(value)
    return first, first.hour == second.hour


def _zone_of(name: str | None, offset: int | None) -> int | None:
    if offset is None and name and name not in _ZONE_HOURS:
        raise ValueError(name)
    return _ZONE_HOURS[name] * 3600 if offset is None and name else offset


def _day_comes_first(values: list[str]) -> bool:
    matches = [match for value in values if (match := _DAY_AND_MONTH.search(value))]
    day_first, month_first = (any(int(match[group]) > 12 for match in matches) for group in (1, 3))
    if day_first != month_first or all(int(match[1]) == int(match[3]) for match in matches):
        return day_first
    if not month_first and all(match[2] == "." for match in matches):
        return True
    raise InvalidInput("The news has dates like 01/02/2024, which can be read two ways. Set the desk's news_day_first.")


def _fields(record: Mapping[Any, Any]) -> dict[str, str]:
    by_name = {_plain(str(name)): _text(value) for name, value in record.items()}
    if by_name.get("date") and _CLOCK.fullmatch(by_name.get("time", "")):
        by_name["time"] = f"{by_name['date']} {by_name['time']}"
    return {field: next(filter(None, map(by_name.get, names)), "") for field, names in _NAMES.items()}


def _plain(name: str) -> str:
    return re.sub(r"[^a-z]", "", re.sub(r"\((utc|gmt|ms|s)\)", "", name.lower()))


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        value = value.get("name")
    if isinstance(value, list):
        return ", ".join(str(item) for item in value if isinstance(item, str))
    return "" if value is None else " ".join(str(value).replace("\0", " ").split()).encode(errors="replace").decode()


def _json_records(text: str) -> Iterator[Any]:
    decoder, position, space = json.JSONDecoder(strict=False), 0, re.compile(r"(?:[\s,\ufeff]|(?:#|//|```).*)*")
    while (position := space.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            end = text.find("\n", position) + 1 or len(text)
            value, position = _mended(text[position:end]), end
        if isinstance(value, dict) and not _fields(value)["title"]:  # a service's reply, with the items in a list
            lists = (each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict))
            value = next(lists, value)
        yield from value if isinstance(value, list) else [value]


def _mended(line: str) -> Any:
    """Read a line that has a comma before its last brace, or else return None."""
    try:
        return json.loads(re.sub(r",\s*\}[\s,]*$", "}", line), strict=False)
    except (ValueError, RecursionError):
        return None


def _csv_records(text: str, name: str) -> Iterator[dict[str, str]]:
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text, newline="").readlines()
    for index, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = set(map(_plain, header))
            if names & set(_NAMES["time"]) and names & {*_NAMES["title"], *_NAMES["text"]}:
                rows = csv.reader(lines[index + 1 :], delimiter=separator, skipinitialspace=True)
                yield from (dict(zip(header, row, strict=False)) for row in rows if any(map(str.strip, row)))
                return
    if text.strip():
        raise InvalidInput(
            f"The news file {name} is neither JSON Lines nor a CSV whose header names a time (published_at, date…) "
            "and a title or text."
        )
