"""Tests a strategy for look-ahead: change candles that have not closed, and see whether earlier orders change.

Two runs hide the whole future at every bar, so a single peek that moves a single order shows. A few more change the
input itself after a cut, which needs no knowledge of where Jesse keeps its candles.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.progress import Progress
from fastcore.syntax import parse_python
from fastcore.times import MINUTE_MS, iso_time, timeframe_minutes
from jesse_bridge.execution.backtests import backtest_task
from jesse_bridge.execution.jobs import BacktestJob, Executor, Task
from jesse_bridge.strategies.bundles import unpack

ORDER_COLUMNS = ("created_at", "symbol", "type", "qty", "price", "executed_at", "canceled_at")
ORDER_TYPES = ("MARKET", "LIMIT", "STOP")
_CUTS = 3
MOST_RUNS = 4 + _CUTS + 2  # the run, a reseeded one, two veiled ones, the cuts, and two to confirm a finding
# Code that holds these can reach past the strategy API, and so could also tell that it is being tested.
_BACK_DOORS = {
    "_getframe", "currentframe", "walk_stack", "f_back", "f_locals", "f_globals", "tb_frame", "gi_frame",
    "get_objects", "get_referrers", "__closure__", "__globals__", "__import__", "eval", "exec",
    "backtest_mode", "get_storage", "as_strided",
}  # fmt: skip


@dataclass(frozen=True)
class Finding:
    state: str  # clean, found or inconclusive
    reason: str
    evidence: dict[str, Any] | None = None  # the first order that changed
    probes: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class _Probe:
    future: str  # mirrored or frozen
    cut: float = math.inf  # without one the whole future is veiled, at every bar

    def describe(self) -> dict[str, Any]:
        veiled = math.isinf(self.cut)
        return {
            "kind": f"{'veiled' if veiled else 'cut'}, {self.future}",
            "cut": None if veiled else iso_time(self.cut),
        }

    def task(self, job: BacktestJob) -> Task:
        if math.isfinite(self.cut):
            changed = tuple(_changed(market, self.cut, self.future) for market in job.markets)
            return backtest_task(replace(job, markets=changed), "orders", may_fail=True, until=self.cut)
        decoys = tuple(_decoy(market, self.future) for market in job.markets)
        task = backtest_task(replace(job, markets=decoys), "orders", may_fail=True)
        return replace(task, arrays={**task.arrays, **{f"real:{one.symbol}": one.candles for one in job.markets}})


def find_look_ahead(executor: Executor, job: BacktestJob, progress: Progress, cores: int | None = None) -> Finding:
    """Run at most ``MOST_RUNS`` backtests. A failure of the unchanged run is raised."""

    def orders_of(tasks: Iterator[Task] | Sequence[Task]) -> list[Floats | CodedError]:
        answers: list[Floats | CodedError] = []
        for reply in executor.map(tasks, progress, cores):
            answers.append(reply if isinstance(reply, CodedError) else _read(reply.arrays))
            progress.advance()
        return answers

    plain = backtest_task(job, "orders")
    original, reseeded = orders_of([plain, backtest_task(job, "orders", may_fail=True, seed=1)])
    if isinstance(original, CodedError):
        raise original
    probes = [_Probe("mirrored"), _Probe("frozen"), *_cuts(job, original)]
    answers = orders_of(probe.task(job) for probe in probes)
    rows = [
        probe.describe()
        | {"orders_compared": len(_until(original, probe.cut))}
        | {"same": None if isinstance(answer, CodedError) else _first_change(original, answer, probe.cut) is None}
        for probe, answer in zip(probes, answers, strict=True)
    ]
    random = "It places other orders when it is run again, so it draws random numbers or reads the clock"
    random += ", and a changed order proves nothing."

    for probe, answer, row in zip(probes, answers, rows, strict=True):
        if row["same"] is False and not isinstance(answer, CodedError):
            again, changed_again = orders_of([plain, probe.task(job)])
            if not (_repeats(original, again) and _repeats(answer, changed_again, probe.cut)):
                return Finding("inconclusive", random, probes=rows)
            evidence = _evidence(job, original, answer, probe.cut)
            reason = f"Its orders at {evidence['time']} changed when only later candles did: it reads the future."
            return Finding("found", reason, evidence, rows)
    if failure := next((one for one in (reseeded, *answers) if isinstance(one, CodedError)), None):
        return Finding("inconclusive", f"A run of the test did not finish: {failure.message}", probes=rows)
    if not _repeats(original, reseeded):
        return Finding("inconclusive", random, probes=rows)
    if not len(original):
        return Finding("inconclusive", "It placed no order, so there was nothing to compare.", probes=rows)
    if door := next((door for route in job.routes for door in _back_doors(route.source)), None):
        return Finding("inconclusive", f"No order changed, but {door}, which can reach later candles.", probes=rows)
    reason = f"All {len(original):,} orders stayed the same with every candle hidden until it closed."
    return Finding("clean", reason, probes=rows)


def _read(arrays: dict[str, Floats]) -> Floats | CodedError:
    orders = arrays.get("orders")
    if orders is None or orders.shape[1:] != (len(ORDER_COLUMNS),) or not np.isfinite(orders[:, :3]).all():
        return CodedError("execution_failed", "The worker's answer is not a list of orders.")
    return orders


def _cuts(job: BacktestJob, orders: Floats) -> list[_Probe]:
    """Cut where orders were placed, since a peek at the next bar changes no earlier one."""
    timeframes = [*(route.timeframe for route in job.routes), *(timeframe for _, timeframe in job.data_routes)]
    step = math.gcd(*map(timeframe_minutes, timeframes)) * MINUTE_MS  # Jesse reads this many rows at once
    times = np.unique(np.ceil(orders[:, 0] / step) * step)
    times = times[times <= max(market.candles[-1, TIME] for market in job.markets)]
    chosen = np.unique(times[np.arange(_CUTS) * len(times) // _CUTS]) if len(times) else []
    return [_Probe("frozen" if index % 2 else "mirrored", float(cut)) for index, cut in enumerate(chosen)]


def _changed(market: Market, cut: float, how: str) -> Market:
    """From the cut on, prices either stand still or make each move the other way and half as large again."""
    rows = market.candles.copy()
    first = int(np.searchsorted(rows[:, TIME], cut))
    later, anchor = rows[first:], abs(rows[first - 1, CLOSE] if first else rows[0, OPEN])
    ratios = anchor / np.maximum(np.abs(later[:, [OPEN, CLOSE, LOW, HIGH]]), anchor / 1e6)
    later[:, [OPEN, CLOSE, HIGH, LOW]] = anchor * ratios ** (0 if how == "frozen" else 1.5)
    later[:, VOLUME] = 0 if how == "frozen" else 2 * later[::-1, VOLUME] + 1
    return replace(market, candles=rows)


def _decoy(market: Market, how: str) -> Market:
    """One decoy lies above every real price and the other below, so one of them answers "will it rise?" wrongly."""
    decoy, prices = _changed(market, -math.inf, how), slice(OPEN, VOLUME)
    real, rows = np.abs(market.candles[:, prices]), decoy.candles
    rows[:, prices] *= (real.min() / 2 if how == "frozen" else real.max() * 2) / rows[:, LOW].min()
    return decoy


def _until(orders: Floats, cut: float) -> Floats:
    """Return the orders as they stood at the cut."""
    known = orders[orders[:, 0] <= cut]
    known[:, 5:] = np.where(known[:, 5:] <= cut, known[:, 5:], np.nan)
    return known


def _first_change(original: Floats, changed: Floats, cut: float) -> int | None:
    before, after = _until(original, cut), _until(changed, cut)
    shared = min(len(before), len(after))
    same = np.isclose(before[:shared], after[:shared], rtol=1e-13, atol=0, equal_nan=True).all(axis=1)
    if not same.all():
        return int(same.argmin())
    return None if len(before) == len(after) else shared


def _repeats(first: Floats, second: Floats | CodedError, cut: float = math.inf) -> bool:
    return not isinstance(second, CodedError) and _first_change(first, second, cut) is None


def _evidence(job: BacktestJob, original: Floats, changed: Floats, cut: float) -> dict[str, Any]:
    index = _first_change(original, changed, cut) or 0
    pair = [orders[index] if index < len(_until(orders, cut)) else None for orders in (original, changed)]

    def described(row: Floats) -> dict[str, Any]:
        symbol, kind = job.markets[int(row[1]) % len(job.markets)].symbol, ORDER_TYPES[int(row[2]) % len(ORDER_TYPES)]
        times = {name: iso_time(ms) for name, ms in zip(ORDER_COLUMNS, row, strict=True) if "_at" in name and ms > 0}
        return {"symbol": symbol, "type": kind, "qty": float(row[3]), "price": float(row[4]), **times}

    real, altered = (None if row is None else described(row) for row in pair)
    time = iso_time(min(row[0] for row in pair if row is not None))
    return {"time": time, "with_the_real_future": real, "with_another_future": altered}


def _back_doors(source: str) -> Iterator[str]:
    bundle = unpack(source)
    for path, text in {"": bundle.code, **bundle.modules}.items():
        try:
            nodes = ast.walk(parse_python(text))
        except (SyntaxError, ValueError, RecursionError):
            continue  # a module that cannot be parsed was not imported
        for node in nodes:
            match node:
                case ast.Attribute(attr=name) | ast.Name(id=name) | ast.alias(name=name) | ast.Constant(str(name)):
                    if name in _BACK_DOORS:
                        yield f"line {node.lineno}{path and f' of {path}'} uses `{name}`"
