"""Turns the rules of each side into Jesse's hooks."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

from fastcore.rules._constraints import parse_constraints
from fastcore.rules._document import check_name, read_document, read_parameter
from fastcore.rules._expressions import ExpressionReader, Kind
from fastcore.rules._portfolio import equal_share, scaled_to_wallet
from fastcore.rules._vocabulary import BUILT_IN, POSITION_NAMES
from fastcore.tree import (
    Assign,
    Block,
    Candle,
    Const,
    Expr,
    If,
    Lag,
    Liquidate,
    Local,
    Node,
    Program,
    Property,
    Return,
    SetOrders,
    State,
    Statement,
    apply,
    children,
    map_children,
    stage,
    walk,
)

DEFAULT_QTY = "size_to_qty(0.95 * balance, entry_price, 6, fee_rate)"

_PRICE = Candle("close")
_QTY = Property("position_qty")
_STOP = State("stop")
_OPENED = State("opened_index")
_IN_POSITION: dict[str, Expr] = {
    "entry_price": Property("entry_price"),
    "bars_held": apply("add", apply("sub", Property("index"), _OPENED), Const(1)),
}
_AT_OPENING: dict[str, Expr] = {**_IN_POSITION, "bars_held": Const(0)}


@dataclass(frozen=True)
class _Side:
    is_long: bool
    entry: Expr
    cancel: Expr
    go: Block
    on_open: Block
    update: Block


def parse_rules(rules: Mapping[str, Any] | str, max_positions: int | None = None) -> Program:
    """Return the program that JSON rules describe.

    A mistake raises ``CodedError("invalid_strategy")`` whose detail has the ``place``, such as ``long.entry``, and
    within an expression the ``column``.

    Args:
        rules: A JSON object, or its text.
        max_positions: Given if the rules trade many symbols. An entry without ``qty`` then takes an equal share of the
            account, and any entry shrinks to what the wallet can pay for.

    >>> sorted(parse_rules({"long": {"entry": "close > sma(50)", "exit": "close < sma(50)"}}).hooks)
    ['go_long', 'should_cancel_entry', 'should_long', 'update_position']
    """
    return _lowered(json.dumps(read_document(rules)), max_positions)


@lru_cache(maxsize=256)  # one call plans the same rules several times
def _lowered(text: str, max_positions: int | None) -> Program:
    document = json.loads(text)
    taken = {*BUILT_IN, *POSITION_NAMES}
    for section in ("parameters", "indicators"):
        for name in document[section]:
            check_name(section, name, taken)
            taken.add(name)
    parameters = {name: read_parameter(name, spec) for name, spec in document["parameters"].items()}
    reader = ExpressionReader(parameters, document["indicators"])
    for name, text in document["indicators"].items():
        reader.read(f"indicators.{name}", text, None, _IN_POSITION)
    sides = [_read_side(reader, document, name, max_positions) for name in ("long", "short") if name in document]

    hooks = _hooks(sides)
    nodes = list(walk(Program(hooks)))
    if _OPENED in nodes:
        hooks["on_open_position"] = (Assign(_OPENED, Property("index")), *hooks.get("on_open_position", ()))
    state: dict[str, Expr] = {node.name: Const(0) for node in nodes if isinstance(node, State)}
    constraints = parse_constraints(document.get("constraints", ()), parameters.values())
    return Program(hooks, tuple(parameters.values()), state, reader.names, constraints.texts)


def parse_expression(text: str, rules: Mapping[str, Any] | None = None, kind: Kind | None = None) -> Expr:
    """Return the tree of one expression.

    Args:
        text: In the rule language.
        rules: Those whose parameters and indicators it may name.
        kind: What it must be, if that matters: a ``number``, a ``condition`` or ``text``.

    >>> stage(parse_expression("close > sma(50)"))
    'market'
    """
    declared, definitions = ((rules or {}).get(section) or {} for section in ("parameters", "indicators"))
    parameters = {name: read_parameter(name, spec) for name, spec in declared.items()}
    return ExpressionReader(parameters, definitions).read("expression", text, kind, {})


def _hooks(sides: list[_Side]) -> dict[str, Block]:
    def by_side(test: str, blocks: list[Block]) -> Block:
        return blocks[0] if len(set(blocks)) == 1 else (If(Property(test), *blocks),)

    # Without enough bars for the longest look back, Jesse would raise an IndexError.
    every_rule = tuple(
        part for s in sides for part in (Return(s.entry), Return(s.cancel), *s.go, *s.on_open, *s.update)
    )
    reach = _furthest([lag for statement in every_rule for lag in _lags(statement)])
    guard: Block = ()
    if reach:
        guard = (If(apply("le", Candle("count"), reach), (Return(Const(False)),)),)

    hooks: dict[str, Block] = {}
    for side in sides:
        signal = side.entry
        for other in sides:
            if other is not side:
                signal = apply("and", signal, apply("not", other.entry))
        name = "long" if side.is_long else "short"
        hooks[f"should_{name}"] = (*guard, Return(signal))
        hooks[f"go_{name}"] = side.go
    hooks["should_cancel_entry"] = by_side("has_long_entry_orders", [(Return(side.cancel),) for side in sides])
    hooks["on_open_position"] = by_side("is_long", [side.on_open for side in sides])
    hooks["update_position"] = by_side("is_long", [side.update for side in sides])
    return {name: block for name, block in hooks.items() if block}


def _lags(node: Node) -> Iterator[Expr]:
    """Yield how far back each outermost lag reaches."""
    if isinstance(node, Lag):
        inner = _furthest(list(_lags(node.of)))
        yield apply("add", node.bars, inner) if inner else node.bars
    else:
        for child in children(node):
            yield from _lags(child)


def _furthest(reaches: list[Expr]) -> Expr | None:
    fixed = [reach.value for reach in reaches if isinstance(reach, Const) and isinstance(reach.value, int)]
    terms: list[Expr] = [Const(max(fixed))] if fixed else []
    terms += dict.fromkeys(reach for reach in reaches if not isinstance(reach, Const))
    return reduce(lambda left, right: apply("max", left, right), terms) if terms else None


def _read_side(reader: ExpressionReader, document: Mapping[str, Any], name: str, max_positions: int | None) -> _Side:
    rules, is_long = document[name], name == "long"

    def read(key: str, position: Mapping[str, Expr]) -> Any:
        kind = "condition" if key in ("entry", "exit", "cancel") else "number"
        return reader.read(f"{name}.{key}", rules[key], kind, position) if key in rules else None  # type: ignore[arg-type]

    entry, price = read("entry", {}), read("price", {})
    planned = {"entry_price": price or _PRICE}
    qty = read("qty", planned) or reader.read("qty", document.get("qty", DEFAULT_QTY), "number", planned)
    sizing: Block = ()
    if max_positions:
        is_given = "qty" in rules or "qty" in document
        sizing, qty = scaled_to_wallet(
            qty if is_given else equal_share(max_positions, price or _PRICE), price or _PRICE
        )
    levels = [read(key, _AT_OPENING) for key in ("stop_loss", "trailing_stop", "take_profit")]

    # A waiting order fills inside a later bar, so the market's part of each level is kept from the signal.
    kept: dict[Expr, State] = {}

    def keep(expr: Any) -> Any:
        if stage(expr) == "market":
            return kept.setdefault(expr, State(f"{name}_signal_{len(kept) + 1}"))
        return map_children(expr, keep)

    stop, trail, target = [level and keep(level) for level in levels] if price else levels
    go: Block = (
        *(Assign(state, expr) for expr, state in kept.items()),
        *sizing,
        SetOrders("buy" if is_long else "sell", ((qty, price or _PRICE),)),
    )
    on_open = _opening(is_long, stop, trail, target)
    update = _each_bar(is_long, read("exit", _IN_POSITION), read("trailing_stop", _IN_POSITION), bool(target))
    return _Side(is_long, entry, read("cancel", {}) or Const(True), go, on_open, update)


def _opening(is_long: bool, stop: Expr | None, trail: Expr | None, target: Expr | None) -> Block:
    """A level that the price has already passed exits at once. Left as it is, Jesse would wait for it in reverse."""
    ahead, behind = ("max", "min") if is_long else ("min", "max")
    block: list[Statement] = []
    if first := apply(ahead, stop, trail) if stop and trail else stop or trail:
        level: Expr = apply(behind, first, _PRICE)
        if trail:
            block.append(Assign(_STOP, level))
            level = _STOP
        block.append(SetOrders("stop_loss", ((_QTY, level),)))
    if target:
        block.append(SetOrders("take_profit", ((_QTY, apply(ahead, target, _PRICE)),)))
    return tuple(block)


def _each_bar(is_long: bool, leave: Expr | None, trail: Expr | None, has_target: bool) -> Block:
    # On spot, a resting target reserves the coins that liquidate() would sell, so the target itself is moved.
    close: Block = (SetOrders("take_profit", ((_QTY, _PRICE),)) if has_target else Liquidate(),)
    if not trail:
        return (If(leave, close),) if leave else ()
    level = Local("trail")
    passed = apply("ge" if is_long else "le", level, _PRICE)
    tighten = If(
        apply("gt" if is_long else "lt", level, _STOP), (Assign(_STOP, level), SetOrders("stop_loss", ((_QTY, _STOP),)))
    )
    return Assign(level, trail), If(apply("or", leave, passed) if leave else passed, close, (tighten,))
