"""The demo's made-up market and its bundled strategy."""

from fastcore.candles import CandleStore
from fastcore.synthetic import synthetic_minutes, synthetic_pair

EXCHANGE = "Synthetic"
FIRST_DAY = "2024-01-01"
STRATEGY = "DemoTrend"
RULES = {
    "version": 1,
    "parameters": {
        "fast": {"type": "int", "min": 5, "max": 50, "default": 12},
        "slow": {"type": "int", "min": 20, "max": 200, "default": 26},
    },
    "indicators": {"f": "ema(fast)", "s": "ema(slow)", "vol": "atr(14)"},
    "long": {"entry": "f > s", "stop_loss": "entry_price - 2 * vol", "take_profit": "entry_price + 3 * vol"},
    "short": {"entry": "f < s", "stop_loss": "entry_price + 2 * vol", "take_profit": "entry_price - 3 * vol"},
    "qty": "size_to_qty(0.5 * balance, close)",
}


def add_demo_market(store: CandleStore, days: int = 182) -> None:
    """Store SYN-USD, which has a planted trend, and the planted pair SYNA-USD and SYNB-USD."""
    first, second = synthetic_pair(FIRST_DAY, days, seed=2)
    markets = {"SYN-USD": synthetic_minutes(FIRST_DAY, days, seed=1, trend=0.8), "SYNA-USD": first, "SYNB-USD": second}
    for symbol, rows in markets.items():
        store.add(EXCHANGE, symbol, "1m", rows)
