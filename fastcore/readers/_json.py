"""Finds tables of candles in JSON and JSON Lines, however a service or a library nests them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import polars as pl

from fastcore.errors import InvalidInput
from fastcore.readers._headers import (
    HEAD_ROWS,
    PRICES,
    Content,
    NoCandles,
    Table,
    find_head,
    numbered,
    qualified_role,
    role_of,
    words,
)

_OPENING = re.compile(rb"\s*(?:(?:```|//)[^\n]*\n\s*)*(?=[\[{]\s*[\[{\"\d\]}])")
_TIME_KEY = re.compile(r"\d[\d\W]{4}|\d+$")
_MAX_DEPTH, _MAX_KEYS = 8, 500


@dataclass(frozen=True)
class _Context:
    """What the objects around a table say about it."""

    name: str
    content: Content
    symbol: str | None = None
    timezone: str | None = None
    lines: Sequence[int] | None = None  # of a list's items, when each had a line of its own
    depth: int = 0

    def is_row(self, record: dict[str, Any]) -> bool:
        return self.content.is_named([key for key, value in record.items() if not isinstance(value, list | dict)])

    def table(self, header: list[str] | None, columns: Sequence[Sequence[Any]], first: int = 0) -> Table:
        frame = numbered([_series(cells) for cells in columns], self.lines[first:] if self.lines else first + 1)
        kind, place = ("JSON Lines", "line") if self.lines else ("JSON", "item")
        return Table(self.name, kind, frame, header, place, self.symbol, self.timezone)


def is_json(data: bytes) -> bool:
    return bool(_OPENING.match(data[:4096]))


def json_tables(name: str, data: bytes, content: Content) -> list[Table]:
    opening = _OPENING.match(data[:4096])
    skipped = opening[0] if opening else b""
    text = "\n" * skipped.count(b"\n") + data[len(skipped) :].decode(errors="replace").rstrip().removesuffix("```")
    values, lines = _documents(name, text)
    root, context = values[0], _Context(name, content)
    if len(values) > 1:
        root, context = values, replace(context, lines=lines)
    if not (tables := list(_search(root, context))):
        raise NoCandles(f"{name} is JSON, but holds no {content.name}. A row needs a time and {content.needs}.")
    return tables


def _documents(name: str, text: str) -> tuple[list[Any], list[int]]:
    decoder, space = json.JSONDecoder(object_pairs_hook=_keep_repeats), re.compile(r"[\s,]*")
    values, lines, position, counted, line = [], [], 0, 0, 1
    while (position := space.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InvalidInput(
                f"{name}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). Look for a comma "
                "after the last item, or a file that was cut short.",
                line=error.lineno,
            ) from None
        except (RecursionError, ValueError):
            raise InvalidInput(f"{name}, line {line}: the JSON nests too deeply or has an endless number.") from None
        values.append(value)
        lines.append(line)
    return values, lines


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keep both values of a repeated key, which may be two candles for one time."""
    node = dict(pairs)
    if len(node) < len(pairs):
        node = {}
        for index, (key, value) in enumerate(pairs):
            node[key if key not in node else f"{key}\0{index}"] = value
    return node


def _search(node: Any, context: _Context) -> Iterator[Table]:
    if context.depth <= _MAX_DEPTH and node and isinstance(node, list | dict):
        inner = replace(context, depth=context.depth + 1)
        yield from _in_list(node, inner) if isinstance(node, list) else _in_object(node, inner)


def _in_list(items: list[Any], context: _Context) -> Iterator[Table]:
    sample = items[:HEAD_ROWS]
    if any(isinstance(item, dict) and context.is_row(_flat(item)) for item in sample):
        yield context.table(*_columns(items))
        return
    rows = [[_text(cell) or "" for cell in item[:_MAX_KEYS]] if isinstance(item, list) else [] for item in sample]
    if head := find_head(rows, context.content):
        body = [item[:_MAX_KEYS] if isinstance(item, list) else [item] for item in items[head.start :]]
        yield context.table(head.header, list(zip_longest(*body)), head.start)
        return
    for item in items:
        yield from _search(item, replace(context, lines=None))


