"""How often ``discover`` supports a finalist, with and without an edge: ``python -m benchmarks.discovery_study``.

Each market has three years of hourly bars for training and one for testing, and a second symbol that may lead it.
An edge's threshold, hour or length is drawn for each market, so it does not lie on the search's own grid.
"""

import argparse
import random

from scipy.stats import binomtest

from benchmarks.lab import open_lab
from jesse_bridge.execution.pool import LocalPool
from tests.support.planted import COSTS, EDGES, LEADER, SYMBOL, store_planted

FIRST_SEED = 3000  # lower ones are for trying a change out, so that it is never tuned on those that are reported
CALL = {"symbol": SYMBOL, "timeframe": "1h", "data_routes": [{"symbol": LEADER, "timeframe": "1h"}]}
CALL |= {"training_start": "2020-01-02", "training_end": "2022-12-31"}
CALL |= {"testing_start": "2023-01-01", "testing_end": "2023-12-31"}
# Costs would make noise lose, and the target for false support easy.
FREE = {"fee": 0, "costs": {"slippage_bps": 0}}


def is_supported(edge, seed, candidates, workers):
    with open_lab(workers, seed) as lab:
        store_planted(lab.app, edge, seed, 1461, setting=random.Random(seed).random())
        found = lab("discover", **CALL, **FREE if edge == "none" else COSTS, max_candidates=candidates, seed=seed)
    return any(one.verdict == "supported" for one in found.finalists)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("edges", nargs="*", default=list(EDGES), help=f"of {', '.join(EDGES)}")
    parser.add_argument("--seeds", type=int, default=25, help="for each edge; noise gets four times as many")
    parser.add_argument("--candidates", type=int, default=2000)
    args = parser.parse_args()
    workers = LocalPool(slots=1, timeout=300, allowed_imports=None, allow_weak_isolation=False)
    missed = []
    for edge in args.edges:
        count, target, side = (args.seeds * 4, 0.05, "greater") if edge == "none" else (args.seeds, 0.8, "less")
        hits = sum(is_supported(edge, FIRST_SEED + seed, args.candidates, workers) for seed in range(count))
        print(f"| {edge} | {count} | {hits / count:.0%} |", flush=True)
        missed += [edge] * bool(binomtest(hits, count, target, side).pvalue < 0.025)
    workers.close()
    if missed:
        raise SystemExit(f"These missed their targets by more than sampling error: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
