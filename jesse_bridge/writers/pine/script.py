"""Puts a whole script together, and says where TradingView will differ from Jesse."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from importlib.resources import files

import jinja2

from fastcore import tree
from fastcore.market import Account
from fastcore.times import TIMEFRAMES
from fastcore.tree import Parameter, Program, Value, walk
from jesse_bridge.writers.pine import values
from jesse_bridge.writers.pine.expressions import Expressions, pine_timeframe
from jesse_bridge.writers.pine.hooks import PRICE, Hooks, at_fill_price, function_name
from jesse_bridge.writers.pine.sheet import IDENTIFIER, Sheet, literal, no_pine_form
from jesse_bridge.writers.pine.values import Code

_MAX_REQUESTS = 40
_WEBHOOK = (
    '{"ticker": "{{ticker}}", "exchange": "{{exchange}}", "action": "{{strategy.order.action}}", '
    '"contracts": {{strategy.order.contracts}}, "price": {{strategy.order.price}}, '
    '"position_size": {{strategy.position_size}}, "reason": "{{strategy.order.alert_message}}", "time": "{{timenow}}"}'
)


@dataclass(frozen=True)
class PineScript:
    code: str
    differences: tuple[str, ...]


@dataclass(frozen=True)
class _Orders:
    """What kinds of order a strategy can place."""

    has_exits: bool
    has_partial_exits: bool
    has_waiting_entries: bool
    has_several_entries: bool


def write_pine(
    program: Program,
    title: str,
    account: Account,
    parameters: Mapping[str, Value] | None = None,
    with_webhook: bool = False,
) -> PineScript:
    """``parameters`` become the inputs' defaults. A construct with no Pine form raises ``invalid_strategy``."""
    try:
        return _write(program, title, account, {**program.defaults, **(parameters or {})}, with_webhook)
    except RecursionError:
        raise no_pine_form("Logic nested this deeply", "Shorten its loop, or use a slice's max, min or mean.") from None


def _write(
    program: Program, title: str, account: Account, chosen: Mapping[str, Value], with_webhook: bool
) -> PineScript:
    orders, sheet = _orders_of(program), Sheet()
    program = at_fill_price(program)
    expressions = Expressions(program, chosen, account, sheet)
    inputs = [line for p in program.parameters for line in _input(p, chosen[p.name], expressions)]
    hooks = Hooks(program, expressions)
    functions = [hooks.function(name) for name in tree.HOOKS if name in program.hooks]
    state = hooks.state()
    series = sheet.lines_for("\n".join([*functions, *(first for _, _, first in state), *expressions.timeframes]))
    if (requests := sum("request.security(" in line for line in series)) > _MAX_REQUESTS:
        remedy = f"TradingView allows {_MAX_REQUESTS}, so read fewer bars or indicators there."
        raise no_pine_form(f"Reading {requests} values from higher timeframes and other symbols", remedy)
    code = _template().render(
        title=literal(title),
        account=account,
        fee=f"{account.fee:.12f}".rstrip("0").ljust(3, "0"),
        fee_percent=f"{account.fee * 100:.10f}".rstrip("0").rstrip("."),
        webhook=with_webhook and _WEBHOOK,
        inputs=[*inputs, *expressions.symbol_inputs],
        series=series,
        state=state,
        functions=functions,
        call={name: f"{function_name(name)}()" for name in program.hooks},
        orders=orders,
        timeframes=list(expressions.timeframes),
        looks_back_freely=expressions.looks_back_freely,
        keeps_trades=any(re.search(r"\b(last|open)Trade\.", function) for function in functions),
        seconds={name: 60 * minutes for name, minutes in TIMEFRAMES.items()},
        anchors={60 * TIMEFRAMES[name]: pine_timeframe(anchor) for name, anchor in tree.ANCHOR_TIMEFRAMES.items()},
    )
    differences = _differences(program, account, orders, expressions, with_webhook)
    return PineScript(_without_unused_functions(code), (*differences, *sheet.differences))


@cache
def _template() -> jinja2.Template:
    text = files(__package__).joinpath("strategy.pine.jinja").read_text()
    return jinja2.Template(text, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)


def _without_unused_functions(code: str) -> str:
    """The template holds every helper. Each function is a paragraph, and Pine defines it before its callers."""
    needed: set[str] = set()
    kept = []
    for paragraph in reversed(re.split(r"\n{2,}", code.strip())):
        statements = re.sub(r'"(\\.|[^"\\])*"|//.*', "", paragraph).strip()
        defined = re.match(r"(\w+)\(.*\) =>", statements)
        if not defined or defined[1] in needed:
            kept.append(paragraph)
            needed.update(IDENTIFIER.findall(statements))
    return "\n\n".join(reversed(kept)) + "\n"


