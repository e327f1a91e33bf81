"""Stores a small workspace in today's format, with what it answers: ``python -m tests.released.make_workspace``.

Run it once for each new format version. Older archives stay as they are.
"""

import json
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from fastcore.candles import aggregate
from fastcore.records import FORMAT_VERSION
from fastcore.synthetic import synthetic_minutes
from mcp_app.research.demo_market import RULES
from mcp_app.tools.app import App
from tests.support.clients import configure, memory_client
from tests.support.strategies import TWO_EMAS

MARKET = {"symbol": "SYN-USD", "timeframe": "1h"}
RUN = {"strategy": "Trend", **MARKET, "start_date": "2024-01-12", "end_date": "2024-02-15"}
PERIODS = {"training_start": "2024-01-12", "training_end": "2024-02-05"}
PERIODS |= {"testing_start": "2024-02-06", "testing_end": "2024-02-15"}
LOOP = {"training_period": "2024-01-12:2024-02-05", "testing_period": "2024-02-06:2024-02-15"}
DESK = {"exchange": "Synthetic", "symbols": ["SYN-USD"], "timeframe": "1h", "start_date": "2024-02-01"}


def fill(app):
    app.store.add("Synthetic", "SYN-USD", "1h", aggregate(synthetic_minutes("2024-01-01", 90, trend=0.8), 60))
    with memory_client(app) as client:
        client.ok("strategy_write", name="Trend", rules=RULES | {"qty": "1"})
        client.ok("strategy_write", name="Trend", rules=RULES, overwrite=True)
        client.ok("strategy_write", name="TwoEmas", code=TWO_EMAS, parent="Trend")
        client.ok("journal_note", strategy="Trend", text="A note", tags=["kept"])
        run = client.ok("backtest", **RUN)["result_id"]
        found = client.ok("optimize", strategy="TwoEmas", **MARKET, **PERIODS, max_trials=20, top=1)["result_id"]
        look = client.ok("verdict", result_id=found, use_holdout=True)["result_id"]
        loop = client.ok("iteration_start", strategy_name="Trend", **MARKET, **LOOP, targets={"min_sharpe": 50})
        reads = [
            ("candles_query", {"sql": "SELECT count(*), round(sum(close), 6), max(timestamp) FROM candles"}),
            ("journal_get", {"strategy": "Trend"}),
            ("strategy_read", {"name": "Trend", "version": 1}),
            ("result_get", {"result_id": run, "section": "trades", "limit": 3}),
            *(("result_get", {"result_id": result_id}) for result_id in (run, found, look)),
        ]
        answers = [[tool, arguments, client.ok(tool, **arguments) | {"path": None}] for tool, arguments in reads]
    return {"reads": answers, "iteration_id": loop["iteration_id"], "optimize_id": found}


def trade(app):
    with memory_client(app) as client:
        client.ok("buy", symbol="SYN-USD", amount=2.5, request_id="first")
        client.ok("next_step")
        return {key: value for key, value in client.ok("get_status").items() if key in ("time", "cash", "positions")}


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        configure(folder, safety={"holdout_start": "2024-02-16"}, desks={"paper": DESK})
        with closing(App(folder)) as app:
            expected = fill(app)
            with app.records.write() as db:
                db.execute("DELETE FROM jobs")  # which calls were slow enough to be saved is chance
            app.records.compact()
        with closing(App(folder, desk="paper")) as app:
            expected["desk"] = trade(app)
        archive = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip")
        with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr("expected.json", json.dumps(expected))
            for file in sorted(folder.rglob("*")):
                if file.is_file() and not file.name.endswith("lock") and "views" not in file.parts:
                    packed.write(file, file.relative_to(folder))


if __name__ == "__main__":
    main()
