"""Small candle sets and files, built without the product's own helpers."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def ms(text):
    return int(pd.Timestamp(text, tz="UTC").timestamp() * 1000)


def walk(times, seed=0, price=2000.0, move=0.004):
    """Return candles at the given times, in Jesse's order, with two decimals."""
    random = np.random.default_rng(seed)
    closes = price * np.exp(np.cumsum(random.normal(0, move, len(times))))
    opens = np.append(price, closes[:-1])
    wicks = 1 + random.uniform(0.1, 1, (2, len(times))) * move
    highs, lows = np.maximum(opens, closes) * wicks[0], np.minimum(opens, closes) / wicks[1]
    return np.column_stack([times, opens, closes, highs, lows, random.uniform(1000, 9000, len(times))]).round(2)


def every(step, start, count):
    return ms(start) + step * np.arange(count)


def sessions(start, end, minutes, opens="09:30"):
    """Return the opening times of New York's regular-hours bars."""
    days = pd.bdate_range(start, end)
    if minutes == 1440:
        return days.asi8 // 10**6
    zone = "America/New_York"
    bars = [
        pd.date_range(f"{day.date()} {opens}", f"{day.date()} 15:59", freq=f"{minutes}min", tz=zone) for day in days
    ]
    return np.concatenate([day.asi8 for day in bars]) // 10**6


def resampled(rows, minutes):
    """The slow twin of ``aggregate``."""
    frame = pd.DataFrame(rows, columns=["time", "open", "close", "high", "low", "volume"])
    how = {"open": "first", "close": "last", "high": "max", "low": "min", "volume": "sum"}
    return frame.groupby(frame["time"] // (minutes * MINUTE) * (minutes * MINUTE)).agg(how).reset_index().to_numpy()


def stamped(layout, zone=UTC):
    return lambda time: datetime.fromtimestamp(time / 1000, zone).strftime(layout)


def as_text(rows, header="timestamp,open,high,low,close,volume", time=int, number=str, order="ohlcv", separator=","):
    lines = [header.replace(",", separator)] if header else []
    for row in rows.tolist():
        lines.append(separator.join([str(time(row[0])), *(number(row["tochlv".index(name)]) for name in order)]))
    return "\n".join(lines) + "\n"


def stale(rows):
    """Return bars as Yahoo gives a currency's: the range is the day's, but the close is only its open again."""
    return np.column_stack([rows[:, :2], rows[:, 1], rows[:, 3:]])