def _input(parameter: Parameter, default: Value, expressions: Expressions) -> list[str]:
    name, title = expressions.sheet.name(parameter.name, "Input"), literal(parameter.name)
    options = [*parameter.options] if default in parameter.options else [*parameter.options, default]
    kinds = {values.kind_of(option) for option in options}
    kind: values.Kind
    if parameter.type != "categorical":
        kind = "int" if parameter.type == "int" and isinstance(default, int) else "float"
        assert isinstance(default, int | float)
        # A value outside the declared range is legal in Jesse, and would not compile in Pine.
        limits = {
            "minval": None if parameter.min is None else min(parameter.min, default),
            "maxval": None if parameter.max is None else max(parameter.max, default),
            "step": parameter.step,
        }
        cast = int if kind == "int" else float
        extras = "".join(f", {key} = {literal(cast(limit))}" for key, limit in limits.items() if limit is not None)
        lines = [f"{kind} {name} = input.{kind}({literal(cast(default))}, {title}{extras})"]
    elif kinds == {"bool"}:
        kind, lines = "bool", [f"bool {name} = input.bool({literal(default)}, {title})"]
    elif len(kinds) == 1 and not kinds & {"none", "mark"}:
        kind = kinds.pop()
        lines = [
            f"{kind} {name} = input.{kind}({literal(default)}, {title}, options = [{', '.join(map(literal, options))}])"
        ]
    else:
        labels = [literal(str(option)) for option in options]
        label = expressions.sheet.name(parameter.name, "Choice")
        value = reduce(
            lambda rest, pair: values.choice(Code(f"{label} == {pair[0]}", "bool"), values.constant(pair[1]), rest),
            zip(labels[1:], options[1:], strict=True),
            values.constant(options[0]),
        )
        kind = "float" if value.kind == "none" else value.kind
        lines = [
            f"string {label} = input.string({literal(str(default))}, {title}, options = [{', '.join(labels)}])",
            f"{kind} {name} = {value.text}",
        ]
    expressions.variables[tree.Param(parameter.name)] = Code(name, kind)
    return lines


def _orders_of(program: Program) -> _Orders:
    placed = [
        (hook, node)
        for hook, block in program.hooks.items()
        for node in walk(block)
        if isinstance(node, tree.SetOrders) and node.levels
    ]
    entries = [(hook, node) for hook, node in placed if node.kind in ("buy", "sell")]
    exits = [node for _, node in placed if node.kind not in ("buy", "sell")]
    return _Orders(
        has_exits=bool(exits),
        has_partial_exits=any(node.append or len(node.levels or ()) > 1 for node in exits),
        has_waiting_entries=any(price is not PRICE for _, node in entries for _, price in node.levels or ()),
        has_several_entries=any(
            node.append or len(node.levels or ()) > 1 or not hook.startswith("go_") for hook, node in entries
        ),
    )


def _differences(
    program: Program, account: Account, orders: _Orders, expressions: Expressions, with_webhook: bool
) -> list[str]:
    fill_hooks = [name for name in program.hooks if name in tree.FILL_HOOKS and name != "on_cancel"]
    late_hooks = [
        name for name in fill_hooks if orders.has_waiting_entries or name.split("_")[1] in ("close", "reduced")
    ]
    history = f"the last {account.warm_up_candles} bars" if account.warm_up_candles else "the backtest's warm-up"
    cases = {
        "TradingView has its own candles and history, rounds prices to the symbol's tick and quantities to its lot, "
        "and compares numbers to nine decimals. A position still open at the end is not closed.": True,
        "Margin is not enforced: Jesse stops a run on an order that the account cannot pay for, and liquidates "
        "isolated positions; this script does neither.": True,
        "The fee is written twice, as commission_value and as FEE_RATE for sizing. Change both.": True,
        "On spot, Jesse takes a purchase's fee from the coins bought, and TradingView from the cash.": (
            account.exchange_type == "spot"
        ),
        "Jesse fills waiting orders minute by minute. TradingView guesses the path inside a bar, so when one bar "
        "reaches two orders the other may fill first. Its bar magnifier narrows this.": (
            orders.has_exits or orders.has_waiting_entries
        ),
        "For the bar in which a waiting entry fills, its exits are worked out from the bar before, and set anew at the "
        "close.": orders.has_waiting_entries and "on_open_position" in program.hooks,
        f"After a fill inside a bar, {', '.join(late_hooks)} runs at that bar's close, with the fill's price but the "
        "closed bar's indicators. Orders that it sets start on the next bar; Jesse's start at once.": (
            bool(late_hooks) and (orders.has_exits or orders.has_waiting_entries)
        ),
        "With several entries open, TradingView applies a partial exit's quantity to each of them and lists each as a "
        "trade of its own.": orders.has_several_entries and orders.has_exits,
        "TradingView lists each partial exit as a trade of its own, so trade counts and win rates differ.": (
            orders.has_partial_exits
        ),
        f"{', '.join(sorted(expressions.remembering))}: TradingView starts from the chart's first bar, Jesse from "
        f"{history} (or from its warm-up, if sequential). Values differ by what is left of the start, most for long "
        "periods.": bool(expressions.remembering),
        "Alerts fire on fills in TradingView's emulator, not at your exchange. Create the alert on this strategy with "
        "'Order fills only' and your webhook's address, and keep secrets out of the message.": with_webhook,
    }
    return [text for text, applies in cases.items() if applies]
