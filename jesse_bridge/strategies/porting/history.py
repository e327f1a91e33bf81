"""What Jesse has renamed, reshaped and removed since its first release, from its changelog and its commits."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Change:
    line: int  # in the original
    change: str
    is_safe: bool = True  # it was made, and the strategy acts as it did in the Jesse that it was written for
    file: str = ""  # if it is not the strategy's own


RENAMED_HOOKS = {  # the new name, and what follows from the change
    "should_cancel": ("should_cancel_entry", "Unported, Jesse ignores it and cancels entries after one bar."),
    "prepare": ("before", "Unported, Jesse never calls it."),
    "hyper_parameters": ("hyperparameters", "Unported, Jesse never calls it."),
}
HOOK_PARAMETERS = {
    "on_open_position": ("order",),
    "on_increased_position": ("order",),
    "on_reduced_position": ("order",),
    "on_close_position": ("order", "closed_trade"),
}
EXIT_HOOKS = {"on_stop_loss": "is_stop_loss", "on_take_profit": "is_take_profit"}  # and the order's flag for each
ROUTE_EXIT_HOOKS = ("on_route_stop_loss", "on_route_take_profit")

_COUNTS_FILLS = "It may behave differently: the old one compared the size with the first fill's."
MEMBERS = {  # of Strategy: what replaces each, and a caution
    "capital": ("self.balance", ""),
    "positions": ("self.all_positions", ""),
    "has_active_entry_orders": ("bool(self.entry_orders)", ""),
    "is_reduced": ("(self.reduced_count > 0)", _COUNTS_FILLS),
    "is_increased": ("(self.increased_count > 1)", _COUNTS_FILLS),
}
FIELDS = {"aroondown": "down", "aroonup": "up"}  # of indicators' results

MOVED = {
    "jesse.helpers.today": "jesse.helpers.today_to_timestamp",
    "jesse.helpers.dashed_symbol": "jesse.helpers.dashy_symbol",
    "jesse.indicators.dmi": "jesse.indicators.di",
    "jesse.indicators.waddah_attr_explosion": "jesse.indicators.waddah_attar_explosion",
    "jesse.models.CompletedTrade": "jesse.models.ClosedTrade",
    "jesse.services.candle": "jesse.services.candle_service",
}
NUMPY_ALIASES = ("bool", "float", "int", "object", "str")  # np.float and its like were the built-in types

SELECTORS = "jesse.services.selectors"
_POSITION = "store.positions.get_position({0}, {1})"
_ROUTE = "next((route for route in router.routes if (route.exchange, route.symbol) == ({0}, {1})), None)"
# A removed function's parameters, its replacement anywhere, and a plainer one for a strategy's own methods.
REMOVED_FUNCTIONS = {
    f"{SELECTORS}.get_position": ("exchange symbol", _POSITION, ""),
    f"{SELECTORS}.get_current_price": ("exchange symbol", f"{_POSITION}.current_price", ""),
    f"{SELECTORS}.get_orders": ("exchange symbol", "store.orders.get_orders({0}, {1})", ""),
    f"{SELECTORS}.get_route": ("exchange symbol", _ROUTE, ""),
    f"{SELECTORS}.get_strategy": ("exchange symbol", f"{_ROUTE}.strategy", ""),
    f"{SELECTORS}.get_time": ("", "store.app.time", "self.time"),
    f"{SELECTORS}.get_starting_time": ("", "store.app.starting_time", ""),
    f"{SELECTORS}.get_exchange": ("name", "store.exchanges.get_exchange({0})", ""),
    f"{SELECTORS}.get_trading_exchange": ("", "store.exchanges.trading_exchange", ""),
    f"{SELECTORS}.get_all_exchanges": ("", "store.exchanges.storage.values()", ""),
    f"{SELECTORS}.get_all_trading_routes": ("", "router.routes", "self.routes"),
    f"{SELECTORS}.get_all_data_routes": ("", "router.formatted_data_routes", ""),
    f"{SELECTORS}.get_all_extra_routes": ("", "router.formatted_data_routes", ""),
    f"{SELECTORS}.get_all_routes": ("", "router.all_formatted_routes", ""),
    "jesse.helpers.is_test_driving": ("", "False", ""),
    "jesse.helpers.is_collecting_data": ("", "False", ""),
}
IMPORTS = {  # of the names that replacements use
    "store": "from jesse.store import store",
    "router": "from jesse.routes import router",
    "talib": "import talib",
    "indicators": "from jesse import indicators",
    "get_candle_source": "from jesse.helpers import get_candle_source",
    "slice_candles": "from jesse.helpers import slice_candles",
}

OLD_EXCHANGES = ("Binance", "Binance Futures", "Testnet Binance Futures", "Bitfinex", "Bybit Perpetual", "Coinbase")

# Indicators' earlier parameters after the candles, the latest form first. "old>new" was renamed; "old=value" is gone,
# and the indicator now acts as it did with that value. source_type and sequential followed in each.
_FAST_SLOW = "fastperiod>fast_period slowperiod>slow_period"
OLD_PARAMETERS = {
    "adosc": (_FAST_SLOW,),
    "apo": (f"{_FAST_SLOW} matype",),
    "ppo": (f"{_FAST_SLOW} matype",),
    "macd": (f"{_FAST_SLOW} signalperiod>signal_period",),
    "vwmacd": ("fast_period slow_period signalperiod>signal_period", f"{_FAST_SLOW} signalperiod>signal_period"),
    "bollinger_bands": ("period devup devdn matype",),
    "bollinger_bands_width": (
        "period devup>mult devdn>mult matype=0 devtype=0",
        "period devup>mult devdn>mult matype=0",
    ),
    "devstop": ("period mult direction",),
    "dx": ("period>di_length",),
    "jma": ("length>period phase power",),
    "kama": ("period",),
    "rsmk": ("candles_compare lookback period signal_period matype=1 signal_matype=1",),
    "rvi": ("period ma_len matype",),
    "srsi": ("period",),
    "stc": ("fast_period fast_matype=1 slow_period slow_matype=1 k_period d_period>d1_period>d2_period",),
    "stiffness": ("ma_length stiff_length stiff_smooth threshold=90",),
    "supersmoother": ("cutoff>period",),
    "vidya": ("short_period=? long_period=? alpha=?",),
    "zscore": ("period matype nbdev",),
}
# These kept their names, but not their formulas or defaults, when Jesse gave up Tulip (1.5) and TA-Lib (1.7).
REWORKED = ("bollinger_bands_width", "dx", "emv", "kama", "kvo", "stc", "vidya")
# These only wrapped TA-Lib. A port calls it in place of the first kind; the others answered in tuples of their own.
TA_LIB_WRAPPERS = ("ht_dcperiod", "ht_dcphase", "ht_trendline", "ht_trendmode")
TA_LIB_FUNCTIONS = {
    "pattern_recognition": "the talib.CDL… function of that pattern",
    **{name: f"talib.{name.upper()}" for name in (*TA_LIB_WRAPPERS, "ht_phasor", "ht_sine", "sarext")},
    **{name: f"talib.CDL{name.upper()}" for name in ("doji", "engulfing")},
    "macdext": "talib.MACDEXT, or ta.macd for exponential averages",
}
# Where TA-Lib is not installed: its functions that Jesse has too, by how their values differ.
_ROUNDS = "The last digits can differ from TA-Lib's."
_STARTS = "It starts differently from TA-Lib's, which matters for a few periods, and one NaN makes all later ones NaN."
STOPPED_BY_NAN = ("EMA", "DEMA", "TEMA", "KAMA", "RSI")
OF_ONE_SERIES = {
    **dict.fromkeys(
        ("SMA", "WMA", "TRIMA", "ROC", "STDDEV", "LINEARREG", "LINEARREG_SLOPE", "LINEARREG_ANGLE"), _ROUNDS
    ),
    **dict.fromkeys(STOPPED_BY_NAN, _STARTS),
}
OF_CANDLES = {**dict.fromkeys(("CCI", "WILLR"), _ROUNDS), **dict.fromkeys(("ATR", "NATR", "ADX"), _STARTS)}

_SILENT = (*RENAMED_HOOKS, *EXIT_HOOKS, *ROUTE_EXIT_HOOKS, *MEMBERS, *FIELDS, "dx", "stc", "vidya")
OLD_WORDS = re.compile(
    rf"(\.|def )({'|'.join(_SILENT)})\b"
    r"|def on_(open|close|increased|reduced)_position\(self\)"
    r"|risk_to_qty\(.*, *[\w.]*fee\w*\)"
    rf"""|get_candles\( *["']({"|".join(OLD_EXCHANGES)})["']"""
)
