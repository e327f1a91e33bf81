"""Files and series that look sound, and would silently give wrong results."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from fastcore.candles import CandleStore, aggregate, describe_anomalies, find_splits, load_markets, session_dates
from fastcore.candles._anomalies import shows_future
from fastcore.errors import InvalidInput
from fastcore.readers import ReadOptions, read_candles
from fastcore.records import Records
from fastcore.sql import Catalog, run_query
from tests.support.candles import DAY, HOUR, MINUTE, as_text, every, ms, sessions, stale, stamped, walk

DAYS = walk(sessions("2024-01-08", "2024-06-28", 1440))
HEADER = "date,open,high,low,close,volume"


@pytest.fixture
def read(tmp_path):
    def read(content, name="ACME.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_candles([tmp_path / name], ReadOptions(**options))

    return read


@pytest.fixture
def store(tmp_path):
    return CandleStore(tmp_path / "candles", Records(tmp_path / "records.sqlite"))


def load(store, timeframe, start, end):
    return load_markets(store.view(), store.view().series(), [timeframe], ms(start), ms(end), 2)


def at(times, rows=DAYS):
    return np.column_stack([times, rows[: len(times), 1:]])


@pytest.mark.parametrize("honest_bars", [0, 60])
def test_bars_that_show_the_future_get_their_true_close_back(read, honest_bars):
    served = np.vstack([DAYS[:honest_bars], stale(DAYS[honest_bars:])])
    result = read(as_text(served))
    assert_array_equal(result.candles[0].rows, DAYS[:-1])
    assert "next bar's open" in result.warnings[0]


def test_stored_bars_that_show_the_future_are_warned_of(store):
    store.add("X", "EUR-USD", "1D", stale(DAYS))
    assert "LOOK-AHEAD" in load(store, "1D", "2024-03-01", "2024-06-01").warnings[0]


def test_yahoos_real_currency_bars_foretell_nothing_once_read(real_data):
    path = real_data / "responses/yahoo/EURUSD_1d_nulls_bad_range.csv"

    def foresight(high, low, close):
        return np.corrcoef(((high + low) / 2 - close)[:-1], np.diff(close))[0, 1]

    raw, rows = pd.read_csv(path).dropna(), read_candles([path]).candles[0].rows
    assert foresight(raw.High.to_numpy(), raw.Low.to_numpy(), raw.Close.to_numpy()) > 0.7
    assert abs(foresight(rows[:, 3], rows[:, 4], rows[:, 2])) < 0.1
    assert len(rows) == len(raw) - 1


def test_sound_real_markets_have_no_anomalies(real_data):
    for path in [*(real_data / "hourly").iterdir(), *(real_data / "minute").glob("[bk][ir][nat]*BTC*")]:
        rows = pl.read_parquet(path)[["timestamp", "open", "close", "high", "low", "volume"]].to_numpy().astype(float)
        assert describe_anomalies(path.stem, rows, 60 if path.parent.name == "hourly" else 1) == []


def test_a_share_that_moves_only_overnight_does_not_show_the_future():
    opens, wicks = walk(DAYS[:, 0], move=0.03)[:, 1], np.random.default_rng(0).uniform(1, 9, (2, len(DAYS)))
    assert not shows_future(np.column_stack([DAYS[:, 0], opens, opens, opens + wicks[0], opens - wicks[1], opens]))


@pytest.mark.parametrize("quiet", [2, 5])
def test_an_average_price_of_zero_in_quiet_minutes_does_not_make_it_the_volume(read, quiet):
    rows = walk(every(MINUTE, "2024-03-04", 30))
    idle = np.arange(30) % quiet > 0
    rows[idle, 2:5], rows[idle, 5] = rows[idle, 1:2], 0
    reply = [[int(t // 1000), o, h, lo, c, (h + lo) / 2 if v else 0, v, 3] for t, o, c, h, lo, v in rows.tolist()]
    assert_array_equal(read(json.dumps({"result": {"SOLUSD": reply}})).candles[0].rows, rows)


@pytest.mark.parametrize(
    ("zone", "clock", "told"),
    [
        ("UTC", 16, False),
        ("America/New_York", 16, False),
        ("America/New_York", 16, True),
        ("America/New_York", 9.5, False),
        ("America/Chicago", -7, False),  # futures open the evening before
        ("Australia/Sydney", 0, True),
        ("Australia/Sydney", 0, False),
        ("Australia/Sydney", 10, False),
        ("Pacific/Auckland", 0, False),
        ("Asia/Tokyo", 0, False),
        ("Europe/London", 0, False),
    ],
)
def test_a_daily_bar_runs_on_its_own_day_wherever_it_is_stamped(read, store, zone, clock, told):
    local = pd.to_datetime(DAYS[:, 0] + clock * HOUR, unit="ms").tz_localize(zone)
    text = as_text(at(local.asi8 // 10**6), time=stamped("%Y-%m-%dT%H:%M:%SZ"))
    store.add("X", "ACME", "1D", read(text, timezone=zone if told else "UTC").candles[0].rows)
    loaded = load(store, "1D", "2024-02-05", "2024-06-15")
    expected = DAYS[(DAYS[:, 0] >= ms("2024-02-05")) & (DAYS[:, 0] < ms("2024-06-15"))]
    assert_array_equal(loaded.markets[0].candles[:, 0] // DAY * DAY, expected[:, 0])
    assert_array_equal(loaded.markets[0].candles[:, 1:], expected[:, 1:])
    assert (loaded.annualization, len(store.view().series()[0].holes)) == (252, 0)


@pytest.mark.parametrize(("zone", "clock"), [("Europe/London", 0), ("Australia/Sydney", 10), ("America/New_York", 16)])
@pytest.mark.parametrize("days", [slice(0, 70), slice(50, None)])
def test_a_day_keeps_its_date_whichever_season_fills_most_of_the_file(read, zone, clock, days):
    local = pd.to_datetime(DAYS[days, 0] + clock * HOUR, unit="ms").tz_localize(zone)
    assert_array_equal(session_dates(read(as_text(at(local.asi8 // 10**6))).candles[0].rows[:, 0]), DAYS[days, 0])


def test_a_last_day_that_has_only_its_live_stamp_keeps_its_date(read):
    times = DAYS[:28, 0] + np.append(np.full(27, 14.5), 21) * HOUR
    assert_array_equal(read(as_text(at(times))).candles[0].rows[:, 0], DAYS[:28, 0] + 14.5 * HOUR)


def test_a_few_closes_in_a_stated_zone_keep_their_dates(read):
    text = as_text(at(DAYS[:3, 0] + 16 * HOUR), time=stamped("%Y-%m-%d %H:%M"))
    assert_array_equal(read(text, timezone="America/New_York").candles[0].rows, DAYS[:3])


def test_larger_bars_take_a_day_by_its_date_and_not_by_its_stamp(store):
    store.add("X", "TOKYO", "1D", at(DAYS[:, 0] - 9 * HOUR))
    store.add("X", "PLAIN", "1D", DAYS)
    view = store.view()
    assert_array_equal(*(view.bars(one, "1W", ms("2024-02-01"), ms("2024-05-01")) for one in view.series()))
    answer = run_query("SELECT timestamp FROM bars('1D') WHERE symbol = 'TOKYO' ORDER BY 1", Catalog.of_view(view))
    assert_array_equal(np.ravel(answer.rows), DAYS[:, 0])


@pytest.mark.parametrize("spacing", ["2D", "14D", "QS"])
def test_bars_of_several_days_are_not_taken_for_daily_ones(read, spacing):
    text = as_text(at(pd.date_range("2015-01-01", periods=20, freq=spacing).asi8 // 10**6))
    with pytest.raises(InvalidInput, match="days apart"):
        read(text)
    assert read(text, timeframe="1D").candles[0].timeframe == "1D"


def test_a_first_month_that_the_listing_cuts_short_is_still_a_month(read):
    times = np.append(ms("2019-12-19"), pd.date_range("2020-01-01", periods=30, freq="MS").asi8 // 10**6)
    assert read(as_text(at(times))).candles[0].timeframe == "1M"


def test_stored_days_that_are_stamped_at_the_close_are_a_market_that_closes(store):
    store.add("X", "EUR-USD", "1D", at(DAYS[:, 0] + 16 * HOUR))
    assert store.view().series()[0].closes


@pytest.mark.parametrize(
    ("timeframe", "times"),
    [
        ("1W", every(7 * DAY, "2023-01-06", 60) - DAY * np.isin(np.arange(60), [13, 20, 21])),
        ("1W", every(7 * DAY, "2023-01-06", 60) - 4 * DAY * (np.arange(60) == 30)),
        ("1W", every(7 * DAY, "2023-01-02", 60) + 4 * DAY * (np.arange(60) == 30)),
        ("1M", pd.date_range("2012-01-01", periods=120, freq="MS").asi8 // 10**6),
    ],
)
def test_no_two_weeks_or_months_share_a_slot(store, timeframe, times):
    store.add("X", "ACME", timeframe, at(times))
    (market,) = load_markets(store.view(), store.view().series(), [timeframe], times[5], times[-3], 2).markets
    volumes = market.candles[market.candles[:, 5] > 0, 5]
    first = DAYS[:, 5].tolist().index(volumes[0])
    assert_array_equal(volumes, DAYS[first : first + len(volumes), 5])
    assert len(volumes) >= len(times) - 10


def test_a_week_of_holiday_is_closed_hours_only_where_the_exchange_keeps_it(store):
    days = sessions("2024-09-02", "2024-10-31", 1440)
    rows = at(days[(days < ms("2024-10-01")) | (days > ms("2024-10-07"))])
    for symbol in ("600519.SH", "ACME"):
        store.add("X", symbol, "1D", rows)
    assert [len(series.holes) for series in store.view().series()] == [0, 1]


def unadjusted(ratio):
    rows = DAYS.copy()
    rows[:60, 1:5] *= ratio
    rows[:60, 5] /= ratio
    return rows


def with_column(rows, name, values):
    cells = [name, *map(str, values)]
    return "".join(f"{line},{cell}\n" for line, cell in zip(as_text(rows).splitlines(), cells, strict=True))


@pytest.mark.parametrize("ratio", [4, 1.25, 0.1])
@pytest.mark.parametrize("column", ["Adj Close", "8. split coefficient"])
def test_a_split_is_flagged_and_adjusted_on_request(read, ratio, column):
    values = DAYS[:, 2] if column == "Adj Close" else np.where(np.arange(len(DAYS)) == 60, ratio, 1)
    text = with_column(unadjusted(ratio), column, values)
    assert f"{ratio} for 1 on 2024-04-01" in read(text).warnings[0]
    assert_allclose(read(text, adjust=True).candles[0].rows, DAYS, rtol=1e-12)


@pytest.mark.parametrize("written", ["1.25", "5:4", "5.0/4.0", "5-for-4", "0.8"])
@pytest.mark.parametrize("cut", [40, 60])
def test_a_listed_split_reaches_back_into_earlier_files(tmp_path, written, cut):
    rows, splits = unadjusted(1.25), np.where(np.arange(len(DAYS)) == 60, written, "")
    paths = [tmp_path / "ACME-1.csv", tmp_path / "ACME-2.csv"]
    for path, part in zip(paths, (np.s_[:cut], np.s_[cut:]), strict=True):
        path.write_text(with_column(rows[part], "Split", splits[part]))
    assert "1.25 for 1 on 2024-04-01" in read_candles(paths).warnings[0]
    assert_allclose(read_candles(paths, ReadOptions(adjust=True)).candles[0].rows, DAYS, rtol=1e-12)


def test_a_split_inside_a_shares_weekly_bar_is_flagged():
    weeks = aggregate(unadjusted(2), 7 * 1440)
    assert "2024-03-28, as across an unadjusted split" in describe_anomalies("ACME", weeks, 7 * 1440)[0]
    assert not describe_anomalies("ACME", aggregate(DAYS, 7 * 1440), 7 * 1440)


def test_a_listed_split_that_prices_allow_for_is_not_applied_twice(read):
    text = with_column(DAYS, "Stock Splits", 4 * (np.arange(len(DAYS)) == 60))
    assert_array_equal(read(text, adjust=True).candles[0].rows, DAYS)
    assert "Nothing was adjusted" in read(as_text(DAYS), adjust=True).warnings[0]


@pytest.mark.parametrize("ratio", [1.5, 2, 20, 0.125])
def test_a_run_across_a_split_is_warned_but_a_bad_print_is_no_split(store, ratio):
    store.add("X", "ACME", "1D", unadjusted(ratio))
    assert "2024-04-01, as after an unadjusted split" in load(store, "1D", "2024-03-01", "2024-06-01").warnings[0]
    assert "split" not in str(load(store, "1D", "2024-05-06", "2024-06-01").warnings)
    misprinted = DAYS.copy()
    misprinted[60, 1:5] *= ratio
    assert find_splits(misprinted, 1440) == {}


@pytest.mark.parametrize(
    ("dead", "cause"), [(np.s_[150:], "delisting"), (np.s_[:], "delisting"), (np.s_[90:130], "halt")]
)
def test_a_run_over_a_dead_market_is_warned(store, dead, cause):
    rows = walk(every(HOUR, "2024-01-01", 240))
    rows[dead, 1:5], rows[dead, 5] = 2000, 0
    store.add("X", "A-USD", "1h", rows)
    assert cause in load(store, "1h", "2024-01-02", "2024-01-11").warnings[0]


@pytest.mark.parametrize(
    ("times", "later"),
    [
        (DAYS[:30, 0], 16 * HOUR + 10 * MINUTE + 7000),
        (DAYS[:30, 0] + 14.5 * HOUR, 6.5 * HOUR),
        (DAYS[:28, 0] + 14.5 * HOUR, 6.5 * HOUR),  # midweek, where no weekend gives it away
        (DAYS[:28, 0], 23 * HOUR),
        (DAYS[:28, 0] - 9 * HOUR, 15 * HOUR),
        (every(HOUR, "2024-01-01", 30), 37 * MINUTE),
        (every(7 * DAY, "2024-01-01", 30), DAY),
        (pd.date_range("2020-01-01", periods=30, freq="MS").asi8 // 10**6, 17 * DAY),
    ],
)
def test_a_live_row_is_no_extra_bar(read, times, later):
    rows = at(times)
    text = as_text(np.vstack([rows, rows[-1] + [later, 0, 0, 0, 0, 11]]), time=stamped("%Y-%m-%d %H:%M:%S"))
    with pytest.raises(InvalidInput, match=rf"line {len(rows) + 1} and .*line {len(rows) + 2} .*on_conflict"):
        read(text)
    (kept,) = read(text, on_conflict="keep").candles
    assert_array_equal(kept.rows[:, 1:], rows[:, 1:])
    assert_array_equal(kept.rows[:, 0] // DAY, rows[:, 0] // DAY)


@pytest.mark.parametrize("name", ["WIKI-ACME-2024.csv", "ACME_FINAL.csv", "EOD_XNAS_ACME.csv"])
def test_a_name_with_two_possible_symbols_asks(read, name):
    with pytest.raises(InvalidInput, match=r"could be .*ACME.*Pass symbol"):
        read(as_text(DAYS), name)
    assert read(as_text(DAYS), name, symbol="acme").candles[0].symbol == "ACME"
    assert read(as_text(DAYS), "NSE_ACME_EOD_D.csv").candles[0].symbol == "ACME"


@pytest.mark.parametrize("header", [HEADER, HEADER.replace("date", "Date,"), HEADER.replace("date", "Time")])
@pytest.mark.parametrize("layout", ["%Y-%m-%d,%H:%M:%S", "%Y%m%d,%H%M%S"])
def test_a_clock_column_needs_no_name(read, header, layout):
    rows = walk(every(MINUTE, "2024-03-04 09:00", 8))
    assert_array_equal(read(as_text(rows, header, stamped(layout))).candles[0].rows, rows)


@pytest.mark.parametrize(
    ("title", "summary"),
    [
        ("Sheet2", [["", *HEADER.split(",")], *([name, 45300, 2, 3, 1, 2, 1e8] for name in ("mean", "std", "25%"))]),
        ("Summary", [HEADER.split(","), ["2024-01-08", 2, 3, 1, 2, 1e8]]),
        ("Dashboard", [HEADER.split(","), ["2024-01-08", 2, 3, 1, 2, 1e8]]),
        ("Results", [["Month", "Bars", "Return", "Risk", "Sharpe"], ["2024-01-01", 20, -0.05, 0.2, -1.4]]),
    ],
)
def test_a_workbooks_summary_sheet_is_passed_over(read, title, summary):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        for name, rows in {title: summary, "Data": [HEADER.split(","), *DAYS[:, [0, 1, 3, 4, 2, 5]].tolist()]}.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    result = read(buffer.getvalue(), "ACME.xlsx")
    assert_array_equal(result.candles[0].rows, DAYS)
    assert f"Passed over: ACME.xlsx/{title}" in result.warnings[0]
