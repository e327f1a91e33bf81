import bz2
import gzip
import io
import json
import os
import random
import tarfile
import zipfile
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.readers import ReadOptions, read_candles
from tests.support.candles import DAY, HOUR, MINUTE, as_text, every, ms, sessions, stamped, walk

HOURS, DAYS = walk(every(HOUR, "2024-01-12 20:00", 40)), walk(every(DAY, "2024-01-01", 40))
NAMES = ["timestamp", "open", "close", "high", "low", "volume"]
CSV = as_text(HOURS)
FRAME = pl.DataFrame(HOURS, NAMES).cast({"timestamp": pl.Int64})
DATED = FRAME.cast({"timestamp": pl.Datetime("ms")})
PANDAS = pd.DataFrame(HOURS[:, 1:], pd.to_datetime(HOURS[:, 0], unit="ms"), NAMES[1:])
NEW_YORK = ZoneInfo("America/New_York")


@pytest.fixture
def read(tmp_path):
    def read(content, name="BTCUSDT.dat", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_candles([tmp_path / name], ReadOptions(**options))

    return read


def written(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    buffer, member = io.BytesIO(), tarfile.TarInfo("a.csv")
    member.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def workbook(rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Nothing here")
        sheet = book.add_worksheet("Prices")
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return buffer.getvalue()


def with_line(number, text, original=CSV):
    lines = original.splitlines()
    return "\n".join([*lines[: number - 1], text, *lines[number:]]) + "\n"


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "plain": CSV,
    "descending": as_text(HOURS[::-1]),
    "no header": as_text(HOURS, None),
    "no header, Jesse's order": as_text(HOURS, None, order="ochlv"),
    "no header, Coinbase's order": as_text(HOURS[::-1], None, order="lhocv"),
    "no header, average before volume": as_text(HOURS, None, order="ohlccv"),
    "no header, Gate's order": as_text(HOURS, None, order="vchlo"),
    "no header, adjusted close": "".join(f"{t},{o},{h},{lo},{c},{c * 0.9},{v}\n" for t, o, c, h, lo, v in FRAME.rows()),
    "no header, ticker and numeric clock": as_text(HOURS, None, stamped("BTCUSDT,%Y%m%d,%H%M%S")),
    "numbered header": as_text(HOURS, "0,1,2,3,4,5"),
    "hour column": as_text(HOURS, "Date,Hour,Open,High,Low,Close,Volume", stamped("%Y-%m-%d,%H")),
    "ending times": as_text(HOURS, "end_time,open,high,low,close,volume", lambda time: int(time + HOUR)),
    "unknown header": as_text(HOURS, "aika,avaus,ylin,alin,päätös,määrä"),
    "titles and totals": f"Prices, hourly\nExported 2024-02-01\n\n{CSV}\nTotal,1,2,3,4,5\n,,,,,\n",
    "joined files": as_text(HOURS[:25]) + as_text(HOURS[20:]),
    "utf-16 tabs": as_text(HOURS, separator="\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac": CSV.replace("\n", "\r"),
    "spaces": as_text(HOURS, separator="   "),
    "German": as_text(
        HOURS, "Datum,Eröffnung,Hoch,Tief,Schluss,Volumen", stamped("%d.%m.%Y %H:%M"), german, separator=";"
    ).encode("cp1252"),
    "Chinese": as_text(HOURS, "日期,开盘,收盘,最高,最低,成交量", stamped("%Y/%m/%d %H:%M"), order="ochlv").encode(
        "gbk"
    ),
    "dollars": as_text(HOURS, "Date,Close/Last,Volume,Open,High,Low", number='"${:,}"'.format, order="cvohl"),
    "thousands as K": as_text(HOURS, number=lambda value: f"{value / 1000:.5f}K"),
    "changing unit": as_text(HOURS, time=lambda time: int(time * 10.0 ** (3 * (time // HOUR % 4 - 1)))),
    "closing times": as_text(HOURS, "close_time,open,high,low,close,volume", lambda time: int(time + HOUR - 1)),
    "serial dates": as_text(HOURS, time=lambda time: f"{time / DAY + 25569:.7f}"),
    "fourteen digits": as_text(HOURS, time=stamped("%Y%m%d%H%M%S")),
    "offset": as_text(HOURS, time=stamped("%Y-%m-%dT%H:%M:%S%z", timezone(timedelta(hours=5.5)))),
    "named zone": as_text(HOURS, time=stamped("%Y%m%d %H:%M:%S US/Eastern", NEW_YORK)),
    "twelve-hour clock": as_text(HOURS, time=stamped("%m/%d/%Y %I:%M %p")),
    "hour and half": as_text(HOURS, time=stamped("%Y-%m-%d %I-%p")),
    "month names": as_text(HOURS, time=stamped('"%b %d, %Y %H:%M"')),
    "Dukascopy": as_text(
        HOURS, "Local time,Open,High,Low,Close,Volume", stamped("%d.%m.%Y %H:%M:%S.000 GMT%z", NEW_YORK)
    ),
    "MetaTrader 4": as_text(HOURS, None, stamped("%Y.%m.%d,%H:%M")),
    "MetaTrader 5": as_text(
        HOURS, "<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<TICKVOL>", stamped("%Y.%m.%d\t%H:%M:%S"), separator="\t"
    ),
    "Stooq": as_text(
        HOURS, "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", stamped("BTCUSDT,60,%Y%m%d,%H%M%S")
    ),
    "date in parts": as_text(HOURS, "Year,Month,Day,Hour,Minute,Open,High,Low,Close,Volume", stamped("%Y,%m,%d,%H,%M")),
    "six digits": as_text(HOURS, "Date,Time,Open,High,Low,Close,Volume", stamped("%y%m%d,%H%M%S")),
    "six digits, day first": as_text(HOURS, "Date,Time,Open,High,Low,Close,Volume", stamped("%d%m%y,%H%M%S")),
    "serial date and clock": as_text(HOURS, None, lambda time: f"{time // DAY + 25569},{time % DAY / DAY:.8f}"),
    "offset in the heading": as_text(
        HOURS, "Time(UTC+8),Open,High,Low,Close,Volume", stamped("%Y-%m-%d %H:%M", timezone(timedelta(hours=8)))
    ),
    "zone in the heading": as_text(HOURS, "time_ET,open,high,low,close,volume", stamped("%Y-%m-%d %H:%M", NEW_YORK)),
    "no zone in the heading": as_text(HOURS, "Date et heure,open,high,low,close,volume", stamped("%Y-%m-%d %H:%M")),
    "dividend row": f"{CSV}2024-01-13 02:00,0.24 Dividend\n",
    "year last": as_text(HOURS, time=stamped("%a %b %d %H:%M:%S %Z %Y", NEW_YORK)),
    "offset and zone": as_text(HOURS, time=stamped("%Y-%m-%d %H:%M:%S %z %Z", NEW_YORK)),
    "dash before the clock": as_text(HOURS, time=stamped("%Y%m%d-%H:%M:%S")),
    "Spanish months": as_text(HOURS, time=stamped("%d de enero de %Y %H:%M")),
    "Japanese": as_text(HOURS, "日付,終値,始値,高値,安値,出来高", order="cohlv").encode("cp932"),
    "Turkish": as_text(HOURS, "Tarih,Şimdi,Açılış,Yüksek,Düşük,Hac.", order="cohlv").encode("cp1254"),
    "each line quoted": "".join(f'"{line}"\r\n' for line in CSV.splitlines()),
    "high row numbers": pd.DataFrame(HOURS, range(20_000, 20_040)).to_csv(),
    "base volume as amount": FRAME.select(
        pl.exclude("volume"), vol=pl.col("volume") * pl.col("close"), amount="volume"
    ).write_csv(),
    "JSON rows by time": json.dumps({t: [o, h, lo, c, v] for t, o, c, h, lo, v in FRAME.rows()}),
    "JSON quotes by currency": json.dumps(
        [{"time": {"$date": row.pop("timestamp")}, "quote": {"USD": row}} for row in FRAME.to_dicts()]
    ),
    "rounded Unix column": as_text(HOURS, "unix,date,open,high,low,close,volume", stamped("1.705E+12,%Y-%m-%d %H:%M")),
    "quote volume first": FRAME.select(
        pl.exclude("volume"), volume=pl.col("volume") * pl.col("close"), volume_btc="volume"
    ).write_csv(),
    "qualified names": as_text(HOURS, "Index,BTC.Open,BTC.High,BTC.Low,BTC.Close,BTC.Volume"),
    "pandas row numbers": PANDAS.reset_index().to_csv(),
    "pandas columns": PANDAS.to_json(),
    "pandas index": PANDAS.to_json(orient="index", date_format="iso"),
    "pandas split": PANDAS.to_json(orient="split"),
    "pandas table": PANDAS.to_json(orient="table"),
    "JSON Lines": DATED.write_ndjson(),
    "JSON columns": json.dumps({"s": "ok"} | {name[0]: FRAME[name].to_list() for name in NAMES}),
    "JSON nested prices": json.dumps(
        {
            "candles": [
                {"time": t, "volume": v, "mid": {"o": o, "h": h, "l": lo, "c": c}} for t, o, c, h, lo, v in FRAME.rows()
            ]
        }
    ),
    "Yahoo chart": json.dumps(
        {
            "chart": {
                "result": [
                    {
                        "meta": {"symbol": "BTC-USDT"},
                        "timestamp": (FRAME["timestamp"] // 1000).to_list(),
                        "indicators": {"quote": [FRAME.drop("timestamp").to_dict(as_series=False)]},
                    }
                ]
            }
        }
    ),
    "Parquet": written(DATED.with_columns(pl.col("timestamp").dt.convert_time_zone("Asia/Tokyo")).write_parquet),
    "Feather": written(FRAME.write_ipc, compression="lz4"),
    "xlsx": workbook([["Title"], [], NAMES, *DATED.rows(), ["Total", "", "", "", "", 5]]),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "tar": tarred(CSV.encode()),
    "zip": zipped(
        {"a.csv": as_text(HOURS[:9]), "b.csv.gz": gzip.compress(as_text(HOURS[9:]).encode()), "README.txt": "Hi"}
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_candles(read, spelling):
    (candles,) = read(SPELLINGS[spelling]).candles
    assert (candles.symbol, candles.timeframe) == ("BTC-USDT", "1h")
    assert_array_equal(candles.rows, HOURS)


@pytest.mark.parametrize(
    "choice", [{"symbol": "MSFT"}, {"symbol": "X", "columns": {name: f"{name}_MSFT" for name in NAMES[1:5]}}]
)
def test_the_volume_belongs_to_the_chosen_prices(read, choice):
    prices = pl.exclude("timestamp")
    wide = FRAME.select("timestamp", (prices * 2).name.suffix("_AAPL"), prices.name.suffix("_MSFT"))
    assert_array_equal(read(wide.write_csv(), "wide.csv", **choice).candles[0].rows, HOURS)


def test_a_zone_with_several_meanings_needs_timezone(read):
    text = as_text(HOURS, time=stamped("%Y-%m-%d %H:%M IST", ZoneInfo("Asia/Kolkata")))
    with pytest.raises(InvalidInput, match=r"'IST'.*Pass timezone"):
        read(text)
    assert_array_equal(read(text, timezone="Asia/Kolkata").candles[0].rows, HOURS)


def test_six_digits_that_fit_two_orders_are_refused(read):
    with pytest.raises(InvalidInput, match="could be DDMMYY or YYMMDD"):
        read(as_text(HOURS[5:20], "Date,Time,Open,High,Low,Close,Volume", stamped("%y%m%d,%H%M%S")))


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("EURUSD60.csv", "EUR-USD"),
        ("BYBIT_BTCUSDT.P, 60.csv", "BTC-USDT"),
        ("NSE_RELIANCE, 60.csv", "RELIANCE"),
        ("aapl.us.txt", "AAPL.US"),
        ("BRK-B.csv", "BRK-B"),
    ],
)
def test_exported_names_give_their_symbol(read, name, symbol):
    assert read(CSV, name).candles[0].symbol == symbol


@pytest.mark.parametrize("layout", ["%Y%m%d", "%d/%m/%y", "%m/%d/%Y", "%d-%b-%y", "%Y-%m-%d 00:00:00-05:00"])
def test_a_daily_bar_keeps_its_date_in_any_zone(read, layout):
    (candles,) = read(as_text(DAYS, time=stamped(layout)), timezone="Asia/Tokyo").candles
    assert candles.timeframe == "1D"
    assert_array_equal(candles.rows, DAYS)


@pytest.mark.parametrize("layout", ["%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S%z"])
def test_long_files_are_read_as_short_ones_are(read, layout):
    rows = walk(every(15 * MINUTE, "2024-03-01", 2500))
    text = as_text(
        rows, time=stamped(layout, NEW_YORK), number=lambda value: str(value).replace(".", ","), separator=";"
    )
    assert_array_equal(read(text, timezone="America/New_York").candles[0].rows, rows)
    with pytest.raises(InvalidInput, match="line 2400: its timestamp"):
        read(with_line(2400, "noon;2;3;1;2;1", text))


@pytest.mark.parametrize("direction", [1, -1])
def test_the_hour_that_a_local_clock_repeats_is_told_apart_by_order(read, direction):
    rows = walk(every(15 * MINUTE, "2024-11-03 03:00", 30))
    text = as_text(rows[::direction], time=stamped("%Y-%m-%d %H:%M", NEW_YORK))
    assert_array_equal(read(text, timezone="america/new_york").candles[0].rows, rows)
    with pytest.raises(InvalidInput, match="pass timezone"):
        read(text)


WHOLE = np.column_stack([DAYS[:, 0], DAYS[:, 1:].round() / 1000])


@pytest.mark.parametrize(
    ("text", "rows", "settles"),
    [
        (as_text(DAYS[:12], time=stamped("%d/%m/%Y")), DAYS[:12], {"date_order": "day_first"}),
        (as_text(HOURS, None, order="chlov"), HOURS, {"columns": ["time", "close", "high", "low", "open", "volume"]}),
        (
            as_text(WHOLE, number=lambda value: f"{value:.3f}".replace(".", ","), separator=";"),
            WHOLE,
            {"decimal": "comma"},
        ),
        (
            as_text(
                HOURS, "t,bid_open,bid_high,bid_low,bid_close,ask_open,ask_high,ask_low,ask_close,v", order="llllohlcv"
            ),
            HOURS,
            {"columns": {"open": "ask_open", "high": "ASK_HIGH", "low": 7, "close": "8"}},
        ),
        (as_text(HOURS[:1]), HOURS[:1], {"timeframe": "1h"}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_doubt_names_the_argument_that_settles_it(read, text, rows, settles):
    with pytest.raises(InvalidInput, match=f"[Pp]ass {next(iter(settles))}"):
        read(text)
    assert_array_equal(read(text, **settles).candles[0].rows, rows)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("{},10,9,8,10,1", "high is below"),
        ("{},10,11,9,abc,1", "close, 'abc', is not a number"),
        ("{},10,11,,10,1", "low is empty"),
        ("{},10,11,9,10,-1", "volume is negative"),
        ("{},10,inf,9,10,1", "not finite"),
        ("{},0,0,0,0,0", "zero or negative"),
        ("{},10,11,9,10,1,234", "more than the table's 6 cells"),
        ("soon,10,11,9,10,1", "'soon', is not a time"),
    ],
)
@pytest.mark.parametrize("line", [2, 17])
def test_a_bad_row_is_reported_with_its_line_or_skipped_on_request(read, cells, cause, line):
    text = "Title\n\n" + with_line(line, cells.format(int(HOURS[line - 2, 0])))
    with pytest.raises(InvalidInput, match=rf"line {line + 2}: .*{cause}.*on_bad_rows"):
        read(text)
    lenient = read(text, on_bad_rows="skip")
    assert lenient.skipped == {"bad": 1}
    assert_array_equal(lenient.candles[0].rows, np.delete(HOURS, line - 2, axis=0))


def test_lines_stay_right_after_blank_lines_and_quoted_breaks(read):
    text = 't,o,h,l,c,note\n1704067200,2,3,1,2,"a\nb"\n\n1704067260,2,3,1,2,\n1704067320,2,1,1,2,\n'
    for spelled, line in ((text, 6), (text.replace('"a\nb"', "a"), 5)):
        with pytest.raises(InvalidInput, match=f"line {line}:"):
            read(spelled)


def test_rows_without_prices_and_unfinished_ones_are_counted(read):
    time, tomorrow = int(HOURS[3, 0]), ms("2199-01-01")
    result = read(with_line(5, f"{time},null,null,null,null,null") + f"\n{tomorrow},2,3,1,2,1\n")
    assert (result.skipped, len(result.candles[0].rows)) == ({"without_prices": 2, "unfinished": 1}, 39)


def test_conflicting_duplicates_name_both_lines(read):
    text = CSV + f"{int(HOURS[3, 0])},2,3,1,2,1\n"
    with pytest.raises(InvalidInput, match=r"line 5 and .*line 42 .*on_conflict"):
        read(text)
    assert_array_equal(read(text, on_conflict="keep").candles[0].rows, HOURS)
    replaced = read(text, on_conflict="replace")
    assert (replaced.candles[0].rows[3, 1], replaced.skipped) == (2, {"conflicting": 1})


def test_several_symbols_in_one_file(read):
    other = walk(HOURS[:, 0], seed=1)
    long = pl.concat(
        [
            FRAME.with_columns(ticker=pl.lit("000001")),
            pl.DataFrame(other, FRAME.schema).with_columns(ticker=pl.lit("msft")),
        ]
    )
    wide = pd.concat(
        {"000001": PANDAS, "MSFT": pd.DataFrame(other[:, 1:], PANDAS.index, NAMES[1:])},
        axis=1,
        names=["Ticker", "Price"],
    )
    for text in (long.sort("timestamp").write_csv(), wide.to_csv(), wide.swaplevel(axis=1).sort_index(axis=1).to_csv()):
        assert [(one.symbol, one.rows.tolist()) for one in read(text).candles] == [
            ("000001", HOURS.tolist()),
            ("MSFT", other.tolist()),
        ]
        assert [one.symbol for one in read(text, symbol="MSFT").candles] == ["MSFT"]
        with pytest.raises(InvalidInput, match="hold 000001, MSFT, not AAPL"):
            read(text, symbol="AAPL")


@pytest.mark.parametrize(
    ("times", "timeframe"),
    [
        (np.sort(np.random.default_rng(0).choice(every(MINUTE, "2024-01-01", 9000), 200, replace=False)), "1m"),
        (sessions("2024-03-01", "2024-03-20", 60), "1h"),
        (sessions("2024-03-01", "2024-03-20", 1440), "1D"),
        (every(7 * DAY, "2024-01-01", 30), "1W"),
        (pd.date_range("2020-01-01", periods=30, freq="MS").asi8 // 10**6, "1M"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_timeframe_is_detected(read, times, timeframe):
    assert [one.timeframe for one in read(as_text(walk(times))).candles] == [timeframe]


def test_a_timeframe_that_changes_or_is_not_jesses_or_is_misstated(read):
    mixed = walk(np.append(every(HOUR, "2024-01-01", 48), every(MINUTE, "2024-01-03", 100)))
    assert [(one.timeframe, len(one.rows)) for one in read(as_text(mixed)).candles] == [("1h", 48), ("1m", 100)]
    tens = as_text(walk(every(10 * MINUTE, "2024-01-01", 60)))
    with pytest.raises(InvalidInput, match=r"10 minutes apart.*timeframe='30m'"):
        read(tens)
    assert len(read(tens, timeframe="30m").candles[0].rows) == 20
    for wrong in ("1m", "1D"):
        with pytest.raises(InvalidInput, match="are 1h apart"):
            read(CSV, timeframe=wrong)


def test_a_workbook_keeps_every_digit_beside_text(read):
    tiny = np.column_stack([HOURS[:, 0], HOURS[:, 1:] * 2.0**-36])
    rows = read(workbook([NAMES, *tiny.tolist(), ["End", "of", "the", "table", "of", "prices"]])).candles[0].rows
    np.testing.assert_allclose(rows, tiny, rtol=1e-15)


def test_rows_past_the_cutoff_raise_nothing_and_count_for_nothing(read):
    later = f"{int(HOURS[30, 0])},2,3,1,2,1\n{int(HOURS[31, 0])},9,1,1,1,\n{int(HOURS[32, 0])},,,,,\n"
    result = read(CSV + later, cutoff_ms=int(HOURS[20, 0]))
    assert (result.skipped, result.warnings) == ({}, [])
    assert_array_equal(result.candles[0].rows, HOURS)


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda data: zipped({"a.csv": data}), lambda data: zipped({"[Content_Types].xml": data})]
)
def test_an_archive_that_unpacks_past_the_limit_is_refused(read, pack):
    with pytest.raises(LimitExceeded, match="more than 1 MB"):
        read(pack(b"0" * (2 << 20)), max_bytes=1 << 20)


def test_a_bomb_is_refused_long_before_the_limit(read):
    with pytest.raises(LimitExceeded, match="200 times its own size"):
        read(gzip.compress(bytes(16 << 20)) * 12)


def test_a_file_that_holds_no_candles_is_not_quoted(read):
    with pytest.raises(InvalidInput) as refusal:
        read("PASSWORD=hunter2,a,b,c,d\nKEY=1,2,3,4,5\n", columns=["timestamp", "open", "high", "low", "close"])
    assert "hunter2" not in str(vars(refusal.value))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_damaged_files_give_possible_candles_or_a_coded_error(read, spelling):
    chance, original = random.Random(spelling), SPELLINGS[spelling]
    original = original.encode() if isinstance(original, str) else original
    scraps = [
        b"",
        b",",
        b";",
        b'"',
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"-",
        b"e999",
        b"9" * 25,
        b"[",
        b"}",
        b" ",
        b":",
        "٣".encode(),
    ]
    for _ in range(int(os.environ.get("JESSE_MCP_TEST_FUZZ", 6))):
        data = bytearray(original)
        for _ in range(chance.choice([1, 1, 3, 20])):
            at = chance.randrange(min(len(data) + 1, chance.choice([150, 10**6])))
            data[at : at + chance.choice([0, 1, 1, 1, 1, 9, 40, 10**6])] = chance.choice(scraps)
        try:
            result = read(bytes(data), on_bad_rows=chance.choice(["error", "skip"]))
        except CodedError as refusal:
            assert refusal.code in ("invalid_argument", "limit_exceeded")
            continue
        for rows in (candles.rows for candles in result.candles):
            assert np.isfinite(rows).all() and (np.diff(rows[:, 0]) > 0).all()
            assert (rows[:, 3] >= rows[:, 1:5].max(axis=1) * (1 - 1e-9)).all()