def _in_object(node: dict[str, Any], context: _Context) -> Iterator[Table]:
    context = _with_metadata(node, context)
    match node:
        case {"timestamp": list(times), "indicators": {"quote": [dict(quote), *_], **others}}:  # Yahoo
            node = {"timestamp": times, **quote}
            match others:
                case {"adjclose": [dict(adjusted), *_]}:
                    node |= adjusted
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):  # pandas
            index = {"index": node["index"]} if "index" in node else {}
            node = index | dict(zip(map(str, names), map(list, zip_longest(*rows)), strict=False))
    lists = {key: value for key, value in node.items() if isinstance(value, list)}
    objects = {key: value for key, value in node.items() if isinstance(value, dict)}
    if context.content.is_named(list(lists)):
        yield context.table(list(lists), list(zip(*zip_longest(*lists.values()), strict=True)))
    elif context.content.is_named(list(objects)):
        keys = list(dict.fromkeys(key for column in objects.values() for key in column))
        yield context.table(
            ["index", *objects], [keys, *([each.get(key) for key in keys] for each in objects.values())]
        )
    elif any(_TIME_KEY.match(key) and context.is_row(value) for key, value in objects.items()):
        header, columns = _columns(list(objects.values()))
        yield context.table(["index", *header], [[key.partition("\0")[0] for key in objects], *columns])
    elif lists and all(
        _TIME_KEY.match(key) and row and not isinstance(row[0], list | dict) for key, row in lists.items()
    ):
        yield from _in_list([[key.partition("\0")[0], *row] for key, row in lists.items()], context)
    elif context.is_row(node) and context.depth == 1:
        yield context.table(*_columns([node]))
    else:
        for key, value in node.items():
            is_symbol = re.fullmatch(r"[A-Z0-9^][A-Z0-9./=:_-]{0,24}", key) and re.search("[A-Z]", key)
            yield from _search(value, replace(context, symbol=key) if is_symbol and not context.symbol else context)


def _with_metadata(node: dict[str, Any], context: _Context) -> _Context:
    metadata = [value for key, value in node.items() if key[:4].lower() == "meta" and isinstance(value, dict)]
    for source in (node, *metadata):
        for key, value in source.items():
            name = "".join(words(key)) if isinstance(value, str) else ""
            if name in ("symbol", "ticker", "pair", "instrument"):
                context = replace(context, symbol=value)
            elif name in ("timezone", "exchangetimezone", "exchangetimezonename"):
                context = replace(context, timezone=value)
    return context


def _flat(record: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Lift the fields of nested objects: ``{"mid": {"o": 1}}`` becomes ``{"mid open": 1}``."""
    flat = {}
    for key, value in record.items():
        while isinstance(value, dict) and len(value) == 1 and next(iter(value)).startswith("$"):  # MongoDB's types
            (value,) = value.values()
        if not isinstance(value, dict):
            flat[key] = value
        elif len(value) < 30 and depth < 2:
            for inner, cell in _flat(value, depth + 1).items():
                if role := role_of(inner):
                    flat[f"{key} {role[0]}" if role[0] in PRICES else inner] = cell
                elif depth == 0 and qualified_role(inner) and inner not in value:
                    flat[inner] = cell
    return flat


def _columns(items: list[Any]) -> tuple[list[str], list[list[Any]]]:
    records = [_flat(item) if isinstance(item, dict) else {} for item in items]
    keys = list(dict.fromkeys(key for record in records for key in record))[:_MAX_KEYS]
    return keys, [[record.get(key) for record in records] for key in keys]


def _series(cells: Sequence[Any]) -> pl.Series:
    if all(type(cell) in (float, int) and abs(cell) < 1e30 for cell in cells):
        return pl.Series([float(cell) for cell in cells], dtype=pl.Float64)
    return pl.Series([_text(cell) for cell in cells], dtype=pl.String)


def _text(cell: Any) -> str | None:
    if isinstance(cell, list | dict):
        return "[…]"
    return None if cell is None else str(cell).encode(errors="replace").decode()
