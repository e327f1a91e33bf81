"""Exchanges and data services on loopback, each with its own paths, shapes, page limits and errors.

::

    with LoopbackExchange({"BTC-USDT": minute_rows}) as exchange:
        settings = {"endpoints": exchange.endpoints}
        exchange.now_ms = ...            # its clock: later candles are unborn, and the current one is unfinished
        exchange.faults += [429, "cut"]  # what the next requests get in place of an answer
"""

import copy
import hashlib
import io
import json
import re
import threading
import time
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from zoneinfo import ZoneInfo

import numpy as np

MINUTE, DAY = 60_000, 86_400_000
_WORDS = {"D": 1440, "ONE_MINUTE": 1, "FIVE_MINUTE": 5, "FIFTEEN_MINUTE": 15}
_WORDS |= {"ONE_HOUR": 60, "TWO_HOUR": 120, "SIX_HOUR": 360, "ONE_DAY": 1440}
_ROUTES = []


@dataclass
class Answer(Exception):
    """A reply, which a route may also raise. A body that is not bytes is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    path: str
    query: dict
    headers: dict
    at: float


class LoopbackExchange:
    """Serves rows in Jesse's order under every exchange's API at once.

    A fault is a status, an ``Answer``, None (answer properly), "stall", "cut" (the connection drops in mid-reply),
    "half" (half of the JSON, as if it were all) or "empty" (an answer with no candles).
    """

    def __init__(self, candles, now_ms=None):
        self.candles = dict(candles)
        self.now_ms = now_ms
        self.faults = []
        self.requests = []
        self.archives = {}  # rows by symbol, for Binance's monthly and daily files
        self.funding = {}  # rows of time and rate by symbol
        self.months_late = 0  # ms from a month's end to its file
        self.api_blocked = False  # as Binance's API is in some regions, though its archives are not
        self.splits = {}  # Alpha Vantage's factors by date
        self.dividend_factor = 1.0  # Yahoo's adjusted close over its close
        self.key = "LOOPBACKKEY12345"
        self.paid_plan = True
        self.zone, self.instrument = "America/New_York", "EQUITY"
        self.stalled = threading.Event()
        self._closing = threading.Event()
        self._hiding = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.exchange = self
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.endpoints = {"*": self.url}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def now(self):
        return int(time.time() * 1000) if self.now_ms is None else self.now_ms

    def born(self, symbol, unknown):
        """Return the rows that have begun, or raise the answer ``unknown``."""
        listed = {_bare(name): rows for name, rows in self.candles.items()}
        if _bare(symbol) not in listed:
            raise unknown
        rows = listed[_bare(symbol)]
        return rows[:0] if self._hiding else rows[rows[:, 0] <= self.now]

    def paid(self, symbol, start, end, unknown):
        """Return (time, rate as text) for the funding from start to end, both included. Some stamps are late."""
        listed = {_bare(name): events for name, events in self.funding.items()}
        if _bare(symbol) not in listed:
            raise unknown
        stamped = [
            (int(ms) + int(ms) // 3_600_000 % 3 * 214, repr(rate)) for ms, rate in listed[_bare(symbol)].tolist()
        ]
        return [event for event in stamped if int(start) <= event[0] <= min(int(end), self.now)]

    def bars(self, symbol, interval, start, end, unknown, kept=None):
        """Return (time, open, close, high, low, volume) for the bars that open from start to end, both included."""
        rows, step = self.born(symbol, unknown).copy(), _minutes(interval) * MINUTE
        forming = rows[:, 0] + MINUTE > self.now
        rows[forming, 2:5], rows[forming, 5] = rows[forming, 1:2], 0
        opens = rows[:, 0] // step * step
        oldest = self.now // step * step - (kept - 1) * step if kept else -np.inf
        wanted = (opens >= max(float(start), oldest)) & (opens <= (np.inf if end is None else float(end)))
        rows, opens = rows[wanted], opens[wanted]
        if not len(rows):
            return []
        times, firsts = np.unique(opens, return_index=True)
        columns = (
            times.astype(np.int64),
            rows[firsts, 1],
            rows[np.r_[firsts[1:] - 1, -1], 2],
            np.maximum.reduceat(rows[:, 3], firsts),
            np.minimum.reduceat(rows[:, 4], firsts),
            np.add.reduceat(rows[:, 5], firsts),
        )
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def answer(self, request, fault):
        if isinstance(fault, int):
            return Answer({"code": 0, "msg": "Service unavailable."}, fault)
        if isinstance(fault, Answer):
            return fault
        self._hiding = fault == "empty"
        for pattern, serve in _ROUTES:
            if match := re.fullmatch(pattern, request.path):
                try:
                    return Answer(serve(self, request.query, *match.groups()))
                except Answer as answer:
                    return answer
        return Answer(b"no such path", 404)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        exchange, url = self.server.exchange, urlsplit(self.path)
        posted = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = Request(unquote(url.path), dict(parse_qsl(url.query)) | posted, dict(self.headers), time.monotonic())
        exchange.requests.append(request)
        fault = exchange.faults.pop(0) if exchange.faults else None
        if fault == "stall":
            exchange.stalled.set()
            exchange._closing.wait(60)
            return
        answer = exchange.answer(request, fault)
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        sent = body[: len(body) // 2] if fault in ("cut", "half") else body
        self.send_response_only(answer.status)
        headers = {"Date": formatdate(exchange.now / 1000, usegmt=True), "Content-Type": "application/json"}
        for name, value in (
            headers | {"Content-Length": len(body if fault == "cut" else sent)} | answer.headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(sent)

    do_POST = do_GET


def _route(pattern):
    return lambda serve: _ROUTES.append((pattern, serve)) or serve


def _bare(symbol):
    return re.sub(r"[-_:/]", "", symbol.upper().replace("XBT", "BTC"))


def _minutes(interval):
    if interval in _WORDS:
        return _WORDS[interval]
    count, unit = re.fullmatch(r"(\d+)([a-z]?)[a-z]*", str(interval).lower()).groups()
    return int(count) * {"": 1, "m": 1, "h": 60, "d": 1440}[unit]


def _ms(seconds):
    return int(seconds) * 1000


def _binance_row(bar, step, unit=1):
    t, o, c, h, lo, v = bar
    return [t * unit, *map(str, (o, h, lo, c, v)), (t + step) * unit - 1, str(v * c), 1, "0", "0", "0"]


@_route(r"/(?:api/v3|fapi/v1)/klines")
def _binance(exchange, query):
    if "start" in query:  # Apex has the same path
        return _apex(exchange, query)
    if exchange.api_blocked:
        raise Answer({"code": 0, "msg": "Service unavailable from a restricted location."}, 451)
    unknown = Answer({"code": -1121, "msg": "Invalid symbol."}, 400)
    bars = exchange.bars(query["symbol"], query["interval"], query["startTime"], query.get("endTime"), unknown)
    step = _minutes(query["interval"]) * MINUTE
    return [_binance_row(bar, step) for bar in bars[: min(int(query.get("limit", 500)), 1000)]]


@_route(
    r"/data/(spot|futures/um)/(?:monthly(?=.*-\d{4}-\d\d\.)|daily(?=.*-\d\d-\d\d\.))/klines/(\w+)/(\w+)/(\2-\3-([\d-]+))\.zip(\.CHECKSUM)?"
)
def _binance_archive(exchange, _query, market, symbol, interval, name, month, checksum):
    absent = Answer(b"<Error><Code>NoSuchKey</Code></Error>", 404)
    start, end = (int((np.datetime64(month) + later).astype("datetime64[ms]").astype(np.int64)) for later in (0, 1))
    published = copy.copy(exchange)
    published.candles = exchange.archives
    bars = published.bars(symbol, interval, start, end - 1, absent)
    if not bars or end + exchange.months_late * (len(month) == 7) > exchange.now:
        raise absent
    unit = 1000 if market == "spot" and month >= "2025-01" else 1
    lines = [",".join(map(str, _binance_row(bar, _minutes(interval) * MINUTE, unit))) for bar in bars]
    if market != "spot" and month >= "2022-01":
        header = "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume"
        lines.insert(0, f"{header},taker_buy_quote_volume,ignore")
    archive = zipped(f"{name}.csv", "\n".join(lines) + "\n")
    return checksum_line(archive, name) if checksum else archive


@_route(r"/fapi/v1/fundingRate")
def _binance_funding(exchange, query):
    if exchange.api_blocked:
        raise Answer({"code": 0, "msg": "Service unavailable from a restricted location."}, 451)
    events = exchange.paid(query["symbol"], query["startTime"], query["endTime"], Answer([]))
    events = events[: min(int(query.get("limit", 100)), 1000)]
    return [{"symbol": query["symbol"], "fundingTime": ms, "fundingRate": rate, "markPrice": ""} for ms, rate in events]


@_route(r"/data/futures/um/monthly/fundingRate/(\w+)/(\1-fundingRate-(\d{4}-\d\d))\.zip(\.CHECKSUM)?")
def _binance_funding_archive(exchange, _query, symbol, name, month, checksum):
    absent = Answer(b"<Error><Code>NoSuchKey</Code></Error>", 404)
    start, end = (int((np.datetime64(month) + later).astype("datetime64[ms]").astype(np.int64)) for later in (0, 1))
    events = exchange.paid(symbol, start, end - 1, absent)
    if not events or end + exchange.months_late > exchange.now:
        raise absent
    lines = ["calc_time,funding_interval_hours,last_funding_rate", *(f"{ms},8,{rate}" for ms, rate in events)]
    archive = zipped(f"{name}.csv", "\n".join(lines) + "\n")
    return checksum_line(archive, name) if checksum else archive


@_route(r"/v5/market/funding/history")
def _bybit_funding(exchange, query):
    if "startTime" in query and "endTime" not in query:
        return {"retCode": 10001, "retMsg": "params error: Time Is Invalid", "result": {}}
    unknown = Answer({"retCode": 10001, "retMsg": "params error: Symbol Is Invalid", "result": {}})
    events = exchange.paid(query["symbol"], query.get("startTime", 0), query.get("endTime", exchange.now), unknown)
    rows = [{"symbol": query["symbol"], "fundingRate": rate, "fundingRateTimestamp": str(ms)} for ms, rate in events]
    return {"retCode": 0, "retMsg": "OK", "result": {"list": rows[::-1][: min(int(query["limit"]), 200)]}}


def zipped(name, text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        files.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 1)
    return packed.getvalue()


def checksum_line(archive, name="archive"):
    return f"{hashlib.sha256(archive).hexdigest()}  {name}.zip\n".encode()


@_route(r"/v2/conf/pub:list:pair:exchange")
def _bitfinex_pairs(exchange, _query):
    return [[name.replace("-", "" if len(name) == 7 else ":") for name in exchange.candles]]


@_route(r"/v2/candles/trade:(\w+):t(.+)/hist")
def _bitfinex(exchange, query, interval, symbol):
    bars = exchange.bars(symbol, interval, query["start"], query["end"], Answer([]))
    return (bars if query.get("sort") == "1" else bars[::-1])[: min(int(query["limit"]), 10_000)]


@_route(r"/v5/market/kline")
def _bybit(exchange, query):
    unknown = Answer({"retCode": 10001, "retMsg": "Not supported symbols", "result": {}})
    bars = exchange.bars(query["symbol"], query["interval"], query["start"], None, unknown)[: int(query["limit"])]
    rows = [list(map(str, (t, o, h, lo, c, v, v * c))) for t, o, c, h, lo, v in reversed(bars)]
    return {
        "retCode": 0,
        "retMsg": "OK",
        "result": {"symbol": query["symbol"], "category": query["category"], "list": rows},
    }


@_route(r"/api/v3/brokerage/market/products/(.+)/candles")
def _coinbase(exchange, query, symbol):
    if (int(query["end"]) - int(query["start"])) / 60 / _minutes(query["granularity"]) >= 350:
        raise Answer(
            {"error": "INVALID_ARGUMENT", "message": "number of candles requested should be less than 350"}, 400
        )
    unknown = Answer({"error": "INVALID_ARGUMENT", "message": "ProductID is invalid"}, 400)
    bars = exchange.bars(symbol, query["granularity"], _ms(query["start"]), _ms(query["end"]), unknown)
    keys = "start", "open", "close", "high", "low", "volume"
    return {"candles": [dict(zip(keys, map(str, (t // 1000, *rest)), strict=True)) for t, *rest in reversed(bars)]}


@_route(r"/api/v4/(spot|futures/usdt)/candlesticks")
def _gate(exchange, query, market):
    step, start, end = _minutes(query["interval"]) * MINUTE, _ms(query["from"]), _ms(query["to"])
    most = 1000 if market == "spot" else 2000
    if (end - start) / step >= most:
        message = f"Candlestick range too broad. Maximum {most} data points are allowed per request"
        raise Answer({"label": "INVALID_PARAM_VALUE", "message": message}, 400)
    if (exchange.now - start) / step > 10_000:
        message = "Candlestick too long ago. Maximum 10000 points ago are allowed"
        raise Answer({"label": "INVALID_PARAM_VALUE", "message": message}, 400)
    unknown = Answer({"label": "INVALID_CURRENCY_PAIR" if market == "spot" else "CONTRACT_NOT_FOUND"}, 400)
    bars = exchange.bars(query.get("contract") or query["currency_pair"], query["interval"], start, end, unknown)
    if market == "spot":
        return [[*map(str, (t // 1000, v * c, c, h, lo, o, v)), "true"] for t, o, c, h, lo, v in bars]
    return [{"t": t // 1000, "v": v, "c": str(c), "h": str(h), "l": str(lo), "o": str(o)} for t, o, c, h, lo, v in bars]


def _lettered(bars):
    return [{"t": t, **dict(zip("ochlv", map(str, rest), strict=True))} for t, *rest in bars]


@_route(r"/info")
def _hyperliquid(exchange, query):
    if query["type"] == "allPerpMetas":
        return [{"universe": [{"name": name.split("-")[0]} for name in [*exchange.candles, *exchange.funding]]}]
    if query["type"] == "fundingHistory":
        if (symbol := f"{query['coin']}-USD") not in exchange.funding:
            raise Answer(None, 500)
        events = exchange.paid(symbol, query["startTime"], query["endTime"], None)[:500]
        return [{"coin": query["coin"], "fundingRate": rate, "premium": "0.0", "time": ms} for ms, rate in events]
    asked = query["req"]
    symbol, unknown = f"{asked['coin']}-USD", Answer(None, 500)
    if symbol not in exchange.candles:  # kPEPE is not KPEPE
        raise unknown
    return _lettered(exchange.bars(symbol, asked["interval"], asked["startTime"], asked.get("endTime"), unknown, 5000))


def _apex(exchange, query):
    bars = exchange.bars(query["symbol"], query["interval"], _ms(query["start"]), None, Answer({"data": {}}))
    return {"data": {query["symbol"]: _lettered(bars[: min(int(query["limit"]), 200)])} if bars else {}}


@_route(r"/api/v1/orderBookDetails")
def _lighter_markets(exchange, _query):
    markets = [{"symbol": name.split("-")[0], "market_id": index} for index, name in enumerate(exchange.candles)]
    return {"code": 200, "order_book_details": markets}


@_route(r"/api/v1/candles")
def _lighter(exchange, query):
    symbol = list(exchange.candles)[int(query["market_id"])]
    bars = exchange.bars(symbol, query["resolution"], query["start_timestamp"], query["end_timestamp"], None)
    candles = [{key: value for key, value in bar.items() if float(value)} for bar in _lettered(bars[-500:])]
    return {"code": 200, "c": candles}


@_route(r"/api/v1/market/candles")
def _kucoin_spot(exchange, query):
    unknown = Answer({"code": "400100", "msg": "This pair is not provided at present"})
    bars = exchange.bars(query["symbol"], query["type"], _ms(query["startAt"]), _ms(query["endAt"]) - 1, unknown)
    rows = [list(map(str, (t // 1000, o, c, h, lo, v, v * c))) for t, o, c, h, lo, v in reversed(bars)]
    return {"code": "200000", "data": rows[:1500]}


@_route(r"/api/v1/kline/query")
def _kucoin_futures(exchange, query):
    unknown = Answer({"code": "200003", "msg": "The symbol parameter is invalid."})
    bars = exchange.bars(query["symbol"][:-1], query["granularity"], query["from"], query["to"], unknown)
    return {"code": "200000", "data": [[t, o, h, lo, c, v] for t, o, c, h, lo, v in bars[:200]]}


@_route(r"/0/public/AssetPairs")
def _kraken_pairs(exchange, _query):
    names = [name.replace("BTC", "XBT") for name in exchange.candles]
    pairs = {name: {"altname": name.replace("-", ""), "wsname": name.replace("-", "/")} for name in names}
    return {"error": [], "result": pairs}


@_route(r"/0/public/OHLC")
def _kraken_spot(exchange, query):
    unknown = Answer({"error": ["EQuery:Unknown asset pair"]})
    bars = exchange.bars(query["pair"], query["interval"], _ms(query["since"]) + 1, None, unknown, 720)
    rows = [[t // 1000, *map(str, (o, h, lo, c, c, v)), 1] for t, o, c, h, lo, v in bars]
    return {"error": [], "result": {query["pair"]: rows, "last": exchange.now // 1000}}


@_route(r"/api/charts/v1/trade/PF_(\w+)/(\w+)")
def _kraken_futures(exchange, query, symbol, interval):
    bars = exchange.bars(symbol, interval, _ms(query["from"]), _ms(query["to"]), Answer(b"Invalid symbol", 400))
    keys = "open", "close", "high", "low", "volume"
    candles = [{"time": t, **dict(zip(keys, map(str, rest), strict=True))} for t, *rest in bars[:2000]]
    return {"candles": candles, "more_candles": len(bars) > 2000}


def _massive_bars(exchange, ticker, start, end):
    if exchange.requests[-1].headers.get("Authorization") != f"Bearer {exchange.key}":
        raise Answer({"status": "ERROR", "error": "Unknown API Key"}, 401)
    bare = ticker.split(":")[-1]
    symbol = bare if ticker[:2] in ("C:", "X:") else f"{bare}-USD"
    return exchange.bars(symbol, "1m", start, end, Answer({"status": "OK", "resultsCount": 0}))


@_route(r"/v2/aggs/ticker/(.+)/range/1/minute/(\d+)/(\d+)")
def _massive(exchange, _query, ticker, start, end):
    results = [dict(zip("tochlv", bar, strict=True)) for bar in _massive_bars(exchange, ticker, start, end)]
    return {"status": "OK", "ticker": ticker, "resultsCount": len(results), "results": results}


@_route(r"/v3/reference/tickers")
def _massive_tickers(_exchange, query):
    listed = query["market"] == ("crypto" if "BTC" in query["ticker"] else "fx")
    return {"status": "OK", "results": [{"ticker": query["ticker"], "market": query["market"]}] if listed else []}


@_route(r"/futures/v1/(contracts|products|aggs/.+)")
def _massive_futures(exchange, query, what):
    if what == "contracts":
        results = [{"ticker": query["ticker"], "type": "single", "product_code": "P"}]
    elif what == "products":
        results = [{"product_code": "P", "trade_currency_code": "USD", "settlement_currency_code": "USD"}]
    else:
        start, end = (int(query[f"window_start.{edge}"]) // 10**6 for edge in ("gte", "lt"))
        keys = "window_start", "open", "close", "high", "low", "volume"
        bars = _massive_bars(exchange, what.removeprefix("aggs/"), start, end - 1)
        results = [dict(zip(keys, (t * 10**6, *rest), strict=True)) for t, *rest in bars]
    return {"status": "OK", "results": results}


def _yahoo_error(status, code, description):
    return Answer({"chart": {"result": None, "error": {"code": code, "description": description}}}, status)


@_route(r"/v8/finance/chart/(.+)")
def _yahoo(exchange, query, symbol):
    """The rows are served as they are, so they must have the interval asked for. NaN becomes null."""
    if not exchange.requests[-1].headers["User-Agent"].startswith("Mozilla"):
        raise Answer(b"Too Many Requests", 429)
    rows = exchange.born(symbol, _yahoo_error(404, "Not Found", "No data found, symbol may be delisted"))
    start, end, interval = _ms(query["period1"]), _ms(query["period2"]), query["interval"]
    kept = {"1m": 30, "1h": 730, "1d": np.inf}.get(interval, 60)
    if exchange.now - start > kept * DAY:
        raise _yahoo_error(422, "Unprocessable Entity", f"The requested range must be within the last {kept} days.")
    if interval == "1m" and end - start > 7 * DAY:
        raise _yahoo_error(422, "Unprocessable Entity", "Only 7 days worth of 1m granularity data are allowed.")
    if end - start > 36_500 * DAY:
        raise _yahoo_error(422, "Unprocessable Entity", "Only 100 years worth of day granularity data are allowed.")
    if len(rows) and end < rows[0, 0]:
        raise _yahoo_error(400, "Bad Request", f"Data doesn't exist for startDate = {query['period1']}")
    meta = {"symbol": symbol, "instrumentType": exchange.instrument, "exchangeTimezoneName": exchange.zone}
    meta |= {"dataGranularity": interval, "regularMarketTime": exchange.now // 1000}
    rows = rows[(rows[:, 0] >= start) & (rows[:, 0] < end)]
    columns = [[None if np.isnan(value) else value for value in column] for column in rows[:, 1:].T.tolist()]
    quote = dict(zip(("open", "close", "high", "low", "volume"), columns, strict=True)) if len(rows) else {}
    times = {"timestamp": [int(ms) // 1000 for ms in rows[:, 0]]} if len(rows) else {}
    adjusted = [close and close * exchange.dividend_factor for close in quote.get("close", ())]
    indicators = {"quote": [quote]} | ({"adjclose": [{"adjclose": adjusted}]} if interval == "1d" else {})
    return {"chart": {"result": [{"meta": meta, **times, "indicators": indicators}], "error": None}}


@_route(r"/query")
def _alpha_vantage(exchange, query):
    """The rows are served as they are, so they must have the interval asked for."""
    if query.get("apikey") != exchange.key:
        return {"Error Message": "the parameter apikey is invalid or missing."}
    function, full = query["function"], query.get("outputsize") == "full"
    if function == "SPLITS":
        return {"data": [{"effective_date": day, "split_factor": str(by)} for day, by in exchange.splits.items()]}
    if not exchange.paid_plan and function == "TIME_SERIES_INTRADAY":
        return {"Information": "This is a premium endpoint."}
    if not exchange.paid_plan and full and function == "TIME_SERIES_DAILY":
        return {"Information": "The outputsize=full parameter value is a premium feature for this endpoint."}
    symbol = query.get("symbol") or f"{query['from_symbol']}{query['to_symbol']}=X"
    rows = exchange.born(symbol, Answer({"Error Message": "Invalid API call."}))
    series = {}
    for t, o, c, h, lo, v in rows[::-1].tolist():
        if "interval" in query:
            stamp = f"{datetime.fromtimestamp(t / 1000, ZoneInfo('America/New_York')):%Y-%m-%d %H:%M:%S}"
        else:
            stamp = f"{datetime.fromtimestamp(t / 1000, UTC):%Y-%m-%d}"
        if stamp.startswith(query.get("month", "")) and (full or len(series) < 100):
            series[stamp] = {"1. open": str(o), "2. high": str(h), "3. low": str(lo), "4. close": str(c)}
            series[stamp] |= {} if function == "FX_DAILY" else {"5. volume": str(v)}
    title = "FX (Daily)" if function == "FX_DAILY" else f"({query.get('interval', 'Daily')})"
    meta = {"2. Symbol": symbol, "5. Time Zone": "UTC" if function == "FX_DAILY" else "US/Eastern"}
    return {"Meta Data": meta, f"Time Series {title}": series}
