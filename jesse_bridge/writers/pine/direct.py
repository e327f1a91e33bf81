"""The short form of a script: Pine's own orders, for a strategy that enters at the market and leaves all at once.

Any other strategy needs the order book of the template, which follows Jesse fill by fill.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from fastcore import tree
from fastcore.tree import Assign, Block, Const, Expr, If, Local, Node, Program, Property, Return, SetOrders, State, walk
from jesse_bridge.writers.pine.hooks import Hooks, indented
from jesse_bridge.writers.pine.sheet import literal
from jesse_bridge.writers.pine.tidying import FALSE, PRICE, TRUE, as_condition, both, folded, rewritten
from jesse_bridge.writers.pine.values import AND, Code, Kind

# The script's own variables. No attribute of a strategy has a name like theirs.
_QTY, _STOP, _TARGET, _LEAVES = map(State, ("<position>", "<stop>", "<target>", "<leaves>"))
_VARIABLES = {
    _QTY: Code("position"),
    _STOP: Code("stopPrice"),
    _TARGET: Code("targetPrice"),
    _LEAVES: Code("leaves", "bool"),
}
_BALANCE = Property("balance")
_LEVELS = {"stop_loss": _STOP, "take_profit": _TARGET}
_SIDES = ("long", "short")
_OTHER_HOOKS = {"on_increased_position", "on_reduced_position", "on_close_position", "on_cancel"}
_PNL = "position * (close - strategy.position_avg_price)"
_COST = "math.abs(position) * strategy.position_avg_price"

# What each property is in Pine, by where a hook may read it.
_ANYWHERE: dict[str, tuple[str, Kind]] = {
    "index": ("barsTraded", "int"),
    "time": ("time_close", "int"),
    "price": ("close", "float"),
    "fee_rate": ("FEE_RATE", "float"),
    "leverage": ("LEVERAGE", "float"),
    "starting_balance": ("strategy.initial_capital", "float"),
}
_WHEN_FLAT: dict[str, tuple[str, Kind]] = {"balance": ("balance", "float")}
_WHEN_HELD: dict[str, tuple[str, Kind]] = {
    "entry_price": ("strategy.position_avg_price", "float"),
    "position_value": ("math.abs(position * close)", "float"),
    "position_pnl": (f"nz({_PNL})", "float"),
    "position_pnl_percentage": (f"nz(100 * LEVERAGE * {_PNL} / ({_COST}))", "float"),
}
_IS = {name: tree.apply(test, _QTY, Const(0)) for name, test in {"long": "gt", "short": "lt", "close": "eq"}.items()}


class _NeedsBook(Exception):
    pass


def sections_of(program: Program, exchange_type: str) -> Program | None:
    """Return the hooks as the parts of a short script, or None if the strategy needs the order book."""
    try:
        sections = dict(_sections(program.hooks, exchange_type))
    except _NeedsBook:
        return None
    own = {name: _with_own_locals(block, number) for number, (name, block) in enumerate(sections.items()) if block}
    return Program(own, program.parameters, program.state, program.names)


def variables() -> dict[Node, Code]:
    """The Pine text of what the sections read and set, beyond the strategy's own variables."""
    properties = _ANYWHERE | _WHEN_FLAT | _WHEN_HELD
    return dict([*_VARIABLES.items(), *((Property(name), Code(*code)) for name, code in properties.items())])


