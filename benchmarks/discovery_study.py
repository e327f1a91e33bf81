"""How often ``discover`` supports a finalist, with and without an edge: ``python -m benchmarks.discovery_study``.

Each market has three years of hourly bars for training and one for testing, and a second symbol that may lead it.
An edge's threshold, hour or length is drawn for each market, so it does not lie on the search's own grid.
With ``--real`` it searches the real hourly symbols instead, each in a workspace of its own, and then all together.
"""

import argparse
import random
import shutil
from contextlib import closing

from scipy.stats import binomtest

from benchmarks.lab import open_lab
from jesse_bridge.execution.pool import LocalPool
from tests.support.planted import COSTS, EDGES, LEADER, SYMBOL, store_planted
from tests.support.real_data import real_folder

FIRST_SEED = 3000  # lower ones are for trying a change out, so that it is never tuned on those that are reported
CALL = {"symbol": SYMBOL, "timeframe": "1h", "data_routes": [{"symbol": LEADER, "timeframe": "1h"}]}
CALL |= {"training_start": "2020-01-02", "training_end": "2022-12-31"}
CALL |= {"testing_start": "2023-01-01", "testing_end": "2023-12-31"}
# Costs would make noise lose, and the target for false support easy.
FREE = {"fee": 0, "costs": {"slippage_bps": 0}}
REAL = {"timeframe": "1h", "fee": 0.0005, "training_start": "2025-05-25", "training_end": "2025-12-31"}
REAL |= {"testing_start": "2026-01-01", "testing_end": "2026-04-30"}
REAL_LEADER = "BTC-USDT"


def is_supported(edge, seed, candidates, workers):
    with open_lab(workers, seed) as lab:
        store_planted(lab.app, edge, seed, 1461, setting=random.Random(seed).random())
        found = lab("discover", **CALL, **FREE if edge == "none" else COSTS, max_candidates=candidates, seed=seed)
    return any(one.verdict == "supported" for one in found.finalists)


def planted_table(edges, seeds, candidates, workers):
    missed = []
    for edge in edges:
        count, target, side = (seeds * 4, 0.05, "greater") if edge == "none" else (seeds, 0.8, "less")
        hits = sum(is_supported(edge, FIRST_SEED + seed, candidates, workers) for seed in range(count))
        print(f"| {edge} | {count} | {hits / count:.0%} |", flush=True)
        missed += [edge] * bool(binomtest(hits, count, target, side).pvalue < 0.025)
    if missed:
        raise SystemExit(f"These missed their targets by more than sampling error: {', '.join(missed)}.")


def real_finalists(symbols, candidates, workers):
    with open_lab(workers, 0, in_jesse=True) as lab:
        for kind, folder in (("candles", "hourly"), ("funding", "funding")):
            (lab.app.workspace / folder).mkdir()
            for symbol in {*symbols, REAL_LEADER}:
                shutil.copy(real_folder() / folder / f"{symbol}.parquet", lab.app.workspace / folder)
            lab("candles_import", exchange="Binance Perpetual Futures", kind=kind, path=folder)
        market = {"symbols": symbols} if len(symbols) > 1 else {"symbol": symbols[0]}
        leaders = [] if REAL_LEADER in symbols else [{"symbol": REAL_LEADER, "timeframe": "1h"}]
        return lab("discover", **REAL, **market, data_routes=leaders, max_candidates=candidates).finalists


def real_table(candidates, workers):
    """Print each call's first finalist, and any other that is supported, with its net Sharpe ratio in both periods."""
    everything = sorted(file.stem for file in (real_folder() / "hourly").iterdir())
    for symbols in (*([symbol] for symbol in everything), everything):
        for place, one in enumerate(real_finalists(symbols, candidates, workers), 1):
            if place == 1 or one.verdict == "supported":
                sharpes = (f"{net.sharpe_ratio:.2f}" if net else "" for net in (one.training_net, one.testing_net))
                name = symbols[0] if len(symbols) == 1 else "All"
                print("", name, place, *sharpes, one.verdict, one.description, "", sep=" | ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("edges", nargs="*", default=list(EDGES), help=f"of {', '.join(EDGES)}")
    parser.add_argument("--seeds", type=int, default=40, help="for each edge; noise gets four times as many")
    parser.add_argument("--candidates", type=int, default=2000)
    parser.add_argument("--real", action="store_true")
    args = parser.parse_args()
    with closing(LocalPool(slots=1, timeout=300, allowed_imports=None, allow_weak_isolation=False)) as workers:
        if args.real:
            real_table(args.candidates, workers)
        else:
            planted_table(args.edges, args.seeds, args.candidates, workers)


if __name__ == "__main__":
    main()
