"""What column names mean, and where the table begins in rows of cells."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from fastcore.errors import InvalidInput

PRICES = ("open", "high", "low", "close")
HEAD_ROWS = 200

# Within a role, earlier names win.
_NAMES = {
    "timestamp": "timestamp opentime opentimestamp unix unixtimestamp unixtime epoch mts ts t starttime start begin "
    "timeperiodstart periodstart windowstart tsevent datetime gmttime utctime timeopen opentimeutc localtime "
    "candledatetimeutc",
    "date": "date tradedate day dtyyyymmdd datum fecha data tarih tanggal ngày дата "
    "日期 交易日期 日付け 日付 날짜 일자",
    "time": "time hour zeit uhrzeit heure hora время 时间",
    "open": "open o openprice priceopen opening openingprice openprc buyprice first eroffnung eroffnungskurs eroffn "
    "erster ouverture ouv apertura abertura otwarcie öppen açılış pembukaan mở откр открытие 开盘 开盘价 開盤 開盤價 "
    "開市 始値 시가",
    "high": "high h highprice pricehigh highest highestprice askhi max hoch tageshoch plushaut haut maximo maxima "
    "massimo hoog högst najwyzszy yüksek tertinggi cao макс максимум 最高 最高价 最高價 高 高値 고가",
    "low": "low l lowprice pricelow lowest lowestprice bidlo min tief tagestief plusbas bas minimo minima laag lägst "
    "najnizszy düşük terendah thấp мин минимум 最低 最低价 最低價 低 安値 저가",
    "close": "close c closeprice priceclose closing closingprice closelast sellprice last lastprice latest schluss "
    "schlusskurs zuletzt cloture dernier cierre ultimo fechamento chiusura slot laatste senaste zamkniecie ostatnio "
    "kapanış şimdi terakhir lầncuối закрытие цена 收盘 收盘价 收盤 收盤價 收市 終値 종가 price prc settle adjclose "
    "adjustedclose tradeprice",
    "volume": "volume basevolume tickvol tickvolume vol v stuecke stück volumen wolumen wol hacim hac kl объем 成交量 "
    "交易量 出来高 거래량 sharestraded numberofshares noofshares totaltradedquantity tottrdqty qty quantity",
    "symbol": "symbol ticker pair instrument instrumentname instid instrumentid tscode code coin s market asset name "
    "股票代码 代码",
    "timeframe": "timeframe interval",
}
_NUMBER_CELL = re.compile(r"[^\w\s]?\s*[-+]?\d[\d\s.,']*([eE][-+]?\d+)?\s*\w{0,5}\W?")
_TIME_CELL = re.compile(r"\d{5}|\d[-/.年]\s?\d{1,2}[-/.月]\s?\d|\d[ -.]*[a-z]{3}.*\d\d|[a-z]{3}\.? \d.*\d\d", re.I)


class NoCandles(InvalidInput):
    """A file that holds no table of candles at all. Among other files, it is passed over with a warning."""


@dataclass
class Table:
    """Cells of any type in columns named "0", "1", …; ``line`` says where each row is in the file."""

    name: str
    format: str
    frame: pl.DataFrame
    header: list[str] | None
    place: str = "line"
    symbol: str | None = None
    timezone: str | None = None
    ragged: list[int] = field(default_factory=list)  # lines with more cells than the table has columns
    is_summary: bool = False  # of the other sheets of its workbook

    @property
    def width(self) -> int:
        return self.frame.width - 1


@dataclass(frozen=True)
class Head:
    header: list[str] | None
    start: int  # the first row of data
    symbols: list[str] | None = None  # each column's, from a second header row


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"^\s*\d+[a-z]?\.\s", "", name[:200]))
    plain = "".join(char for char in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(char))
    return re.findall(r"[^\W_]+", plain.casefold())


_ROLES = {
    "".join(words(name)): (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())
}


@lru_cache(maxsize=4096)
def role_of(name: str) -> tuple[str, int] | None:
    """Return a column name's role and its rank among that role's names. A unit in brackets is ignored."""
    if name == "T":  # beside "t" it is a closing time or a ticker
        return "timestamp", 99
    parts = words(name)
    if len(parts) > 4 and parts[0] == parts[1] and parts[0] in PRICES:  # a web page's heading, with its tooltip
        return parts[0], 99
    return _ROLES.get("".join(parts)) or _ROLES.get("".join(words(re.sub(r"\s*[(\[].*", "", name[:200]))))


def qualified_role(name: str) -> tuple[str, str] | None:
    """Return the role and the rest of a name such as ``bid_open`` or ``AAPL.Close``."""
    parts = words(name)
    found = [word for word in parts if word in PRICES]
    return (found[0], " ".join(word for word in parts if word != found[0])) if len(found) == 1 else None


def names_prices(cells: Sequence[str], at_least: int = 3) -> bool:
    found = (role_of(cell) or qualified_role(cell) for cell in cells[:500] if cell)
    return len({role[0] for role in found if role} & set(PRICES)) >= at_least


@dataclass(frozen=True)
class Content:
    """What a table is to hold, as far as it takes to find one in a file."""

    name: str
    needs: str  # beside a time
    numbers: int  # the fewest in a row, beside its time
    is_named: Callable[[Sequence[str]], bool]  # by these headings
    may_be_named: Callable[[Sequence[str]], bool]


CANDLES = Content("candles", "the open, high, low and close", 4, names_prices, lambda cells: names_prices(cells, 1))


def is_data_row(cells: Sequence[str], content: Content) -> bool:
    short = [cell.strip() for cell in cells[:60] if len(cell) < 80]
    numbers = [bool(_NUMBER_CELL.fullmatch(cell)) for cell in short]
    return any(
        _TIME_CELL.search(cell) and sum(numbers) - number >= content.numbers
        for cell, number in zip(short, numbers, strict=True)
    )


def find_head(rows: Sequence[Sequence[str]], content: Content) -> Head | None:
    """Find the header and the first row of data below any titles, or nothing if there is no such table."""
    first = next((index for index, row in enumerate(rows) if is_data_row(row, content) and row[0] != "Ticker"), None)
    above = [
        (index, row) for index, row in enumerate(rows[:first]) if len(row) > 1 and re.search(r"[^\W\d]", "".join(row))
    ]
    named = [index for index, row in above if content.is_named(row)] or [
        index for index, row in above if content.may_be_named(row)
    ]
    if not named:
        if first is None:
            return None
        # Rows above that begin like the data are faulty data, not titles.
        shape = re.sub(r"\d", "0", rows[first][0])
        while first and rows[first - 1] and "0" in shape and re.sub(r"\d", "0", rows[first - 1][0]) == shape:
            first -= 1
        is_header = (
            first
            and len(rows[first - 1]) > content.numbers
            and all(re.search(r"[^\W\d]", cell) for cell in rows[first - 1][1:5])
        )
        if is_header and sum(bool(_NUMBER_CELL.fullmatch(cell.strip())) for cell in rows[first - 1]) < 2:
            return Head([cell.strip() for cell in rows[first - 1]], first)
        if first and [cell for cell in rows[first - 1] if cell not in ("", "Unnamed: 0")][:5] == list("01234"):
            return Head(None, first)  # pandas numbers the columns that have no names
        faulty = (
            first and sum(bool(_NUMBER_CELL.fullmatch(cell.strip())) for cell in rows[first - 1]) >= content.numbers
        )
        return Head(None, first - 1 if faulty else first)
    at = start = named[-1]
    start += 1
    while start < len(rows) and not any(re.match(r"\W*\d", cell) for cell in rows[start][:8]):
        start += 1  # units, tickers, or the index's name
    if start < len(rows) and rows[start][0] == "Ticker":  # tickers that begin with a digit
        start += 1
        start += start < len(rows) and not any(rows[start][1:5])
    tickers = next(
        (row for row in rows[max(at - 1, 0) : start] if row and row[0] == "Ticker" and row != rows[at]), None
    )
    header = [cell.strip() for cell in rows[at]]
    if tickers:
        header[0] = "date"
    return Head(header, start, [cell.strip() for cell in tickers] if tickers else None)


def tables_under(head: Head, table: Table) -> list[Table]:
    """Return the table, or one for each symbol where the symbols stand side by side."""
    if not head.symbols or not head.header:
        return [table]
    tables = []
    for symbol in filter(None, dict.fromkeys(head.symbols[1:])):
        own = [
            0,
            *(i for i, name in enumerate(head.symbols[: min(table.width, len(head.header))]) if i and name == symbol),
        ]
        frame = table.frame.select("line", *(pl.col(str(old)).alias(str(new)) for new, old in enumerate(own)))
        if names_prices(header := [head.header[i] for i in own]):
            tables.append(Table(table.name, table.format, frame, header, table.place, symbol, ragged=table.ragged))
    return tables or [table]


def numbered(columns: Sequence[pl.Series], lines: Sequence[int] | int) -> pl.DataFrame:
    """Return a table's frame. ``lines`` is each row's line, or the first one's."""
    frame = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])
    if isinstance(lines, int):
        return frame.with_row_index("line", lines)
    return frame.with_columns(pl.Series("line", lines, pl.UInt32))
