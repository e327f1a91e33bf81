"""What each competitor did and how it ranks, read back from its desk's records and its transcripts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastcore.metrics import max_drawdown_nb, objective
from fastcore.times import DAY_MS, timeframe_minutes
from mcp_app.arena.chat import spoken, thought
from mcp_app.arena.config import Competitor
from mcp_app.arena.transcript import Transcript
from mcp_app.desks.desk import Desk
from mcp_app.desks.exports import describe_fill


@dataclass
class Step:
    """One step of one competitor, with its equity as the step began."""

    number: int
    time: int
    equity: float
    is_end: bool = False  # the close of the last bar, at which nothing is decided
    reasoning: str = ""
    thinking: str = ""
    fills: list[dict[str, Any]] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    retries: list[str] = field(default_factory=list)
    cut_short: str | None = None
    tokens: int = 0


@dataclass
class Standing:
    competitor: Competitor
    failure: str | None = None
    rank: int | None = None
    steps: list[Step] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return not self.failure and bool(self.steps) and self.steps[-1].is_end


def read_steps(desk: Desk) -> list[Step]:
    steps: list[Step] = []
    for event in desk.book.events():
        if event["action"] == "start":
            steps.append(Step(0, event["time"], event["equity"]))
        note = event.get("note") if "symbol" in event else None
        steps[-1].fills += [describe_fill(fill) | {"note": note} for fill in event.get("fills", ())]
        if event["action"] == "next_step":
            steps[-1].reasoning = event.get("note") or ""
            following = Step(steps[-1].number + 1, event["to"], event["equity"], event["finished"])
            if steps[-1].is_end:  # a later end_date continued the desk, and the old end is no step of it
                fills = steps.pop().fills
                steps[-1].fills += fills
            steps.append(following)
    for step in steps:
        _add_transcript(step, Transcript(desk.folder, step.number))
    return steps


def _add_transcript(step: Step, transcript: Transcript) -> None:
    replies = [entry for entry in transcript.entries if "calls" in entry]
    errors = {entry["message"]["tool_call_id"]: entry["error"] for entry in transcript.entries if "error" in entry}
    if replies:  # the desk's note may have been shortened
        step.reasoning = "\n\n".join(filter(None, (spoken(reply["message"]) for reply in replies)))
    step.thinking = "\n\n".join(filter(None, (thought(reply["message"]) for reply in replies)))
    step.calls = [call | {"error": errors.get(call["id"])} for reply in replies for call in reply["calls"]]
    step.retries = [entry["retry"] for entry in transcript.entries if "retry" in entry]
    step.cut_short = next((entry["cut_short"] for entry in transcript.entries if "cut_short" in entry), None)
    step.tokens = sum(reply["tokens"] for reply in replies)


def periods_a_year(timeframe: str, market_closes: bool) -> float:
    days = timeframe_minutes(timeframe) / 1440
    return 365 / days if days > 1 else 252 if market_closes else 365


def measure(steps: Sequence[Step], periods: float) -> dict[str, Any]:
    """Returns and drawdown are percent. Sharpe is from the first equity of each day and the last of all."""
    equity = np.array([step.equity for step in steps])
    days = np.array([step.time for step in steps]) // DAY_MS
    daily = equity[np.union1d(np.unique(days, return_index=True)[1], [len(steps) - 1])]
    profit = float(equity[-1] - equity[0])
    sharpe = objective("sharpe", daily, [profit], days[-1] - days[0], 1) * math.sqrt(periods)
    is_defined = math.isfinite(sharpe)
    return {
        "equity": float(equity[-1]),
        "total_return": profit / equity[0].item() * 100,
        "max_drawdown": float(max_drawdown_nb(equity)),
        "sharpe": sharpe if is_defined else None,
        "sharpe_error": math.sqrt((periods + sharpe**2 / 2) / (len(daily) - 1)) if is_defined else None,
        "steps": len(steps) - 1,
        "fills": sum(len(step.fills) for step in steps),
        "fees": float(sum(fill["fee"] for step in steps for fill in step.fills)),
        "calls": sum(len(step.calls) for step in steps),
        "failed_calls": sum(bool(call["error"]) for step in steps for call in step.calls),
        "retries": sum(len(step.retries) for step in steps),
        "cut_short": sum(bool(step.cut_short) for step in steps),
        "tokens": sum(step.tokens for step in steps),
    }


def ranked(standings: Sequence[Standing]) -> list[Standing]:
    """Rank by final equity, to the cent. Whoever stopped early traded another period, and comes last with no rank."""
    finals = [round(one.metrics["equity"], 2) for one in standings if one.finished]
    for one in standings:
        one.rank = 1 + sum(final > round(one.metrics["equity"], 2) for final in finals) if one.finished else None
    return sorted(standings, key=lambda one: (one.rank is None, one.rank or -len(one.steps)))
