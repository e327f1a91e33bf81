"""An arena's page."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fastcore.times import DAY_MS, MINUTE_MS, iso_date, iso_time, timeframe_minutes
from mcp_app.arena.contest import Outcome
from mcp_app.arena.standings import Standing, Step
from mcp_app.reports import charts
from mcp_app.reports.document import Block, Document, Facts, Finding, KeyFigure, Log, Table
from mcp_app.reports.formats import DASH, change, count, counted, number, percent, precise, tone_of
from mcp_app.reports.page import html_of
from mcp_app.reports.trading import drawdown_of
from mcp_app.research.demo_market import EXCHANGE as DEMO_EXCHANGE
from mcp_app.workspace.disk import write_whole

_LONGEST_TEXT = 8000
_LONGEST_CALL = 400


def write_leaderboard(outcome: Outcome) -> Path:
    path = outcome.config.log_path / "leaderboard.html"
    write_whole(path, html_of(_Board(outcome).document()))
    return path


class _Board:
    def __init__(self, outcome: Outcome) -> None:
        self._outcome, self._terms, self._standings = outcome, outcome.terms, outcome.standings
        self._step_ms = timeframe_minutes(self._terms.timeframe) * MINUTE_MS
        self._begun = [one for one in self._standings if one.steps]
        self._winners = [one for one in self._standings if one.rank == 1]
        self._holder = next((one for one in self._standings if one.competitor.kind == "buy_and_hold"), None)

    def document(self) -> Document:
        terms = self._terms
        blocks: list[Block] = [self._table(), *self._charts(), *self._conduct(), *self._mask()]
        for standing in self._begun:
            blocks += self._decisions(standing)
        return Document(
            "Arena",
            "Leaderboard",
            about=[
                terms.exchange,
                ", ".join(terms.symbols) if len(terms.symbols) <= 10 else counted(len(terms.symbols), "symbol"),
                *self._period(),
                f"{terms.timeframe} steps",
                f"{number(terms.initial_cash)} each",
                f"fee {precise(100 * (terms.fee or 0))}%",
            ],
            notice="Synthetic market: these candles are made up." if terms.exchange == DEMO_EXCHANGE else "",
            finding=self._finding(),
            figures=self._figures(),
            warnings=list(self._warnings()),
            blocks=blocks,
            footer="Paper trading: no real money moved. Orders fill in full, with no slippage, dividends or funding.",
        )

    def _period(self) -> list[str]:
        if not self._begun:
            return []
        last = max(step.time for one in self._begun for step in one.steps if not step.is_end)
        return [" to ".join(iso_date(time - self._outcome.shift) for time in (self._begun[0].steps[0].time, last))]

    def _finding(self) -> Finding:
        if not self._winners:
            return Finding("Nobody has finished", "The warnings say why. Run the arena again to resume.", "bad")
        best, holder = self._winners[0].metrics, self._holder
        names = " and ".join(one.competitor.name for one in self._winners)
        text = f"It ended with {number(best['equity'])}" if len(self._winners) == 1 else "They ended level"
        if holder and holder.finished and holder.rank != 1:
            lead = best["total_return"] - holder.metrics["total_return"]
            text += f", {number(lead)} percentage points ahead of buying and holding"
        text += f". That is one run of {counted(best['steps'], 'step')}, so luck may well have decided the order."
        if waiting := sum(not one.finished for one in self._standings):
            text += f" {waiting} of {len(self._standings)} did not finish."
        title = f"{names} {'leads' if len(self._winners) == 1 else 'lead'} with {change(best['total_return'])}"
        return Finding(title, text, "unsure" if waiting else "plain")

    def _figures(self) -> list[KeyFigure]:
        if not self._winners:
            return []
        best, finished = self._winners[0].metrics, sum(one.finished for one in self._standings)
        held = self._holder.metrics["total_return"] if self._holder and self._holder.finished else None
        error = f"± {number(best['sharpe_error'])}, one standard error" if best["sharpe_error"] else "undefined here"
        return [
            KeyFigure("Best return", change(best["total_return"]), "after fees", tone_of(best["total_return"])),
            KeyFigure("Its drawdown", percent(best["max_drawdown"]), "deepest fall, step to step"),
            KeyFigure("Its Sharpe ratio", number(best["sharpe"]), error),
            KeyFigure("Buy and hold", change(held), "equal parts" if self._holder else "not entered", tone_of(held)),
            KeyFigure("Finished", f"{finished} of {len(self._standings)}", "competitors"),
            KeyFigure("Steps", count(best["steps"]), f"of {self._terms.timeframe} each"),
        ]

    def _warnings(self) -> Iterator[str]:
        for one in self._standings:
            if one.failure:
                played = counted(one.metrics.get("steps", 0), "step")
                yield f"{one.competitor.name} stopped after {played}. {one.failure}"
            yield from (f"{one.competitor.name}: {warning}" for warning in one.warnings)
        if not self._terms.mask and any(one.competitor.kind == "model" for one in self._standings):
            yield "Symbols and dates were not masked, so a model trained on this period may remember its prices."

    def _table(self) -> Table:
        def row(one: Standing) -> list[str]:
            name, figure = one.competitor.name, one.metrics.get
            sharpe = number(figure("sharpe"))
            return [
                f"{one.rank}. {name}" if one.rank else f"{name} (unfinished)",
                _description(one),
                f"{number(figure('total_return'), 2, '+' if figure('total_return') else '')}%" if one.steps else DASH,
                number(figure("equity")),
                percent(figure("max_drawdown")),
                f"{sharpe}\xa0±\xa0{number(figure('sharpe_error'), 1)}" if figure("sharpe_error") else sharpe,
                count(figure("fills")),
                number(figure("fees")),
                count(figure("steps")),
            ]

        header = "Competitor", "Played by", "Return", "Equity", "Drawdown", "Sharpe", "Fills", "Fees", "Steps"
        caption = (
            "Ranked by final equity. Sharpe ratios are annualised, with one standard error; "
            "there is none where returns never varied or are too few."
        )
        return Table("Standings", header, list(map(row, self._standings)), caption, prose=[1])

    def _charts(self) -> list[Block]:
        curves = {
            one.competitor.name: (
                np.array([step.time - self._outcome.shift for step in one.steps], float),
                np.array([step.equity for step in one.steps]),
            )
            for one in self._begun
            if len(one.steps) > 1
        }
        if not curves:
            return []
        benchmark = self._holder.competitor.name if self._holder else None
        falls = {name: (times, drawdown_of(equity)) for name, (times, equity) in curves.items()}
        return [
            charts.lines("Equity", curves, "As each step opened, and at the last close.", benchmark=benchmark),
            charts.lines(
                "Drawdown", falls, "How far below its own peak each stood.", benchmark=benchmark, in_percent=True
            ),
        ]

    def _conduct(self) -> list[Block]:
        counts = "calls", "failed_calls", "retries", "cut_short"
        rows = [
            [one.competitor.name, *(count(one.metrics[name]) for name in counts), count(one.metrics["tokens"] or None)]
            for one in self._begun
            if one.competitor.kind == "model"
        ]
        header = "Model", "Tool calls", "Failed calls", "Retries", "Cut short", "Tokens"
        caption = "A failed call was malformed or refused. A step is cut short at max_steps or by a full context."
        return [Table("How the models behaved", header, rows, caption)] if rows else []

    def _mask(self) -> list[Block]:
        caption = (
            f"The competitors saw these names, other price levels, and dates {self._outcome.shift // DAY_MS:,} days "
            "later. The decisions below are as they saw them."
        )
        return [Facts("The mask", list(self._outcome.real_names.items()), caption)] if self._terms.mask else []

    def _decisions(self, standing: Standing) -> Iterator[Block]:
        name = standing.competitor.name
        rows = [
            [self._time(step), number(step.equity), _trades(step), _reasoning(step)]
            for step in standing.steps
            if step.fills or step.reasoning or step.calls or step.cut_short
        ]
        if rows:
            caption = "Equity is as the step opened."
            if len(rows) < len(standing.steps) - 1:
                caption += " Steps with nothing to show are left out."
            header = "Step", "Equity", "Trades", "Reasoning"
            title = f"{name}: {counted(len(rows), 'decision')}"
            yield Table(title, header, rows, caption, prose=[2, 3], folded=True, widths=[13, 12, 26, 49])
        if lines := list(self._calls(standing.steps)):
            yield Log(f"{name}: tool calls, thinking and retries", lines)

    def _calls(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            if step.calls or step.thinking or step.retries:
                yield self._time(step)
                yield from (f"  retried: {reason}" for reason in step.retries)
                if step.thinking:
                    yield f"  thinking: {_clipped(step.thinking, _LONGEST_TEXT)}"
                for call in step.calls:
                    yield _clipped(
                        f"  {call['tool']} {json.dumps(call['arguments'], ensure_ascii=False)}", _LONGEST_CALL
                    )
                    if call["error"]:
                        yield _clipped(f"    failed: {call['error']}", _LONGEST_CALL)
                yield ""

    def _time(self, step: Step) -> str:
        return iso_date(step.time) if self._step_ms >= DAY_MS else iso_time(step.time)[:16].replace("T", " ")


def _description(standing: Standing) -> str:
    competitor = standing.competitor
    if competitor.kind == "strategy":
        named = competitor.strategy or ""
        return f"strategy {named}" if named.isidentifier() else "a strategy"
    if competitor.kind == "agent":
        return f"class {competitor.agent_type.rpartition(':')[2]}"
    return f"model {competitor.basemodel}" if competitor.kind == "model" else "the baseline"


def _trades(step: Step) -> str:
    described = (
        f"{fill['action'].capitalize()} {precise(fill['amount'], 6)} {fill['symbol']} at {precise(fill['price'], 7)}"
        for fill in step.fills
    )
    return "\n".join(described) or "No trade"


def _reasoning(step: Step) -> str:
    notes = [f"{fill['action'].capitalize()} {fill['symbol']}: {fill['note']}" for fill in step.fills if fill["note"]]
    ruled = "The strategy's own rules." if any(fill["by"] == "strategy" for fill in step.fills) else ""
    closed = "The desk closed what was open." if any(fill["by"] == "desk" for fill in step.fills) else ""
    parts = _clipped(step.reasoning, _LONGEST_TEXT), *notes, ruled, closed, step.cut_short
    return "\n".join(filter(None, parts)) or "None given."


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… (the rest is in the step's transcript)"
