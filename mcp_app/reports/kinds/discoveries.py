"""The report of ``discover``."""

import json

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from mcp_app.reports import canvas, charts
from mcp_app.reports.document import Block, Chart, Finding, KeyFigure, Log, Table
from mcp_app.reports.formats import count, number
from mcp_app.reports.source import Body, Source
from mcp_app.research.discovery.models import DiscoverResult, Finalist


def discover(source: Source) -> Body:
    summary = source.result.read(DiscoverResult)
    finalists = summary.finalists
    supported = sum(one.verdict == "supported" for one in finalists)
    figures = [
        KeyFigure("Strategies tried", count(summary.candidates_tried), f"Up to {summary.training_end}"),
        KeyFigure("Finalists tested", count(len(finalists)), f"From {summary.testing_start}"),
        KeyFigure("Supported", count(supported), "Allowing for their number", "good" if supported else "plain"),
    ]
    blocks = [*_finalists(source, finalists), _climb(source.section("generations"))]
    blocks += [
        Log(f"Rules of {one.name}", json.dumps(one.rules, indent=2).splitlines())
        for one in (*finalists, *summary.untested)
    ]
    title = "Found" if supported else "Stopped" if summary.untested else "Nothing found"
    finding = Finding(title, summary.conclusion.removeprefix("Nothing found. "), "good" if supported else "plain")
    return Body(finding, figures, blocks, title="A search for strategies")


def _finalists(source: Source, finalists: list[Finalist]) -> list[Block]:
    if not finalists:
        return []
    before = [one.training_net and one.training_net.sharpe_ratio for one in finalists]
    after = [one.testing_net and one.testing_net.sharpe_ratio for one in finalists]
    rows = [
        [f"No. {place}", one.description, *map(number, sharpes), number(one.p_value, 3), one.verdict]
        for place, (one, *sharpes) in enumerate(zip(finalists, before, after, strict=True), 1)
    ]
    curves = {}
    for place, one in enumerate(finalists, 1):
        if tested := source.related(one.result_id):
            record = tested.record()
            equity = (record.after_costs or record).equity
            curves[f"No. {place}"] = record.times, 100 * (equity / equity[0] - 1)
    header = ["Finalist", "Rule", "Training Sharpe", "Testing Sharpe", "p", "Verdict"]
    return [
        Table("Finalists", header, rows, "In their training order. Sharpe ratios are after costs.", prose=[1]),
        *[charts.lines("Return in testing, after costs", curves, in_percent=True)] * bool(curves),
        charts.before_and_after("Sharpe, after costs", "Finalist", before, after, "What was luck is lost in testing."),
    ]


def _climb(generations: list[dict[str, float]]) -> Chart:
    def draw(ax: Axes) -> None:
        tried, best = [one["tried"] for one in generations], charts.finite([one["sharpe"] for one in generations])
        ax.step(tried, best, where="post", color=canvas.BLUE, lw=1.6)
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.set(xlabel="Strategies tried")

    return Chart("Best training Sharpe so far", draw, "It rises on pure noise too, so it is no evidence.", half=True)
