"""Ranked search over the news that was published before the clock."""

import logging
import os
import re
import sqlite3
import threading
from bisect import bisect_left
from dataclasses import astuple
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastcore.errors import CodedError, InvalidInput, NotFound
from fastcore.progress import Progress
from fastcore.times import iso_time
from jesse_bridge.downloads.web import Transient, Web
from mcp_app.desks.desk import Desk
from mcp_app.desks.models import News, NewsArguments, NewsItem
from mcp_app.desks.news_files import Item, items_of, read_news
from mcp_app.workspace.settings import DeskSettings, Settings

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".gz")
_TEXT_CHARACTERS = 700
_UNSPACED = re.compile(r"([\u3040-\u30ff\u3400-\u9fff])")  # Chinese and Japanese: each character is a word


def search(args: NewsArguments, desk: Desk, collection: "Collection", progress: Progress) -> News:
    query, limit, workspace = args.query, args.limit, desk.facilities.settings()
    with desk.visit(progress):
        clock, settings = desk.quotes.time, desk.settings
    if settings.mask:
        raise CodedError(
            "permission_denied", "search_news is off on a masked desk: news would unmask it. Do not retry."
        )
    if not (settings.news_path or settings.web_news):
        raise NotFound("This desk has no news: the operator has set neither news_path nor web_news. Do not retry.")
    if not re.search(r"[^\W_]", query):
        raise InvalidInput("The query has no words. Give some, such as a company's name.")
    path = settings.news_path and workspace.path(settings.news_path)
    items = collection.search(path, settings, query, clock, limit) if path else []
    warnings = []
    if settings.web_news:
        try:
            found = [item for item in _search_web(workspace, query, progress) if item.time < clock]
        except CodedError as error:
            if not settings.news_path or error.code == "cancelled":
                raise
            found, warnings = [], [f"Only the local news was searched. {error.message}"]
        known = {item.url for item in items if item.url}
        found = [item for item in found if item.url not in known]
        items = items[: max(limit - len(found), (limit + 1) // 2)] + found
    return News(time=iso_time(clock), items=[_described(item) for item in items[:limit]], warnings=warnings)


class Collection:
    """The index takes an item only once the clock has passed it. Otherwise later items would sway the ranking."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE news USING fts5(title, text, symbols, content='', tokenize=porter)")
        self._version: Any = None
        self._items: list[Item] = []
        self._indexed = 0

    def search(self, path: Path, settings: DeskSettings, query: str, clock: int, limit: int) -> list[Item]:
        words = " OR ".join(f'"{_spaced(word)}"' for word in re.findall(r"[^\W_]+", query))
        with self._lock:
            self._read(path, settings)
            stop = bisect_left(self._items, clock, key=lambda item: item.time)
            if stop < self._indexed:
                self._empty()
            rows = (
                (index, *map(_spaced, (item.title, item.text, item.symbols)))
                for index, item in enumerate(self._items[self._indexed : stop], self._indexed)
            )
            with self._db:
                self._db.executemany("INSERT INTO news (rowid, title, text, symbols) VALUES (?, ?, ?, ?)", rows)
            self._indexed = stop
            ranked = "SELECT rowid FROM news WHERE news MATCH ? ORDER BY bm25(news, 3, 1, 3), rowid DESC LIMIT ?"
            return [self._items[index] for (index,) in self._db.execute(ranked, [words, limit])]

    def close(self) -> None:
        self._db.close()

    def _read(self, path: Path, settings: DeskSettings) -> None:
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES) if path.is_dir() else [path]
        version = [_stamp(file) for file in files], settings.news_timezone, settings.news_day_first
        if version == self._version:
            return
        try:
            zone = ZoneInfo(settings.news_timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InvalidInput("news_timezone must be a zone's name, such as UTC or America/New_York.") from None
        items: list[Item] = []
        for file in files:
            dated, left_out = read_news(file, zone, settings.news_day_first)
            items += dated
            if left_out:  # for the operator only: the count includes records from after the clock
                message = "%s: %d record(s) are undated, repeated or unreadable, and are left out"
                logging.getLogger("jesse-mcp").warning(message, file, left_out)
        self._empty()
        self._items, self._version = sorted(set(items), key=astuple), version

    def _empty(self) -> None:
        self._db.execute("INSERT INTO news (news) VALUES ('delete-all')")
        self._indexed = 0


def _search_web(settings: Settings, query: str, progress: Progress) -> list[Item]:
    if not (key := os.environ.get("JINA_API_KEY", "").strip()):
        raise InvalidInput("web_news needs a key: the operator must set JINA_API_KEY in the server's environment.")
    web = Web("Jina", settings.endpoints, progress, secret=key)
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json", "X-Respond-With": "no-content"}
    try:
        reply = web.request(f"https://s.jina.ai/?{urlencode({'q': query})}", headers=headers)
        if reply.status == 422:  # how it says that nothing was found
            return []
        if reply.status != 200:
            raise web.error(f"refused the search (HTTP {reply.status}). Check JINA_API_KEY.", "execution_failed")
        body = reply.json()
    except Transient as failure:
        raise web.error(f"{failure}. Try again later.", "execution_failed") from None
    records = body.get("data") if isinstance(body, dict) else None
    items: list[Item] = []
    for record in records if isinstance(records, list) else ():
        # The page's zone and date order are unknown, so it is read in the way that makes it latest.
        readings = [item for order in (False, True) for item in items_of([record], ZoneInfo("Etc/GMT+12"), order)]
        items += sorted(readings, key=lambda item: item.time)[-1:]
    return items


def _described(item: Item) -> NewsItem:
    text = item.text if len(item.text) <= _TEXT_CHARACTERS else f"{item.text[:_TEXT_CHARACTERS]}…"
    optional = {"url": item.url[:300], "source": item.source[:100], "symbols": item.symbols[:100]}
    shown = {"published_at": iso_time(item.time), "title": item.title[:300], "text": text}
    return NewsItem.of(shown | {name: value for name, value in optional.items() if value})


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text)


def _stamp(file: Path) -> tuple[Any, ...]:
    return (file, file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else (file,)
