import json
import re

import pytest

from mcp_app.research.demo_market import RULES

PYTHON = """
import jesse.indicators as ta
from jesse.strategies import Strategy


class Dip(Strategy):
    def hyperparameters(self):
        return [{"name": "level", "type": int, "min": 10, "max": 40, "default": 30}]

    def should_long(self):
        return ta.rsi(self.candles, 7) < self.hp["level"]

    def go_long(self):
        self.buy = 1, self.price
        self.take_profit = 1, self.price * 1.02
"""


def test_a_saved_strategy_is_exported_with_the_given_settings(client):
    client.ok("strategy_write", name="Trend", rules=RULES)
    data = client.ok("generate_pinescript", strategy="Trend", hyperparameters={"fast": "9"}, fee=0.0004)
    assert data["code"].startswith("//@version=6\n")
    assert 'strategy("Trend"' in data["code"] and "commission_value = 0.04," in data["code"]
    assert 'input.int(9, "fast"' in data["code"] and data["hyperparameters"]["fast"] == 9
    assert "strategy_alert_message" not in data["code"] and data["differences"]


def test_python_is_exported_and_its_webhook_message_is_json(client):
    data = client.ok("generate_pinescript", strategy=PYTHON, with_webhook=True)
    assert 'input.int(30, "level", minval = 10, maxval = 40)' in data["code"] and "ta.rsi(close, 7)" in data["code"]
    message = re.search("//@strategy_alert_message (.*)", data["code"])[1]
    assert {"action", "contracts", "price", "ticker"} <= json.loads(re.sub(r"{{[\w.]+}}", "1", message)).keys()


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        ({"strategy": "Nowhere"}, "strategy_not_found", "Nowhere"),
        ({"hyperparameters": {"levl": 3}}, "invalid_argument", "Did you mean 'level'"),
        ({"hyperparameters": {"level": 2.5}}, "invalid_argument", "whole number"),
        ({"exchange_type": "spot", "leverage": 2}, "invalid_argument", "no leverage"),
        ({"strategy": PYTHON.replace("ta.rsi", "ta.rsx")}, "invalid_strategy", "rsx has no Pine form"),
        (
            {"strategy": PYTHON.replace("ta.rsi(self.candles, 7)", "id(self)")},
            "invalid_strategy",
            "Line 11",
        ),
    ],
)
def test_a_refusal_names_its_cause(client, arguments, code, phrase):
    error = client.fails("generate_pinescript", **{"strategy": PYTHON, **arguments})
    assert error["code"] == code and phrase in error["message"]
