"""The generate_pinescript workflow."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.market import Account
from fastcore.tree import Parameter, Program, Value
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.strategies import StrategyFiles
from jesse_bridge.writers.pine import write_pine
from mcp_app.research.pine.models import PineArguments, PineResult
from mcp_app.research.strategies.hyperparameters import checked_values

_MAX_BYTES = 28_000  # an answer may hold 30 KB, and half a script is of no use


def export_pine(args: PineArguments, strategies: StrategyFiles, default_fee: float) -> PineResult:
    if args.exchange_type == "spot" and args.leverage != 1:
        raise InvalidInput("Spot markets have no leverage. Leave it at 1, or use exchange_type='futures'.")
    strategy = strategies.resolve(args.strategy)
    compilation = compile_strategy(strategy)
    if compilation.program is None:
        first = compilation.blockers[0]
        raise CodedError(
            "invalid_strategy",
            f"Line {first.line} has no Pine form: {first.reason} {first.rewrite}",
            blockers=[asdict(blocker) for blocker in compilation.blockers[:10]],
        )
    account = Account(
        starting_balance=args.starting_balance,
        fee=default_fee if args.fee is None else args.fee,
        exchange_type=args.exchange_type,
        leverage=args.leverage,
        warm_up_candles=args.warm_up_candles,
    )
    parameters = _parameters(compilation.program, args.hyperparameters or {})
    script = write_pine(
        compilation.program,
        strategy.name or "Jesse strategy",
        account,
        parameters,
        args.with_webhook,
        args.symbols or (),
    )
    answer = PineResult(code=script.code, differences=list(script.differences), hyperparameters=parameters)
    if (size := len(json.dumps(answer.given()))) > _MAX_BYTES:
        raise LimitExceeded(
            f"The script would take {size:,} bytes, and an answer holds {_MAX_BYTES:,}. Simplify the strategy: "
            "in place of loops, use a slice's max, min or mean.",
            limit=_MAX_BYTES,
        )
    return answer


def _parameters(program: Program, given: Mapping[str, Any]) -> dict[str, Value]:
    values = program.defaults | checked_values(given, (parameter.as_dict() for parameter in program.parameters))
    choices = (parameter for parameter in program.parameters if parameter.type == "categorical")
    return values | {parameter.name: _option(parameter, values[parameter.name]) for parameter in choices}


def _option(parameter: Parameter, value: Any) -> Value:
    """A Pine input takes only the options that it lists."""
    for option in (*parameter.options, parameter.default):
        if option == value or str(option) == value:
            return option
    wanted = f"one of {list(parameter.options)}"
    raise InvalidInput(f"Hyperparameter '{parameter.name}' must be {wanted}, not {str(value)[:40]!r}.")
