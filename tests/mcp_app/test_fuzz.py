"""Calls generated from every tool's schema, and malformed ones: each gets a valid envelope and none a crash.

``JESSE_MCP_TEST_FUZZ=10000 pytest tests/mcp_app/test_fuzz.py`` makes that many calls; the default is 1,500.
"""

import os
import random
from collections import Counter
from contextlib import closing

import jsonschema
import pytest

from mcp_app.research.demo_market import RULES
from mcp_app.tools.app import App
from tests.support.clients import configure, memory_client
from tests.support.strategies import TWO_EMAS

CALLS = int(os.environ.get("JESSE_MCP_TEST_FUZZ", 1500))
ODD_TEXT = [
    "",
    " ",
    "null",
    "{",
    "[]",
    "../../x",
    "a/b",
    "'; --",
    "%s{0}",
    "é漢🙂",
    "\n",
    "\0",
    "x" * 300,
    "-1",
    "NaN",
    "*",
]
ODD_DATES = ["0001-01-01", "9999-12-31", "1969-12-31", "2024-02-30", "20240201", "2024-01-01", "2024-07-01"]
MALFORMED = [*ODD_TEXT, *ODD_DATES, None, True, 0, -1, 1.5, 1e308, 10**30, [], [[]], [None], {}, {"": {}}, {"a": [1]}]
DESK = {"exchange": "Synthetic", "symbols": ["SYN-USD", "SYNA-USD"], "timeframe": "1h", "strategy": "DemoTrend"}
DESK |= {"start_date": "2024-02-01", "end_date": "2024-02-03"}
# Values that get past the first checks, so that the odd ones beside them reach the work itself.
PLAUSIBLE = {
    "strategy": ["DemoTrend", "DemoTrend", TWO_EMAS],
    "strategy_name": ["DemoTrend", "Fuzzed"],
    "name": ["DemoTrend", "Fuzzed", "ema"],
    "symbol": ["SYN-USD"],
    "symbol1": ["SYNA-USD"],
    "symbol2": ["SYNB-USD"],
    "exchange": ["Synthetic"],
    "timeframe": ["1h", "1h", "15m", "4h", "1D"],
    "start_date": ["2024-02-01"],
    "end_date": ["2024-02-01", "2024-02-08", "2024-02-14"],
    "training_start": ["2024-02-01"],
    "training_end": ["2024-02-07"],
    "testing_start": ["2024-02-08"],
    "testing_end": ["2024-02-10"],
    "training_period": ["2024-02-01:2024-02-07"],
    "testing_period": ["2024-02-08:2024-02-10"],
    "training_days": [1, 5],
    "testing_days": [4],
    "max_trials": [1, 4],
    "num_scenarios": [1, 2, 9],
    "num_permutations": [20],
    "top": [1],
    "max_candidates": [30],
    "finalists": [1],
    "symbols": ["all", ["SYN-USD", "SYNA-USD"]],
    "hyperparameters": [{"fast": 8}, {"fast": 0}, {"fast": -3, "slow": 1e9}, {"slow": None}],
    "rules": [RULES],
    "runs": [[{"name": "a"}, {"fee": "x"}]],
    "sql": ["SELECT count(*) FROM candles", "SELECT 'nan'::double, now(), [1], 'a'::blob", "DROP TABLE x"],
    "expression": ["1 + 2", "9 ** 9 ** 9", "1 / 0"],
    "section": ["trades", "inputs", "metrics"],
    "amount": [0.5, 1e-12],
}
USUALLY_GIVEN = {"strategy", "symbol", "timeframe", "start_date", "end_date", "testing_start", "testing_end", "rules"}
USUALLY_GIVEN |= {"max_trials", "num_scenarios", "num_permutations", "top", "max_candidates"}


def from_schema(draw, node):
    if "enum" in node:
        return draw.choice(node["enum"])
    if "anyOf" in node:
        return from_schema(draw, draw.choice(node["anyOf"]))
    if node.get("type") in ("integer", "number"):
        low, high = node.get("minimum", node.get("exclusiveMinimum", -5)), node.get("maximum", 1e12)
        value = draw.choice([low, low + 1, low + 1e-9, high, min(low + draw.random() * 40, high)])
        return int(value) if node["type"] == "integer" else value
    if node.get("type") == "array":
        return [from_schema(draw, node["items"]) for _ in range(draw.randrange(4))]
    if "properties" in node:
        return arguments_for(draw, node, {})
    return {"boolean": draw.random() < 0.5, "string": draw.choice(ODD_TEXT + ODD_DATES), "object": {"a": 1}}.get(
        node.get("type")
    )


def arguments_for(draw, schema, ids):
    known = PLAUSIBLE | ids
    arguments = {}
    for name, node in schema["properties"].items():
        wanted = name in schema.get("required", ()) or draw.random() < (0.93 if name in USUALLY_GIVEN else 0.1)
        if wanted and name != "wait_seconds":
            plausible = name in known and draw.random() < 0.93
            arguments[name] = draw.choice(known[name]) if plausible else from_schema(draw, node)
    return arguments


@pytest.mark.timeout(3000)
@pytest.mark.parametrize(("desk", "share"), [(None, 0.75), ("fuzz", 0.25)])
def test_every_call_gets_a_valid_envelope(demo_workspace, executor, desk, share):
    limits = {"max_jesse_runs": 12, "max_compiled_trials": 400, "max_scenarios": 50, "max_backtest_days": 20}
    configure(demo_workspace, limits=limits, desks={"fuzz": DESK})
    draw, ids, outcomes, crashes = random.Random(CALLS), {}, Counter(), {}
    with closing(App(demo_workspace, desk=desk, executor=executor)) as app, memory_client(app) as client:
        tools = client.request("list_tools").tools
        for number in range(int(CALLS * share)):
            tool = tools[number % len(tools)]
            arguments = arguments_for(draw, tool.inputSchema, ids)
            if tool.name == "candles_import":
                arguments["path"] = "none.csv"  # a download would spend its retries on the dead port
            if draw.random() < 0.6:
                arguments[draw.choice([*tool.inputSchema["properties"], "unknown"])] = draw.choice(MALFORMED)
            envelope = client.finish(tool.name, **arguments)
            jsonschema.Draft202012Validator(tool.outputSchema).validate(envelope)
            outcomes[envelope["ok"]] += 1
            if not envelope["ok"] and envelope["error"]["detail"].get("unexpected"):
                crashes[envelope["error"]["message"][:120]] = tool.name, arguments
            for name in ("result_id", "iteration_id"):
                if value := (envelope["data"] or {}).get(name):
                    ids.setdefault(name, []).append(value)
    assert crashes == {}
    assert min(outcomes[True], outcomes[False]) > CALLS * share / 10
