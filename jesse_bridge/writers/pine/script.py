"""Puts a whole script together, and says where TradingView will differ from Jesse."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import jinja2

from fastcore import tree
from fastcore.market import Account
from fastcore.times import TIMEFRAMES
from fastcore.tree import Parameter, Program, Value, walk
from jesse_bridge.writers.pine import direct, values
from jesse_bridge.writers.pine.expressions import Expressions, pine_timeframe
from jesse_bridge.writers.pine.hooks import Hooks, at_fill_price, function_name
from jesse_bridge.writers.pine.properties import note_if_rough
from jesse_bridge.writers.pine.sheet import IDENTIFIER, TEXT, Sheet, literal, no_pine_form
from jesse_bridge.writers.pine.tidying import PRICE, tidied
from jesse_bridge.writers.pine.values import Code

_MAX_REQUESTS = 40
_OPTIONAL = (
    "FEE_RATE", "LEVERAGE", "orderPrice", "orderQty", "orderKind", "orderStyle", "increases", "reductions", "trades",
    "lastTradeIndex", "index",
)  # fmt: skip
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
    symbols: Sequence[str] = (),
) -> PineScript:
    """Return a strategy's script. A construct with no Pine form raises ``invalid_strategy``.

    Args:
        program, title, account: The strategy, its name on the chart, and the settings that it was tested with.
        parameters: The inputs' defaults, where they are not the program's.
        with_webhook: Whether fills send a JSON message.
        symbols: Those among which ``rank`` places the chart's.

    >>> from fastcore.rules import parse_rules
    >>> program = parse_rules({"long": {"entry": "crossed_above(sma(9), sma(21))", "exit": "sma(9) < sma(21)"}})
    >>> "ta.crossover(smaSeries, smaSeries2)" in write_pine(program, "Cross", Account()).code
    True
    """
    try:
        chosen = {**program.defaults, **(parameters or {})}
        if program.leverage and tree.constant_value(program.leverage, chosen) != account.leverage:
            raise no_pine_form("A strategy's own leverage", "Remove it, or export with the same leverage.")
        return _write(tidied(program, account.warm_up_candles), title, account, chosen, with_webhook, symbols)
    except RecursionError:
        raise no_pine_form("Logic nested this deeply", "Shorten its loop, or use a slice's max, min or mean.") from None


def _write(
    program: Program,
    title: str,
    account: Account,
    chosen: Mapping[str, Value],
    with_webhook: bool,
    symbols: Sequence[str],
) -> PineScript:
    orders, sheet = _orders_of(program), Sheet()
    sections = direct.sections_of(program, account.exchange_type)
    written = sections or at_fill_price(program)
    expressions = Expressions(written, chosen, account, sheet, symbols)
    inputs = [line for p in program.parameters for line in _input(p, chosen[p.name], expressions)]
    parts: dict[str, Any]
    if sections:
        expressions.variables |= direct.variables()
        parts = {"direct": (lines := direct.body(sections, Hooks(sections, expressions), with_webhook))}
        for node in walk(sections):
            if isinstance(node, tree.Property):
                note_if_rough(node.name, sheet)
    else:
        parts = _book_parts(written, Hooks(written, expressions, "state."), orders)
        lines = [*parts["functions"], *(first for _, _, first in parts["state"])]
    series = sheet.lines_for("\n".join([*lines, *expressions.timeframes]))
    if (requests := sum("request.security(" in line for line in series)) > _MAX_REQUESTS:
        remedy = f"TradingView allows {_MAX_REQUESTS}, so read fewer bars or indicators there."
        raise no_pine_form(f"Reading {requests} values from higher timeframes and other symbols", remedy)
    code = _template().render(
        parts,
        title=literal(title),
        account=account,
        fee=f"{account.fee:.12f}".rstrip("0").ljust(3, "0"),
        fee_percent=f"{account.fee * 100:.10f}".rstrip("0").rstrip("."),
        webhook=with_webhook and _WEBHOOK,
        inputs=[*inputs, *expressions.inputs],
        series=series,
        arrays=expressions.arrays.values(),
        timeframes=list(expressions.timeframes),
        looks_back_freely=expressions.looks_back_freely,
        seconds={name: 60 * minutes for name, minutes in TIMEFRAMES.items()},
        anchors={60 * TIMEFRAMES[name]: pine_timeframe(anchor) for name, anchor in tree.ANCHOR_TIMEFRAMES.items()},
    )
    code = sheet.finished(_without_unread_values(_without_unused_functions(code)))
    differences = _differences(program, account, orders, expressions, with_webhook, bool(sections), "FEE_RATE" in code)
    return PineScript(code, (*differences, *sheet.differences))


def _book_parts(program: Program, hooks: Hooks, orders: _Orders) -> dict[str, Any]:
    """What the template needs to write the order book."""
    unasked = () if orders.has_waiting_entries else ("should_cancel_entry",)
    names = [name for name in tree.HOOKS if name in program.hooks and name not in unasked]
    functions = [hooks.function(name) for name in names]
    return {
        "direct": None,
        "functions": functions,
        "state": hooks.state(),
        "call": {name: f"{function_name(name)}()" for name in names},
        "orders": orders,
        "sides": [side for side in ("long", "short") if f"go_{side}" in names],
        "facts": re.findall(r"\bbook\.(\w+)", "\n".join(functions)),
        "keeps_trades": any(re.search(r"\b(last|open)Trade\.", function) for function in functions),
    }


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("strategy.pine.jinja")


def _without_unused_functions(code: str) -> str:
    """The template holds every helper. Each function is a paragraph, and Pine defines it before its callers."""
    needed: set[str] = set()
    kept = []
    for paragraph in reversed(re.split(r"\n{2,}", code.strip())):
        statements = re.sub(TEXT, "", paragraph).strip()
        defined = re.match(r"(\w+)\(.*\) =>", statements)
        if not defined or defined[1] in needed:
            kept.append(paragraph)
            needed.update(IDENTIFIER.findall(statements))
    return "\n\n".join(reversed(kept)) + "\n"


def _without_unread_values(code: str) -> str:
    """Drop the lines that declare and keep up a constant, or a fact of the order book, that nothing reads."""
    for name in _OPTIONAL:
        without = re.sub(rf"(?m)^ *(\w+ {name}( = .*)?|book\.{name} [:+]= .*)\n", "", code)
        if not re.search(rf"\b{name}\b", re.sub(TEXT, "", without)):
            code = without
    return code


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
    program: Program,
    account: Account,
    orders: _Orders,
    expressions: Expressions,
    with_webhook: bool,
    is_direct: bool,
    sizes_by_fee: bool,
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
        "The fee is written twice, as commission_value and as FEE_RATE for sizing. Change both.": sizes_by_fee,
        "A stop or target that the price has already passed exits at once. Jesse exits at once within 0.015% of the "
        "price, and waits for a level further on the wrong side.": is_direct and orders.has_exits,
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