def _sections(hooks: Mapping[str, Block], exchange_type: str) -> Iterator[tuple[str, Block]]:
    def section(hook: str, known: Mapping[str, Expr], readable: Iterable[str] = ()) -> Block:
        facts = {**known, "exchange_type": Const(exchange_type)}
        block = folded(hooks.get(hook, ()), {Property(name): value for name, value in facts.items()})
        allowed = set(map(Property, (*_ANYWHERE, *readable)))
        _require(all(node in allowed for node in walk(block) if isinstance(node, Property | tree.OrderValue)))
        return block

    _require(not _OTHER_HOOKS & hooks.keys())
    sides = [side for side in _SIDES if f"go_{side}" in hooks]
    yield "before", _without_orders(section("before", _facts(None), _WHEN_HELD))

    held = _facts(sides[0]) if len(sides) == 1 else _facts(None) | {"is_open": TRUE, "is_close": FALSE}
    update = _with_levels(section("update_position", held, _WHEN_HELD), may_leave=True)
    if condition := as_condition(update, tree.Liquidate):
        yield "exit", () if condition is FALSE else (Return(condition),)
    else:
        yield "update", rewritten(update, {tree.Liquidate(): Assign(_LEAVES, TRUE)}.get)  # type: ignore[arg-type]

    flat = _facts("close")
    passes = as_condition(section("filters", flat, _WHEN_FLAT), Return) if "filters" in hooks else TRUE
    for side in sides:
        signal, go = (section(f"{verb}_{side}", flat, _WHEN_FLAT) for verb in ("should", "go"))
        condition = as_condition(_without_orders(signal), Return)
        _require(passes is TRUE or bool(passes and condition and not _touches_state(go)))  # Jesse filters after go_long
        yield f"should_{side}", (Return(both(condition, passes)),) if condition and passes else signal
        yield f"go_{side}", _with_entry(go, side)
        opening = _facts(side) | dict.fromkeys(("entry_price", "order_price", "average_entry_price"), PRICE)
        opening["index"] = tree.apply("add", Property("index"), Const(1))  # Jesse has counted the bar by the fill
        yield f"open_{side}", _with_levels(section("on_open_position", opening))

    after = _without_orders(section("after", {}))
    _require(not (after and _touches_state(hooks.get("on_open_position", ()))))  # Jesse runs after() before the fill
    yield "after", after


def _require(holds: bool) -> None:
    if not holds:
        raise _NeedsBook


def _facts(state: str | None) -> dict[str, Expr]:
    """Jesse's properties of a position that is long, short or closed, or with None of one that may be any."""
    facts: dict[str, Expr] = {f"is_{name}": Const(name == state) if state else test for name, test in _IS.items()}
    kind = tree.Choose(_IS["long"], Const("long"), tree.Choose(_IS["short"], Const("short"), Const("close")))
    facts |= {"is_open": tree.apply("not", facts["is_close"]), "position_type": Const(state) if state else kind}
    if state == "close":
        return facts | {
            "is_open": FALSE,
            "position_qty": Const(0),
            "available_margin": _BALANCE,
            "portfolio_value": _BALANCE,
        }
    facts |= {"position_qty": _QTY, "average_stop_loss": _STOP, "average_take_profit": _TARGET}
    return facts | {"is_open": TRUE} if state else facts


def _touches_state(block: Block) -> bool:
    return any(isinstance(node, State | tree.Store) for node in walk(block))


def _without_orders(block: Block) -> Block:
    _require(not any(isinstance(node, SetOrders | tree.Liquidate) for node in walk(block)))
    return block


def _with_entry(go: Block, side: str) -> Block:
    """Turn the one market order, which every path must reach, into the new position."""
    orders = [node for node in walk(go) if isinstance(node, SetOrders) and node.kind not in _LEVELS]
    _require(len(orders) == 1 and orders[0] in go and not any(isinstance(node, Return) for node in walk(go[:-1])))
    match orders[0]:
        case SetOrders(kind, ((qty, price),), False) if (kind == "buy") == (side == "long") and price is PRICE:
            opened = Assign(_QTY, qty if side == "long" else tree.apply("neg", qty))
            return _with_levels(tuple(opened if step is orders[0] else step for step in go), qty)
    raise _NeedsBook


def _with_levels(block: Block, size: Expr = _QTY, may_leave: bool = False) -> Block:
    """Turn each stop or target for the whole position, whose size is ``size``, into its price."""
    assignments = [node for node in walk(block) if isinstance(node, Assign) and node.target is not _QTY]
    counts = Counter[Node](node.target for node in assignments)
    definitions = {node.target: node.value for node in assignments if isinstance(node.target, Local)}

    def spelled(node: Node) -> Node | None:
        _require(counts[node] < 2)
        if isinstance(node, Local) and node in definitions:
            return rewritten(definitions[node], spelled)
        return _QTY if node is tree.apply("abs", _QTY) else None

    def change(node: Node) -> Node | None:
        match node:
            case SetOrders("stop_loss" | "take_profit" as kind, ((qty, price),), False):
                _require(rewritten(qty, spelled) is rewritten(size, spelled) and (may_leave or price is not PRICE))
                return tree.Liquidate() if price is PRICE else Assign(_LEVELS[kind], price)
        _require(not isinstance(node, SetOrders) and (may_leave or not isinstance(node, tree.Liquidate)))
        return None

    return _without_unread_locals(rewritten(block, change))


