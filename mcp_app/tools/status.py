"""What ``status`` reports. Each part is gathered on its own, so one that fails hides no other."""

import platform
from collections.abc import Callable
from importlib import metadata
from typing import Any

from fastcore.errors import did_you_mean
from fastcore.threads import available_cores
from mcp_app.research.results.models import Overview
from mcp_app.research.results.overview import overview
from mcp_app.tools.app import App
from mcp_app.tools.models import Status
from mcp_app.tools.registry import REGISTERED
from mcp_app.workspace.failures import as_coded

_MOST_NAMES = 20


def describe(app: App) -> Status:
    warnings: list[str] = []

    def attempt(part: Callable[[], Any]) -> Any:
        try:
            return part()
        except Exception as error:
            warnings.append(as_coded(error).message)
            return None

    warnings += attempt(lambda: _damage(app)) or []
    report = {
        "versions": attempt(_versions),
        "workspace": str(app.workspace),
        "cpu_cores": available_cores(),
        "isolation": attempt(_isolation),
        "holdout_start": attempt(lambda: app.settings.safety.holdout_start),
        "cached": {
            "series": attempt(lambda: _first([f"{s.exchange} {s.symbol} {s.timeframe}" for s in app.candles.series()])),
            "strategies": attempt(lambda: _first(list(app.strategies.names()))),
            "results": attempt(lambda: app.results.count()),
        },
        "research": attempt(lambda: _research(app)),
        "jobs": attempt(lambda: app.jobs.recent(10)),
    }
    warnings += attempt(lambda: _setup_warnings(app, report["isolation"])) or []
    next_step = _next_step(report["cached"], report["research"])
    return Status(**report, next_step=next_step, warnings=warnings)


def _damage(app: App) -> list[str]:
    app.candles.check()
    files = app.candles.damage()
    more = [f"{len(files) - 5} more files are damaged. `jesse-mcp repair` lists all."] * (len(files) > 5)
    return [*filter(None, [app.losses.warning()]), *files[:5], *more]


def _research(app: App) -> Overview | None:
    if not app.permits("results_list"):
        return None
    found = overview(app.results, app.ledger, app.notes, max(app.settings.safety.min_trades_warning, 1))
    return found if app.permits("journal_get") else found.replace(notes=[])


def _versions() -> dict[str, str]:
    packages = ("jesse-mcp-analytics", "jesse", "mcp", "numba", "duckdb")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in packages}


def _isolation() -> dict[str, Any]:
    from jesse_bridge.execution.pool import isolation

    return isolation()


def _first(names: list[str]) -> dict[str, Any]:
    return {"count": len(names), "first": names[:_MOST_NAMES]}


def _setup_warnings(app: App, isolation: dict[str, Any] | None) -> list[str]:
    warnings = [
        f"An unrelated package called '{name}' is installed here and clashes with this one."
        " Install jesse-mcp-analytics into an environment of its own."
        for name in ("fastcore", "jesse-mcp")
        if any(metadata.distributions(name=name))
    ]
    settings = app.settings
    if isolation and isolation["level"] != "strong":
        consequence = (
            "The operator has accepted this."
            if settings.safety.allow_weak_isolation
            else ("No strategy will run until the operator sets safety.allow_weak_isolation.")
        )
        warnings.append(f"Strategy code is only weakly confined on this machine. {consequence}")
    known = {tool.name for tool in REGISTERED.tools}
    warnings += [
        f"`permissions` names '{name}', which is no tool.{did_you_mean(name, known)}"
        for name in settings.permissions or ()
        if name not in known
    ]
    return warnings


def _next_step(cached: dict[str, Any], research: Overview | None) -> str:
    if None in cached.values():
        return "Mend what `warnings` lists."
    if not cached["series"]["count"]:
        return "Get candles with candles_import."
    if research and research.supported:
        return f"Paper-trade what is supported: jesse-mcp desk add NAME --from {research.supported[0].result_id}."
    if research and (unjudged := [one for one in research.best if not one.verdict]):
        return f"The best results mean little until judged: call verdict on {unjudged[0].result_id}."
    if cached["results"]:
        return "See what was tried with exploration_status, results_list and journal_get."
    if cached["strategies"]["count"]:
        return "Run backtest on a strategy and a cached series, or screen it on many."
    return "Write a strategy with strategy_write, or let discover search for one."
