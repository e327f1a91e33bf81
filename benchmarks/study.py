"""How often ``verdict`` is right, on made-up markets whose truth is known: ``python -m benchmarks.study``.

Each seed of each workflow gets an empty workspace and calls the product's own tools. Answers are appended to a file as
they come, so a study that was stopped goes on where it was.
"""

import argparse
import gc
import json
import multiprocessing
import os
import time
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from benchmarks.lab import open_lab
from benchmarks.workflows import LIMITS, NO_EDGE, REAL_EDGE
from fastcore.threads import available_cores
from jesse_bridge.execution.pool import LocalPool

WORKFLOWS = NO_EDGE | REAL_EDGE | LIMITS
FIRST_SEED = 1000  # lower ones are for trying a rule out, so that it is never tuned on those that are reported
LEAST_POWER = {"sharpe_1": 0.365, "sharpe_2": 0.775, "sharpe_3": 0.945}


def verdicts_of(name, seed, workers, in_jesse=False):
    """Workflows whose names begin with the same word meet the same markets."""
    with open_lab(workers, seed, in_jesse) as lab:
        return WORKFLOWS[name][1](lab, np.random.default_rng([zlib.crc32(name.split("_")[0].encode()), seed]))


@cache
def _executor():
    gc.freeze()  # or each full collection would walk through all that was imported
    return LocalPool(slots=1, timeout=300, allowed_imports=None, allow_weak_isolation=False)


def _row(task):
    name, seed = task
    started, verdicts = time.process_time(), verdicts_of(name, seed, _executor())
    best = next((one for one in verdicts if one.verdict == "supported"), verdicts[0])
    unmet = [check.name for check in best.checks if check.required and not check.passed]
    figures = {"p_value": best.p_value, "sharpe": best.periods.whole.sharpe, "tries": best.effective_trials}
    figures["seconds"] = time.process_time() - started
    figures["checks"] = {check.name: check.value for check in best.checks if check.required}
    return {"workflow": name, "seed": seed, "verdict": best.verdict, "unmet": unmet, **figures}


def table(title, workflows, rows):
    print(f"\n| {title} | Seeds | `supported` |\n|---|---|---|")
    for name in filter(rows.get, workflows):
        share = np.mean([row["verdict"] == "supported" for row in rows[name]])
        print(f"| {workflows[name][0]} | {len(rows[name])} | {share:.1%} |")


def misses(rows):
    """The workflows whose rate is on the wrong side of its target by more than sampling error."""

    def beyond(name, rate, side):
        supported = sum(row["verdict"] == "supported" for row in rows[name])
        return binomtest(supported, len(rows[name]), rate, side).pvalue < 0.025

    false = [name for name in NO_EDGE if rows.get(name) and beyond(name, 0.05, "greater")]
    return false + [name for name, least in LEAST_POWER.items() if rows.get(name) and beyond(name, least, "less")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(WORKFLOWS)}")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--cores", type=int, default=available_cores())
    parser.add_argument("--file", type=Path, default=Path(".benchmarks/study.jsonl"), help="delete it to start again")
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKFLOWS):
        parser.error(f"no such workflow: {', '.join(unknown)}")
    args.file.parent.mkdir(parents=True, exist_ok=True)
    args.file.touch()
    done = {(row["workflow"], row["seed"]) for row in map(json.loads, args.file.read_text().splitlines())}
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    tasks = [(name, seed) for seed in seeds for name in args.names or WORKFLOWS if (name, seed) not in done]
    os.environ.update(OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")  # the processes already fill the cores
    if tasks:
        with ProcessPoolExecutor(args.cores, multiprocessing.get_context("spawn")) as pool, args.file.open("a") as file:
            for row in pool.map(_row, tasks):
                print(json.dumps(row), file=file, flush=True)
    rows = defaultdict(list)
    for row in map(json.loads, args.file.read_text().splitlines()):
        rows[row["workflow"]].append(row)
    table("With no edge, the agent…", NO_EDGE, rows)
    table("With a real edge", REAL_EDGE, rows)
    table("Beyond what data can tell", LIMITS, rows)
    if missed := misses(rows):
        raise SystemExit(f"These missed their targets: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
