"""News under the clock: the local collection, its files, and Jina on loopback."""

import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from fastcore.errors import InvalidInput
from fastcore.times import iso_time
from mcp_app.desks.news_files import published_ms, read_news
from tests.support.clients import configure
from tests.support.desks import add_markets, desk_client, set_desk, walk, weekdays
from tests.support.exchanges import Answer, LoopbackExchange

NEWS = [
    {"published_at": "2024-01-02T09:00:00Z", "title": "Markets drift", "text": "Apple earnings are due; oil fell."},
    {"published_at": "2024-01-02T08:00:00Z", "title": "Apple earnings beat", "text": "Apple earned more."},
    {"published_at": "2024-01-03T10:00:00Z", "title": "贵州茅台股价上涨"},
    *({"published_at": "2024-01-01T10:00:00Z", "title": f"Filler {n}"} for n in range(5)),
    {"published_at": "2024-01-05T00:00:00Z", "title": "Apple, at the very clock"},
    {"published_at": "2024-01-05", "title": "Apple, some time on Friday"},
    {"published_at": "2024-01-04T22:00:00-05:00", "title": "Apple, late in New York"},
    {"title": "Apple, undated"},
    {"published_at": "2 hours ago", "title": "Apple, vaguely dated"},
]


@pytest.fixture
def desk(workspace):
    add_markets(workspace, "Stocks", "1D", {"AAPL": walk(weekdays("2024-01-01", 10), 1)})
    (workspace / "news.jsonl").write_text("\n".join(map(json.dumps, NEWS)))
    settings = {"exchange": "Stocks", "symbols": ["AAPL"], "timeframe": "1D", "start_date": "2024-01-05"}
    with desk_client(workspace, **settings, news_path="news.jsonl") as client:
        yield client


def titles(desk, query):
    return [item["title"] for item in desk.ok("search_news", query=query, limit=20)["items"]]


def test_only_earlier_items_show_best_match_first(desk):
    assert titles(desk, "apple's earning") == ["Apple earnings beat", "Markets drift"]
    assert titles(desk, "茅台") == ["贵州茅台股价上涨"]
    assert titles(desk, 'oil" NOT (title:* NEAR') == ["Markets drift"]
    assert desk.fails("search_news", query="?!")["code"] == "invalid_argument"
    desk.ok("next_step")
    assert len(titles(desk, "apple")) == 5 and not titles(desk, "undated vaguely")


def test_a_changed_or_missing_file_is_noticed(desk, workspace):
    assert titles(desk, "oil")
    (workspace / "news.jsonl").write_text(json.dumps({"date": "2024-01-01", "headline": "Gold"}))
    assert titles(desk, "oil gold") == ["Gold"]
    (workspace / "news.jsonl").unlink()
    assert "news_path" in desk.fails("search_news", query="oil")["message"]
    set_desk(workspace, news_path=None)
    assert desk.fails("search_news", query="oil")["code"] == "not_found"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, "2024-01-02T20:30:00Z")
            for text in (
                *("2024-01-02 15:30", "20240102T153000", "1704227400", "1704227400000", "45293.645833333"),
                *("Tue, 02 Jan 2024 20:30:00 GMT", "Jan 2, 2024 3:30 PM EST", "02/01/2024 15:30", "2024/01/02 15:30"),
            )
        ),
        *((text, "2024-01-03T04:59:59Z") for text in ("2024-01-02", "20240102", "2 January 2024", "45293")),
        ("2024-11-03 01:30", "2024-11-03T06:30:00Z"),
        *((text, None) for text in ("", "2024", "January 2024", "Jan 2", "15:30", "yesterday", "2024-01-02 15:30 XYZ")),
    ],
)
def test_a_time_is_read_as_the_latest_that_it_can_mean(text, expected):
    ms = published_ms(text, ZoneInfo("America/New_York"), day_first=True)
    assert (ms and iso_time(ms)) == expected


@pytest.mark.parametrize(
    "content",
    [
        b'date,title\n2024-01-13 10:00,"Caf\xc3\xa9, open"\n',
        "My export\r\n\r\nDate;Time;Headline\r\n13.01.2024;10:00;Café, open\r\n;;\r\n".encode("cp1252"),
        "Published At\tTitle\n01/13/2024 10:00 AM\tCafé, open\n".encode("utf-16"),
        b'{"feed": [\n{"time_published": "20240113T100000",\n"title": "Caf\\u00e9, open"}]}',
        b'```json\n{"time": "2024-01-13 10:00", "title": "Caf\\u00e9, open",}\n```',
        b'{"title": "cut sho\n{"timestamp": 1705140000, "title": "Caf\\u00e9, open"}\n',
    ],
)
def test_files_as_people_have_them(tmp_path, content):
    (tmp_path / "news").write_bytes(content)
    (item,) = read_news(tmp_path / "news", UTC, None)[0]
    assert (iso_time(item.time), item.title) == ("2024-01-13T10:00:00Z", "Café, open")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("date,title\n01/02/2024,x", "news_day_first"),
        ("a,b\n1,2", "header"),
        ('{"when": "2024-01-01", "title": "x"}', "no record"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, content, words):
    (tmp_path / "news").write_text(content)
    with pytest.raises(InvalidInput, match=words):
        read_news(tmp_path / "news", UTC, None)


def test_the_web_obeys_the_same_date_rule_and_keeps_its_key(desk, workspace, monkeypatch, caplog):
    pages = [
        {"title": "Before", "url": "a", "description": "text", "date": "Jan 3, 2024"},
        {"title": "Exact", "url": "b", "publishedTime": "2024-01-04T23:00:00Z"},
        {"title": "After", "url": "c", "date": "Jan 8, 2024"},
        {"title": "Perhaps after, somewhere", "url": "d", "date": "Jan 4, 2024"},
        {"title": "Perhaps in February", "url": "e", "date": "01/02/2024"},
        {"title": "Undated", "url": "f"},
    ]
    monkeypatch.delenv("JINA_API_KEY", raising=False)
    with LoopbackExchange({}) as jina:
        configure(workspace, endpoints={"Jina": jina.url})
        set_desk(workspace, web_news=True)
        assert "JINA_API_KEY" in desk.ok("search_news", query="oil")["warnings"][0] and not jina.requests

        monkeypatch.setenv("JINA_API_KEY", "loopback-key")
        jina.faults += [Answer({"code": 200, "data": pages}), Answer({"message": "bad loopback-key"}, 401), 503]
        assert titles(desk, "oil & gas") == ["Markets drift", "Before", "Exact"]
        assert jina.requests[0].query == {"q": "oil & gas"}
        assert jina.requests[0].headers["Authorization"] == "Bearer loopback-key"

        refused = desk.ok("search_news", query="oil")
        assert len(refused["items"]) == 1 and "HTTP 401" in refused["warnings"][0]
        set_desk(workspace, news_path=None)
        failed = desk.fails("search_news", query="oil")
    assert "HTTP 503" in failed["message"] and "loopback-key" not in json.dumps([refused, failed, caplog.text])


@pytest.mark.parametrize(
    "title", ["Zoë Gösô-Veçvô", "该拨辽吼", "砂滝表ゴググウ", "Chips \U0001f469\u200d\U0001f52c ✅"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_a_few_foreign_letters_are_not_taken_for_a_code_page(tmp_path, title, encoding):
    (tmp_path / "news.csv").write_text(f"published_at,title\n2024-03-11 14:00,{title}\n", encoding)
    assert read_news(tmp_path / "news.csv", UTC, None)[0][0].title == title
