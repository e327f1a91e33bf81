"""Exported strategies, run in PineTS, against Jesse on the same real candles."""

import pytest

from fastcore.market import Account
from fastcore.rules import parse_rules
from fastcore.tree import other_timeframes
from jesse_bridge.compiling import compile_source
from jesse_bridge.writers.pine import write_pine
from jesse_bridge.writers.rules_source import write_source
from tests.support.pine import hourly, jesse_positions, pine_positions, run_pine, starting_at, without_gaps
from tests.support.real_data import real_rows
from tests.support.translation import ACCOUNTS, CORPUS

WARM_UP, END = 40 * 1440, 52 * 1440  # minutes; the warm-up holds 240 four-hour bars
BRACKET = {"stop_loss": "entry_price - 2 * vol", "take_profit": "entry_price + 3 * vol"}
SHORT_BRACKET = {"stop_loss": "entry_price + 2 * vol", "take_profit": "entry_price - 3 * vol"}
RULES = {
    "bracket": {
        "parameters": {
            "fast": {"type": "int", "min": 5, "max": 50, "default": 12},
            "slow": {"type": "int", "min": 20, "max": 200, "default": 120},
        },
        "indicators": {"f": "ema(fast)", "s": "ema(slow)", "vol": "atr(14)"},
        "long": {"entry": "f > s", **BRACKET},
        "short": {"entry": "f < s", **SHORT_BRACKET},
        "qty": "size_to_qty(0.5 * balance, close, 6)",
    },
    "reversal": {
        "indicators": {"f": "sma(5)", "s": "wma(20)"},
        "long": {"entry": "crossed_above(f, s)", "exit": "f < s"},
        "short": {"entry": "crossed_below(f, s)", "exit": "f > s or bars_held >= 9"},
    },
    "trailing": {
        "long": {"entry": "close > donchian(10).upperband[1]", "trailing_stop": "close - 1.5 * atr(10)"},
        "short": {"entry": "rsi(7) > 70 and hour < 12 and weekday != 2", "trailing_stop": "high + atr(10)"},
    },
    "limit_entry": {
        "indicators": {"vol": "atr(14)"},
        "long": {"entry": "rsi(5) < 45", "price": "close - 0.4 * vol", "cancel": "rsi(5) > 60", **BRACKET},
    },
    "stop_entry": {
        "indicators": {"vol": "atr(14)"},
        "short": {"entry": "macd().hist < 0", "price": "low - 0.2 * vol", **SHORT_BRACKET},
        "qty": "risk_to_qty(0.5 * balance, 1, close, close + 2 * vol)",
    },
    "expressions_as_series": {
        "indicators": {"smooth": "sma(5, of=rsi(7))"},
        "long": {"entry": "smooth > ema(4, of=smooth) and close > lowest(close, 6)", "exit": "low == lowest(low, 4)"},
        "short": {"entry": "high(timeframe='4h') > 1.01 * close", "exit": "close > highest(open + 1, 3)[1]"},
    },
    "higher_timeframe": {
        "indicators": {"tide": "ema(10, timeframe='4h')", "strength": "rsi(6, timeframe='4h')"},
        "long": {"entry": "close > tide and strength > strength[1]", "exit": "close < tide"},
    },
}
# These set new exits when an order fills inside a bar, which Pine can do only at its close.
SET_EXITS_INSIDE_A_BAR = ("grid_entries", "limit_then_atr")
PYTHON = """anchor_trend band_fade cached_crossover candle_patterns categorical_choice channel_trail cloud_config
defensive ema_bracket filtered_supertrend four_hour_levels high_water_trail inherited kalman_state last_trade_memory
leveraged_roi loss_cooldown plan_dict pyramid range_stop_entry returns_momentum ribbon_votes rsi_dip_spot scaled_exits
session_clock squeeze_arrays streak_loop string_regime swing_search volume_surge zscore_numpy"""
LOOPING = """
from jesse.strategies import Strategy


class Looping(Strategy):
    def bars_since_a_higher_high(self):
        back = 2
        while back < 150 and self.candles[-back][3] <= self.high:
            back += 1
        return back

    def should_long(self):
        return self.bars_since_a_higher_high() > 6

    def go_long(self):
        self.buy = 0.05, self.price

    def update_position(self):
        if self.bars_since_a_higher_high() == 2:
            self.liquidate()
"""
SOURCES = {**CORPUS, "looping": LOOPING}
EXACT = (*RULES, *PYTHON.split(), "looping")


def source_and_program(name):
    if name in RULES:
        return write_source(RULES[name], "Exported"), parse_rules(RULES[name])
    return SOURCES[name], compile_source(SOURCES[name]).program


def exported(name):
    return write_pine(source_and_program(name)[1], name, ACCOUNTS.get(name, Account()))


@pytest.fixture(scope="module")
def minutes():
    return without_gaps(real_rows("minute/binance-spot_BTC-USDT")[:END])


@pytest.fixture(scope="module")
def in_pine(node_tools, minutes):
    scripts = {name: exported(name).code for name in (*EXACT, *SET_EXITS_INSIDE_A_BAR)}
    scripts["wider stop"] = scripts["bracket"].replace("- 2 * vol", "- 3 * vol")
    started = [starting_at(code, minutes[WARM_UP, 0]) for code in scripts.values()]
    runs = dict(zip(scripts, run_pine(node_tools, started, hourly(minutes)[560:]), strict=True))

    def positions(name):
        assert "error" not in runs[name], runs[name]
        return pine_positions(runs[name]["trades"])

    return positions


@pytest.fixture(scope="module")
def in_jesse(direct_jesse, minutes):
    def positions(name):
        source, program = source_and_program(name)
        account = ACCOUNTS.get(name, Account())
        answer = direct_jesse.backtest(
            [(source, "BTC-USDT", "1h")],
            {"BTC-USDT": minutes[WARM_UP:]},
            {"BTC-USDT": minutes[:WARM_UP]},
            data_routes=[("BTC-USDT", timeframe) for timeframe in other_timeframes(program, "1h")],
            type=account.exchange_type,
            futures_leverage=account.leverage,
        )
        return jesse_positions(answer["trades"])

    return positions


@pytest.mark.parametrize("name", EXACT)
def test_entries_exits_and_sizes_are_jesses(name, in_pine, in_jesse):
    pine, jesse = in_pine(name), in_jesse(name)
    assert len(jesse) >= 3
    assert [position[:2] for position in pine] == [position[:2] for position in jesse]
    # Only Jesse closes the last position.
    assert [position[2] for position in pine[:-1]] == [position[2] for position in jesse[:-1]]
    assert [position[3] for position in pine] == pytest.approx([position[3] for position in jesse], rel=0.002)


@pytest.mark.parametrize("name", SET_EXITS_INSIDE_A_BAR)
def test_exits_set_inside_a_bar_come_close_and_the_export_says_so(name, in_pine, in_jesse):
    pine, jesse = ({position[:2] for position in positions(name)} for positions in (in_pine, in_jesse))
    assert len(pine & jesse) >= 0.75 * max(len(pine), len(jesse)) > 10
    assert any("runs at that bar's close" in difference for difference in exported(name).differences)


def test_the_comparison_notices_a_wrong_stop(in_pine, in_jesse):
    assert [position[:2] for position in in_pine("wider stop")] != [position[:2] for position in in_jesse("bracket")]
