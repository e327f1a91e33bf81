"""From a saved result to its document: the kind's own body, inside what every report has."""

from collections.abc import Callable
from pathlib import Path

from fastcore.errors import InvalidInput
from mcp_app.reports import formats
from mcp_app.reports.document import Block, Document, Facts, Log, Passages
from mcp_app.reports.kinds import backtests, common, discoveries, pairs, scenarios, screens, searches, verdicts
from mcp_app.reports.models import ReportArguments, ReportResult
from mcp_app.reports.page import html_of
from mcp_app.reports.picture import png_of
from mcp_app.reports.source import Archive, Body, Source
from mcp_app.research.demo_market import EXCHANGE
from mcp_app.workspace.disk import write_whole
from mcp_app.workspace.models import Result
from mcp_app.workspace.results import SavedResult
from mcp_app.workspace.warnings import ranked

KINDS: dict[str, tuple[str, Callable[[Source], Body]]] = {
    "backtest": ("Backtest", backtests.backtest),
    "backtest_batch": ("Batch of backtests", backtests.batch),
    "screen": ("Screen", screens.screen),
    "optimize": ("Parameter search", searches.optimize),
    "walk_forward": ("Walk-forward test", searches.walk_forward),
    "discover": ("Discovery", discoveries.discover),
    "monte_carlo_trades": ("Monte Carlo on trades", scenarios.monte_carlo),
    "monte_carlo_candles": ("Monte Carlo on candles", scenarios.monte_carlo),
    "pairs_analysis": ("Pair analysis", pairs.analysis),
    "pairs_scan": ("Pair scan", pairs.scan),
    "verdict": ("Verdict", verdicts.verdict),
    "edge_test": ("Edge test", verdicts.edge_test),
    "strategy_audit": ("Strategy audit", verdicts.audit),
}
_SYNTHETIC = "Synthetic market: these candles are made up, and say nothing about real markets."
_ENGINES = {"jesse": "Jesse", "compiled": "Compiled"}
_MOST_NOTES = 20


def render(document: Document, file_format: str) -> bytes:
    return html_of(document) if file_format == "html" else png_of(document)


def write_report(args: ReportArguments, archive: Archive, path: Path | None = None) -> ReportResult:
    """Write a result's report, by default into the archive's folder."""
    result = archive.results.get(args.result_id)
    document = document_of(archive, result)
    content = render(document, args.format)
    if path is None:
        archive.folder.mkdir(exist_ok=True)
        path = archive.folder / f"{result.id}.{args.format}"
    write_whole(path, content)
    return ReportResult(
        result_id=result.id,
        kind=result.kind,
        format=args.format,
        path=str(path),
        images=[content] * (args.format == "png"),
        warnings=list(document.warnings[:10]),
    )


def document_of(archive: Archive, result: SavedResult) -> Document:
    if result.kind not in KINDS:
        raise InvalidInput(f"A result of {result.kind} has no report. Read it with result_get.")
    (kind, build), source, about = KINDS[result.kind], Source(archive, result), result.describe()
    body = build(source)
    blocks = [*body.blocks, *_assumptions(source), *_trials(source), *_notes(source), *_logs(source)]
    hashes = "".join(f" · {name} {value[:12]}" for name, value in result.subject.inputs.get("hashes", {}).items())
    return Document(
        kind,
        body.title or formats.some_names(about["strategy"] or "Unnamed strategy"),
        [
            formats.some_names(result.subject.symbol),
            formats.some_names(about["exchange"]),
            formats.some_names(about["timeframe"]),
            f"{about['start_date']} to {about['end_date']}",
        ],
        _SYNTHETIC if EXCHANGE.lower() in about["exchange"].lower() else "",
        body.finding,
        body.figures,
        list(dict.fromkeys([*_verdict_doubts(source), *body.warnings, *source.warnings, *_own_warnings(source)])),
        blocks,
        f"A simulation of the past is no promise of profit. Made by jesse-mcp from result {result.id}{hashes}",
    )


def _own_warnings(source: Source) -> list[str]:
    """Those about paging an answer do not concern a report, nor those that ask for a verdict that it has."""
    stale = ["result_get pages", *["call verdict"] * bool(source.verdict)]
    return ranked(one for one in Result.of(source.summary).warnings if not any(words in one for words in stale))


def _verdict_doubts(source: Source) -> list[str]:
    """A verdict is shown with its own warnings, and with whatever has happened since that could overturn it."""
    if not (verdict := source.verdict):
        return []
    doubts, counted = [], verdict.summary["trials"]["family"]
    if not verdict.summary["holdout"] and source.archive.looks.of_family(verdict.subject.inputs["nodes"]):
        doubts.append("This verdict is older than the family's look at the holdout, which may overturn it. Ask again.")
    if (since := (source.trials or {}).get("family", 0) - counted) > 0:
        doubts.append(f"The verdict does not allow for {formats.counted(since, 'later trial')} of this family.")
    return doubts + verdict.summary["warnings"]


def _assumptions(source: Source) -> list[Block]:
    if not source.recipe:
        return []
    settings, summary, run = source.recipe["settings"], source.summary, source.run
    assumed = summary.get("assumptions") or (run.assumptions.given() if run else {})
    checked = summary.get("verification") or {}
    facts = {
        **common.account_of(settings),
        "Warm-up": formats.counted(settings["warm_up_candles"], "bar"),
        "Days in a year": assumed.get("annualization"),
        "Filled candles": assumed.get("filled_candles"),
        "Engine": _ENGINES.get(summary.get("engine", "")),
        "Matched in Jesse": f"{checked['matched']} of {checked['checked']} runs" if checked.get("checked") else None,
        "Seed": str(summary["seed"]) if "seed" in summary else None,
    }
    shown = [(name, formats.precise(value)) for name, value in facts.items() if value is not None]
    return [Facts("Assumptions", shown, " ".join(assumed.get("notes", ())))]


def _trials(source: Source) -> list[Block]:
    if not (trials := source.trials):
        return []
    names = {"family_on_market": "This family, here", "family": "This family, anywhere", "market": "Any strategy, here"}
    caption = (
        "Every distinct attempt to date, by the strategy's family and market. The more, the likelier a lucky best."
    )
    return [Facts("Trials counted", [(names[key], formats.count(value)) for key, value in trials.items()], caption)]


def _notes(source: Source) -> list[Block]:
    names = [name for name in (source.result.subject.strategy or "").split(",") if name]
    notes = [
        (" · ".join([name, note.created_at[:10], *note.tags]), note.text)
        for name in names
        for note in source.archive.notes.of(name)
    ]
    caption = f"The newest {_MOST_NOTES} of {len(notes):,} notes." * (len(notes) > _MOST_NOTES)
    return [Passages("Journal", notes[:_MOST_NOTES], caption)] if notes else []


def _logs(source: Source) -> list[Block]:
    """A study of a backtest shows that backtest's log."""
    run = source.related(source.summary.get("backtest_id") or source.summary.get("judged_result_id")) or source
    runs = {f"Log of {name}": member for name, member in source.members.items()} or {"Log": run}
    logs = {title: one.section("logs") for title, one in runs.items()}
    return [Log(f"{title} ({formats.counted(len(lines), 'line')})", lines) for title, lines in logs.items() if lines]
