"""Run as a script in an empty folder: Jesse's own metrics for each made-up run in the JSON on standard input."""

import json
import sys
from types import SimpleNamespace


def main():
    from jesse.services import metrics

    answers = []
    for run in json.load(sys.stdin):
        equity, times = run["equity"], run["times"]
        wallet = SimpleNamespace(starting_assets={"USD": equity[0]}, assets={"USD": equity[-1]})
        app = SimpleNamespace(
            daily_balance_timestamps=times,
            starting_time=times[0],
            ending_time=times[-1] + 60_000,
            total_open_trades=0,
            total_open_pl=0,
        )
        metrics.store = SimpleNamespace(app=app, exchanges=SimpleNamespace(storage={"any": wallet}))
        metrics.jh = SimpleNamespace(app_currency=lambda: "USD", get_config=lambda *_, run=run: run["annualization"])
        answers.append(metrics.trades([SimpleNamespace(to_dict=trade) for trade in run["trades"]], equity))
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
