"""Python strategies through the tools: blockers are shown, and searches use the compiled engine."""

from tests.support.translation import CORPUS

SEARCH = {"symbol": "SYN-USD", "timeframe": "1h", "sampler": "random", "max_trials": 40, "seed": 1, "top": 1}
SEARCH |= {"training_start": "2024-03-01", "training_end": "2024-03-31"}
SEARCH |= {"testing_start": "2024-04-01", "testing_end": "2024-04-15"}


def test_following_a_blockers_rewrite_moves_a_search_to_the_compiled_engine(demo_client):
    mended = CORPUS["range_stop_entry"]
    blocked = mended.replace("self.candles[:, 2][-30:]", "self.candles[:, 2]").replace("[-30:, 2]", "[:, 2]")
    blocked = blocked.replace("np.mean", "np.median")
    report = demo_client.ok("strategy_validate", code=blocked)
    (blocker,) = report["compile_blockers"]
    assert report["valid"] and not report["compilable"], report["errors"]
    assert "np.median" in blocked.splitlines()[blocker["line"] - 1] and "recent slice" in blocker["rewrite"]
    refusal = demo_client.fails("optimize", strategy=blocked, engine="compiled", **SEARCH)
    assert f"Line {blocker['line']}" in refusal["message"]

    assert demo_client.ok("strategy_write", name="RangeStopEntry", code=mended)["compilable"]
    found = demo_client.ok("optimize", strategy="RangeStopEntry", **SEARCH)
    assert found["engine"] == "compiled" and found["verification"]["matched"] == found["verification"]["checked"] > 0


def test_a_search_over_categories_and_a_second_timeframe_is_compiled(demo_client):
    larger = "self.get_candles(self.exchange, self.symbol, '2h' if self.timeframe == '1h' else '1D')"
    code = CORPUS["categorical_choice"].replace("function(self.candles,", f"function({larger},")
    found = demo_client.ok("optimize", strategy=code, data_routes=[{"symbol": "SYN-USD", "timeframe": "2h"}], **SEARCH)
    assert found["engine"] == "compiled" and found["verification"]["matched"] == found["verification"]["checked"] > 0
    assert found["best_parameters"]["kind"] in ("sma", "ema", "wma")
