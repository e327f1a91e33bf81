"""Validate, port and save strategies."""

from dataclasses import asdict, dataclass

from fastcore.errors import CodedError, InvalidInput
from fastcore.market import Account
from fastcore.progress import Progress
from jesse_bridge.compiling import blockers_of
from jesse_bridge.execution.jobs import Executor
from jesse_bridge.strategies import Strategy, StrategyFiles
from jesse_bridge.strategies.dry_run import Conditions
from jesse_bridge.strategies.porting import Port, looks_old, port
from jesse_bridge.strategies.validation import Validation, validate
from mcp_app.research.strategies.models import (
    Checks,
    Compilability,
    CompileBlocker,
    Hyperparameter,
    PortChange,
    TextArguments,
    ValidateArguments,
    ValidationResult,
    WriteArguments,
    WriteResult,
)
from mcp_app.workspace.encoding import PAGE_BYTES, page_of, plain, size_of
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.settings import Limits

_DRY_RUN_SECONDS = 20
_CHANGES_BYTES = 8000


@dataclass(frozen=True)
class Validator:
    files: StrategyFiles
    limits: Limits
    executor: Executor
    progress: Progress

    def check(self, strategy: Strategy, args: TextArguments) -> Validation:
        timeout = min(_DRY_RUN_SECONDS, self.limits.backtest_timeout_seconds)
        return validate(strategy, self.executor, Conditions(args.timeframe, _account(args), timeout), self.progress)

    def port(self, strategy: Strategy) -> Port:
        return port(strategy, self.executor, self.progress)

    def suggested_port(self, strategy: Strategy, report: Validation) -> Port:
        """Porting takes a second, so it is tried only where the text or its faults suggest an older Jesse."""
        is_clean = report.valid and not (report.dry_run and not report.dry_run["completed"])
        could_run = report.class_structure_valid or report.errors  # neither, where workers are not allowed
        if report.syntax_valid and could_run and (looks_old(strategy) or not is_clean):
            return self.port(strategy)
        return Port(strategy)


def validate_strategy(args: ValidateArguments, validator: Validator) -> ValidationResult:
    try:
        strategy = _strategy_of(args, args.name, validator.files, may_be_saved=True)
    except CodedError as error:
        return _validation_result(_unreadable(error), None, args)
    report = validator.check(strategy, args)
    result, ported = _validation_result(report, strategy, args), validator.suggested_port(strategy, report)
    changes, warnings = _changes(ported)
    if ported.strategy == strategy:
        return result.replace(port_changes=changes, warnings=warnings + result.warnings)
    remaining = validator.check(ported.strategy, args).errors
    result = result.replace(port_changes=changes, port_errors=remaining)
    outcome = "but it still has port_errors to mend by hand" if remaining else "and it is valid"
    warnings.append(f"It is written for an older Jesse. strategy_write(port=true) saves the port, {outcome}.")
    if size_of(result) + size_of(ported.strategy.code) < PAGE_BYTES + 3000:
        result = result.replace(ported_code=ported.strategy.code)
    else:  # a shortened one would pass for the whole
        warnings.append("ported_code is too long for an answer. Save it, then see it with strategy_read.")
    return result.replace(warnings=warnings + result.warnings)


def write_strategy(args: WriteArguments, validator: Validator, ledger: Ledger) -> WriteResult:
    files, name = validator.files, args.name
    relatives = [files.read(args.parent)] if args.parent else []
    try:
        original = _strategy_of(args, name, files, may_be_saved=args.port)
    except CodedError as error:
        raise _not_saved(name, _unreadable(error)) from None
    overwrite = args.overwrite or (args.port and files.exists(name) and files.read(name) == original)
    files.check_writable(name, overwrite)
    ported = validator.port(original) if args.port else Port(original)
    strategy, (changes, warnings) = ported.strategy, _changes(ported)
    report = validator.check(strategy, args)
    if not report.valid:
        can_be_ported = not args.port and validator.suggested_port(strategy, report).strategy != strategy
        advice = " It is written for an older Jesse: pass port=true." * can_be_ported
        raise _not_saved(name, report, advice, changes)
    # The file that is replaced may have been written by hand, and so never have been linked to this name.
    first_kept = max(files.version_count(name), 1)
    version = files.write(name, strategy, overwrite, original if strategy != original else None)
    ledger.register(strategy, *relatives, *(files.read(name, number) for number in range(first_kept, version)))
    result = WriteResult(
        name=name,
        path=str(files.path(name)),
        version=version,
        validation=Checks.of(asdict(report)),
        hyperparameters=list(map(Hyperparameter.model_validate, report.hyperparameters)),
        **_compilability(strategy, args).given(),
    )
    result = result.replace(port_changes=changes) if args.port else result
    return result.replace(warnings=warnings) if warnings else result


def _strategy_of(args: TextArguments, name: str | None, files: StrategyFiles, may_be_saved: bool) -> Strategy:
    if args.code is not None and args.rules is None:
        return files.from_code(args.code, name)
    if args.rules is not None and args.code is None:
        return files.from_rules(args.rules, name)
    if args.code is None and name and may_be_saved:
        return files.read(name)
    raise InvalidInput("Pass either code (Python) or rules (an object), and not both.")


def _account(args: TextArguments) -> Account:
    return Account(exchange_type=args.exchange_type, warm_up_candles=args.warm_up_candles)


def _unreadable(error: CodedError) -> Validation:
    """Text that is no strategy is a finding. Any other fault is the call's."""
    if error.code != "invalid_strategy":
        raise error
    return Validation(errors=[error.message])


def _not_saved(name: str, report: Validation, advice: str = "", changes: list[PortChange] | None = None) -> CodedError:
    detail = {"validation": Checks.of(asdict(report))} | ({"port_changes": changes} if changes else {})
    return CodedError("invalid_strategy", f"{name} was not saved. {report.errors[0]}{advice}", **plain(detail))


def _validation_result(report: Validation, strategy: Strategy | None, args: TextArguments) -> ValidationResult:
    compiled = _compilability(strategy, args) if strategy and report.syntax_valid else None
    return ValidationResult(
        valid=report.valid,
        **asdict(report),
        has_hyperparameters=bool(report.hyperparameters),
        compilable=report.valid and compiled is not None and compiled.compilable,
        compile_blockers=compiled.compile_blockers if compiled else [],
        port_changes=[],
    )


def _compilability(strategy: Strategy, args: TextArguments) -> Compilability:
    blockers = [CompileBlocker.of(asdict(blocker)) for blocker in blockers_of(strategy, args.timeframe, _account(args))]
    return Compilability(compilable=not blockers, compile_blockers=blockers)


def _changes(ported: Port) -> tuple[list[PortChange], list[str]]:
    """Return those that fit in an answer, and a warning if any do not. What needs the author's eye comes first."""
    changes = sorted(ported.changes, key=lambda change: change.is_safe)
    described = [PortChange.of({key: value for key, value in asdict(each).items() if value}) for each in changes]
    shown, page = page_of(described, 0, len(described), _CHANGES_BYTES)
    shown.sort(key=lambda change: (change.file or "", change.line))
    return shown, [f"port_changes shows {len(shown)} of {len(changes)}."] * bool(page["next_offset"])
