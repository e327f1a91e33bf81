"""Works out a table's symbol and timeframe when nobody states them."""

import re
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np

from fastcore.candles import normalise_symbol
from fastcore.checks import Ints
from fastcore.errors import InvalidInput
from fastcore.times import TIMEFRAMES, timeframe_minutes

_NOT_TICKERS = {"DAT", "DATA", "ASCII", "OHLC", "OHLCV", "OHLCVT", "CSV", "UTC", "DAILY", "NASDAQ", "NYSE", "AMEX",
                "BATS"}  # fmt: skip
# Each may be a ticker, but beside another word it is a venue or a remark.
_REMARKS = {"NSE", "BSE", "LSE", "TSX", "ASX", "XETRA", "CME", "CBOE", "ARCA", "YAHOO", "US", "EOD", "ADJ", "ADJUSTED",
            "RAW", "HIST", "HISTORY", "HISTORICAL", "PRICE", "PRICES", "STOCK", "WEEKLY", "MONTHLY", "HOURLY", "MIN",
            "D", "W", "M"}  # fmt: skip
# Names that put the symbol in a known place: TradingView's "NSE_TCS, 60", Stooq's "aapl.us.txt" and Yahoo's "BRK-B".
_NAME_FORMS = re.compile(r"[A-Z_]+_([A-Z0-9.!]+), \d|([a-z-]+\.(?:us|uk|de|jp|hk))\.txt$|([A-Z]{1,4}-[A-C])\.\w+$")
_TICKER = re.compile(r"\^?[A-Z]{1,5}(\.[A-Z]{1,2})?|[A-Z]{1,6}=[XF]|\d{4,6}\.[A-Z]{1,2}")
_LONG_RUN = 24
_DAY = 1440


def _tokens(name: str) -> list[str]:
    stem = re.sub(
        r"(\.(csv|tsv|txt|dat|jsonl?|ndjson|parquet|feather|arrow|xlsx?|zip|gz|bz2|xz))+$", "", name, flags=re.I
    )
    return re.split(r"[-_,\s()\[\]]+", stem)


def symbols_in_name(name: str) -> list[str]:
    """Find ``BTCUSDT``, ``btc-usdt`` or ``AAPL`` in a file's name, or else in that of its archive or folder.

    Several come back when the name does not say which of its words is the symbol.
    """
    for part in reversed(PurePosixPath(name).parts[-3:]):
        tokens = [token for token in _tokens(part.rpartition("=")[2] if part.startswith("symbol=") else part) if token]
        tokens = [token for token in tokens if re.fullmatch(r"[\w^=.&]{1,24}", token, re.ASCII)]
        for token in (re.sub(r"(?<=[A-Z]{6})([MHDW]?\d+|\.P)$", "", token) for token in tokens):  # EURUSD60, BTCUSDT.P
            if (token.isupper() or "usd" in token.lower()) and "-" in normalise_symbol(token):
                return [normalise_symbol(token)]
        for base, quote in reversed(list(pairwise(tokens))):
            is_quote = normalise_symbol(f"XYZ{quote}") == f"XYZ-{quote.upper()}"
            if is_quote and base != quote and base.isupper() == quote.isupper() and not base.isdigit():
                return [normalise_symbol(f"{base}-{quote}")]
        if known := _NAME_FORMS.match(part):
            return [normalise_symbol("".join(known.groups("")))]
        capitals = [token for token in dict.fromkeys(tokens) if token not in _NOT_TICKERS]
        capitals = [token for token in capitals if _TICKER.fullmatch(token) or re.fullmatch("[A-Z]+", token)]
        capitals = [token for token in capitals if token not in _REMARKS] or capitals
        if any(map(_TICKER.fullmatch, capitals)):
            return capitals
    return []


def minutes_in_name(name: str) -> int | None:
    for token in _tokens(PurePosixPath(name).name):
        spelled = re.sub(r"^([MHDW])(\d+)$", r"\2\1", token).lower() if token != "1M" else ""
        if re.fullmatch(r"\d+(m|min|h|d|w|wk|mo)", spelled):
            try:
                return timeframe_minutes(spelled)
            except InvalidInput:
                continue
    return None


def usual_spacing(steps: Ints) -> int:
    """Return the bar length, in minutes, that the steps between ascending distinct times imply."""
    if 2 * np.count_nonzero(steps == 1) > len(steps):
        return 1
    if np.mean(steps >= _DAY - 120) > 0.9:  # days are uneven across daylight saving, and months always
        days = np.maximum(np.rint(steps / _DAY).astype(np.int64), 1)
        middle = np.median(days)
        shortest = (days[1:-1] if len(days) > 3 else days).min()  # a listing cuts the first bar short, a quote the last
        if shortest >= 26 and middle <= 33:
            return 30 * _DAY
        if middle == 7 and shortest > 1:
            return 7 * _DAY
        return 3 * _DAY if (days % 3 == 0).all() and len(days) > 1 else _DAY
    within_day = steps[steps < _DAY - 120]
    values, counts = np.unique(within_day, return_counts=True)
    commonest = int(values[counts.argmax()])
    # Sessions that open on the half hour leave a few odd steps; a thin market leaves many.
    if np.mean(within_day < commonest) < 0.15 and 2 * counts.max() >= len(within_day):
        return commonest
    return int(np.gcd.reduce(within_day))


def changing_spacing(steps: Ints) -> Ints | None:
    """Return each row's bar length if long even runs show that it changes within the table."""
    starts = np.append(0, np.flatnonzero(steps[1:] != steps[:-1]) + 1)
    long = (np.diff(starts, append=len(steps)) >= _LONG_RUN) & np.isin(steps[starts], list(TIMEFRAMES.values()))
    starts = starts[long]
    lengths = steps[starts]
    if len(np.unique(lengths)) < 2:
        return None
    run = np.maximum(np.searchsorted(starts, np.arange(len(steps) + 1), side="right") - 1, 0)
    own, upcoming = lengths[run], lengths[np.minimum(run + 1, len(starts) - 1)]
    # A row that the next one follows too soon for its run already belongs to the finer bars.
    return np.where(np.append(steps, own[-1]) < own, np.minimum(upcoming, lengths.min()), own)
