"""List, read, write and validate strategies."""

from mcp_app.research.strategies.models import (
    ListArguments,
    ReadArguments,
    StrategyCode,
    StrategyList,
    ValidateArguments,
    ValidationResult,
    WriteArguments,
    WriteResult,
)
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool


@tool("strategies", read_only=True)
def strategy_list(call: Call, args: ListArguments) -> StrategyList:
    """List the saved strategies with their hyperparameters. Next: strategy_read, or backtest with a name."""
    from mcp_app.research.strategies import reading

    return reading.list_strategies(args, call.app.strategies, call.app.executor, call.progress)


@tool("strategies", read_only=True)
def strategy_read(call: Call, args: ReadArguments) -> StrategyCode:
    """Read a strategy's Python, its rules if it was written as rules, and its hyperparameters.

    A long file comes in pieces: repeat with offset=next_offset. To change it, call strategy_write with overwrite.
    """
    from mcp_app.research.strategies import reading

    return reading.read_strategy(args, call.app.strategies, call.app.executor, call.progress)


@tool("strategies", read_only=False)
def strategy_write(call: Call, args: WriteArguments) -> WriteResult:
    """Validate and save a strategy, as Jesse Python (code) or as rules, which always search at compiled speed.
    Invalid text is not saved. Next: backtest.

    Rules: {"parameters":{"fast":{"type":"int","min":5,"max":50,"default":12}},"indicators":{"f":"ema(fast)",
    "s":"ema(100)"},"long":{"entry":"crossed_above(f, s) and rsi(14) < 70","exit":"f < s or bars_held >= 48",
    "stop_loss":"entry_price - 2 * atr(14)"},"qty":"size_to_qty(0.5 * balance, close, 6)"}

    "short" is like "long"; a side may add take_profit, trailing_stop and price (a limit or stop entry): all are prices,
    not distances. Expressions are Python over parameters, indicators, open, high, low, close, volume, hour, weekday,
    balance, available_margin, fee_rate, entry_price and bars_held, with abs, min, max, crossed_below, risk_to_qty, and
    x[n] for n bars ago.
    Indicators are Jesse's without the candles (see get_indicators): bollinger_bands(20).upperband,
    ema(50, timeframe="4h").
    """
    from mcp_app.research.strategies import writing

    app = call.app
    validator = writing.Validator(app.strategies, app.settings.limits, app.executor, call.progress)
    return writing.write_strategy(args, validator, app.ledger)


@tool("strategies", read_only=True)
def strategy_validate(call: Call, args: ValidateArguments) -> ValidationResult:
    """Check code, rules or a saved strategy without saving: syntax, imports, Jesse's known traps, and a dry run on
    synthetic candles. It counts as no trial.

    compilable says whether optimize and the robustness tools can use the fast engine; compile_blockers says what to
    rewrite if not. Code for an older Jesse comes back as ported_code, with port_changes to review. Next:
    strategy_write, with port=true to save the port.
    """
    from mcp_app.research.strategies import writing

    app = call.app
    validator = writing.Validator(app.strategies, app.settings.limits, app.executor, call.progress)
    return writing.validate_strategy(args, validator)


@resource("strategies://list", "strategies", like="strategy_list")
def saved_strategies(call: Call) -> StrategyList:
    """The saved strategies and their hyperparameters."""
    return strategy_list(call, ListArguments.model_validate({}))


@resource("strategies://{name}", "strategies", like="strategy_read")
def saved_strategy(call: Call, name: str) -> StrategyCode:
    """One strategy's code, rules and hyperparameters."""
    return strategy_read(call, ReadArguments.model_validate({"name": name}))
