"""Whether a strategy will run: parse it, load it in a worker, lint it, then dry-run it."""

import json
from dataclasses import dataclass, field
from typing import Any

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from fastcore.rules import rule_warnings
from jesse_bridge.execution.jobs import Executor, Task, WorkerLost
from jesse_bridge.strategies.bundles import package_of, unpack
from jesse_bridge.strategies.declarations import literal_hyperparameters
from jesse_bridge.strategies.dry_run import Conditions, DryRun, dry_run
from jesse_bridge.strategies.hyperparameters import checked_declarations
from jesse_bridge.strategies.imports import hidden_imports, import_warnings
from jesse_bridge.strategies.lint import Findings, lint
from jesse_bridge.strategies.text import Strategy, parse_code

_MAX_FINDINGS = 15  # of each kind


@dataclass
class Validation:
    """A ``*_valid`` flag is true only if its check ran and passed."""

    syntax_valid: bool = False
    imports_valid: bool = False
    class_structure_valid: bool = False
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    detected_indicators: list[str] = field(default_factory=list)
    hyperparameters: list[dict[str, Any]] = field(default_factory=list)
    dry_run: dict[str, Any] | None = None  # None if the strategy did not get that far

    @property
    def valid(self) -> bool:
        return not self.errors


def validate(
    strategy: Strategy, executor: Executor, conditions: Conditions | None = None, progress: Progress | None = None
) -> Validation:
    conditions = conditions or Conditions()
    report = Validation()
    try:
        tree = parse_code(strategy.code)
    except CodedError as error:
        report.errors.append(error.message)
        return report
    report.syntax_valid = True
    if strategy.rules:
        report.warnings += rule_warnings(strategy.rules)
    _load(report, strategy, executor, conditions, progress)
    account = conditions.account
    findings = lint(tree, report.hyperparameters, account.warm_up_candles, account.exchange_type == "spot")
    bundle = unpack(strategy.source)
    findings.warnings |= dict.fromkeys(import_warnings(tree, package_of(bundle.main_path), bundle.packages))
    findings.errors |= dict.fromkeys(hidden_imports(tree))
    report.detected_indicators = sorted(findings.indicators)
    report.errors += _lines(findings.errors, strategy)
    if report.class_structure_valid:
        report.warnings += _lines(findings.warnings, strategy) + _default_warnings(report.hyperparameters)
        if report.valid:
            run = dry_run(strategy.source, conditions, findings.exchange, executor, progress)
            _record(report, run, findings, conditions, strategy.rules is not None)
    return report


def _load(
    report: Validation, strategy: Strategy, executor: Executor, conditions: Conditions, progress: Progress | None
) -> None:
    try:
        reply = executor.run(Task("describe", {"source": strategy.source}, timeout=conditions.timeout), progress)
        report.hyperparameters = checked_declarations(reply.payload.get("hyperparameters"))
    except CodedError as error:
        if error.code == "permission_denied":
            report.warnings.append(f"Only the text was checked, and nothing was run. {error.message}")
            report.hyperparameters = literal_hyperparameters(strategy) or []
        elif isinstance(error, Cancelled | WorkerLost) or (error.code == "execution_failed" and not error.detail):
            raise  # the workers are at fault, not the strategy
        else:
            report.imports_valid = error.detail.get("exception") not in ("ImportError", "ModuleNotFoundError")
            report.errors.append(error.message)
        return
    report.imports_valid = report.class_structure_valid = True
    if isinstance(assumed := reply.payload.get("warnings"), list):
        report.warnings += [str(text)[:200] for text in assumed[:_MAX_FINDINGS]]
    class_name = str(reply.payload.get("class_name"))[:100]
    if strategy.name and class_name != strategy.name:
        report.warnings.append(
            f"The class is named {class_name} and its folder {strategy.name}. That works here, but Jesse's own app "
            "rewrites such a file. Give them one name."
        )


def _lines(findings: dict[tuple[int, str], None], strategy: Strategy) -> list[str]:
    """Lines of generated code would mean nothing to the author of the rules."""
    texts = [text if strategy.rules else f"Line {line}: {text}" for line, text in sorted(findings)]
    return list(dict.fromkeys(texts))[:_MAX_FINDINGS]


def _default_warnings(hyperparameters: list[dict[str, Any]]) -> list[str]:
    def is_in_range(entry: dict[str, Any]) -> bool:
        default = entry.get("default")
        if entry["type"] == "categorical":
            return default in entry["options"]
        return isinstance(default, int | float) and entry["min"] <= default <= entry["max"]

    strays = [entry["name"] for entry in hyperparameters if not is_in_range(entry)][:_MAX_FINDINGS]
    return [f"The default of '{name}' is not among its declared values, so a search never tries it." for name in strays]


def _record(report: Validation, run: DryRun, findings: Findings, conditions: Conditions, is_rules: bool) -> None:
    routes = [{"symbol": symbol or "<the traded symbol>", "timeframe": frame} for symbol, frame in run.data_routes]
    report.dry_run = {"timeframe": conditions.timeframe, "completed": not run.failure, "trades": run.trades}
    if routes and not is_rules:  # a run adds the data routes of rules by itself
        report.warnings.append(f"It reads other bars, so a backtest needs data_routes={json.dumps(routes)}.")
    if not run.failure:
        if not run.trades:
            report.warnings.append(
                f"The dry run on synthetic {conditions.timeframe} bars made no trades, so the order code is untested. "
                + " ".join(run.hints)
            )
    elif run.failure_is_circumstantial:
        report.warnings.append(f"The dry run stopped; other settings may avoid it. {run.failure.message}")
    elif findings.needs_other_routes and run.failure.code == "strategy_error":
        report.warnings.append(f"The dry run has one route, and this may need more. {run.failure.message}")
    else:
        report.errors.append(f"The dry run failed. {run.failure.message}")