def _without_unread_locals(block: Block) -> Block:
    for step in reversed(block):
        if isinstance(step, Assign) and isinstance(step.target, Local):
            others = tuple(other for other in block if other is not step)
            block = block if step.target in walk(others) else others
    return block


def _with_own_locals(block: Block, number: int) -> Block:
    """The sections share one scope, where the hooks had one each."""
    renamed: Block = rewritten(block, lambda node: Local(f"{node.name}_{number}") if isinstance(node, Local) else None)
    return renamed


def body(sections: Program, hooks: Hooks, with_alerts: bool) -> list[str]:
    """Write the lines that follow the indicators."""

    def alerts(**messages: str) -> list[str]:
        return [f"{key} = {literal(message)}" for key, message in messages.items() if with_alerts]

    blocks, nodes = sections.hooks, set(walk(sections))
    levels = {key: node for key, node in (("stop", _STOP), ("limit", _TARGET)) if node in nodes}
    names = [_VARIABLES[node].text for node in levels.values()]
    close = [f"strategy.close_all({', '.join(alerts(alert_message='exit'))})", "position := 0"]
    lines = hooks.lines("before")
    if "exit" in blocks:
        lines += [f"if position != 0 and {hooks.condition('exit').at(AND)}", *indented(close)]
    elif "update" in blocks:
        update = hooks.lines("update")
        if _LEAVES in nodes:
            update = ["bool leaves = false", *update, "if leaves", *indented(close)]
        lines += ["if position != 0", *indented(update)]

    flat: list[str] = []
    if _BALANCE in nodes:
        leaves = "exit" in blocks or _LEAVES in nodes
        fee = " - FEE_RATE * math.abs(strategy.position_size) * close  // less the fee of an exit on this bar" * leaves
        flat.append(f"float balance = strategy.equity{fee}")
    sides = [side for side in _SIDES if f"go_{side}" in blocks]
    openings = [blocks[f"go_{side}"] + blocks.get(f"open_{side}", ()) for side in sides]
    unsure = [node for node in levels.values() if not all(_always_assigns(block, node) for block in openings)]
    flat += [f"{_VARIABLES[node].text} := na" for node in unsure]
    branches: list[str] = []
    for side in sides:
        preparation, signal = hooks.question(f"should_{side}", f"goes{side.capitalize()}")
        size = "position" if side == "long" else "-position"
        entry = ", ".join([literal(side.capitalize()), f"strategy.{side}", size, *alerts(alert_message="entry")])
        flat += preparation
        branches.append(f"{'else ' * bool(branches)}if {signal}")
        branches += indented([*hooks.lines(f"go_{side}"), *hooks.lines(f"open_{side}"), f"strategy.entry({entry})"])
    if branches:
        lines += ["if position == 0", *indented([*flat, *branches])]
    if levels:
        named = [f"{name} = {code}" for name, code in zip(levels, names, strict=True)]
        arguments = ", ".join(['"Exit"', *named, *alerts(alert_loss="stop", alert_profit="target")])
        is_set = f" and ({' or '.join(f'not na({name})' for name in names)})" * (len(unsure) == len(names))
        lines += [f"if position != 0{is_set}", f"    strategy.exit({arguments})"]
    counts = Property("index") in nodes
    lines += [*hooks.lines("after"), *["barsTraded += 1"] * counts]

    plots = {"stopPrice": '"Stop loss", color.red', "targetPrice": '"Take profit", color.green'}
    return [
        *(f"var {kind} {name} = {first}" for kind, name, first in hooks.state()),
        *(f"var float {code} = na" for code in names),
        *["var int barsTraded = 0"] * counts,
        "float position = strategy.position_size  // kept up to date below: TradingView shows a fill one bar late",
        "if bar_index >= warmUpBars and time >= startTime",
        *indented(lines or ["position := 0"]),
        "",
        *(f"plot(position != 0 ? {code} : na, {plots[code]}, style = plot.style_linebr)" for code in names),
    ]


def _always_assigns(block: Block, target: Node) -> bool:
    for step in block:
        if isinstance(step, Assign) and step.target is target:
            return True
        if isinstance(step, If) and _always_assigns(step.then, target) and _always_assigns(step.otherwise, target):
            return True
        if any(isinstance(node, Return) for node in walk(step)):
            return False
    return False
