"""Writes each of Jesse's hooks as a Pine function."""

from functools import reduce

from fastcore import tree
from fastcore.tree import Assign, Block, Candle, Const, If, Local, Node, Program, Return, State, While, walk
from jesse_bridge.writers.pine import values
from jesse_bridge.writers.pine.expressions import Expressions, rewritten
from jesse_bridge.writers.pine.sheet import literal
from jesse_bridge.writers.pine.values import Code, Kind

PRICE = Candle("close")
_QUESTIONS = ("should_long", "should_short", "filters", "should_cancel_entry")
_EMPTY = {"bool": "false", "string": '""', "float": "na"}


def function_name(hook: str) -> str:
    first, *rest = hook.split("_")
    return first + "".join(word.capitalize() for word in rest) + ("" if rest else "Hook")


def at_fill_price(program: Program) -> Program:
    """While an order fills, ``self.price`` is its price and not the bar's close."""

    def change(node: Node) -> Node | None:
        if node is PRICE:
            return tree.Property("price")
        return node if isinstance(node, tree.Indicator | tree.Window | tree.Lag) else None

    hooks = {
        name: rewritten(block, change) if name in tree.FILL_HOOKS else block
        for name, block in program.hooks.items()
        if block and name != "before_terminate"  # a chart has no last bar
    }
    return Program(hooks, program.parameters, program.state, program.names)


class Hooks:
    def __init__(self, program: Program, expressions: Expressions) -> None:
        self._program = program
        self._expressions = expressions
        self._fields = {name: expressions.sheet.name(name, "Kept") for name in program.state}
        self._settle_kinds()

    def _settle_kinds(self) -> None:
        """Give each variable the kind that holds everything assigned to it."""
        sheet, variables = self._expressions.sheet, self._expressions.variables
        assignments = [Assign(State(name), first) for name, first in self._program.state.items()]
        assignments += [node for node in walk(self._program) if isinstance(node, Assign)]
        names: dict[Node, str] = {State(name): f"state.{field}" for name, field in self._fields.items()}
        assigned: dict[Node, set[Kind]] = {}
        unsettled = True
        while unsettled:
            unsettled = False
            for assignment in assignments:
                kinds = assigned.setdefault(target := assignment.target, set())
                if (kind := self._expressions.write(assignment.value).kind) in kinds:
                    continue
                kinds.add(kind)
                unsettled = True
                if target not in names:
                    names[target] = sheet.name(target.name, "Local")
                # Until something else is assigned, a variable that holds None or a mark can still become text.
                known = kinds - {"none", "mark"}
                kind = reduce(values.joined, [*known, *kinds]) if known else "none"
                variables[target] = Code(names[target], "float" if kind == "int" else kind)
                self._expressions.forget()
        for variable in assigned:
            if variables[variable].kind == "none":
                variables[variable] = Code(names[variable], "float")
        self._expressions.forget()

    def state(self) -> list[tuple[Kind, str, str]]:
        """The kind, name and first value of each field of the script's state."""
        fields = []
        for name, first in self._program.state.items():
            kind = self._expressions.variables[State(name)].kind
            fields.append((kind, self._fields[name], values.converted(self._expressions.write(first), kind).text))
        return fields

    def function(self, hook: str) -> str:
        block, asks = self._program.hooks[hook], hook in _QUESTIONS
        header = f"{function_name(hook)}() =>"
        if asks and len(block) == 1 and isinstance(block[0], Return):
            return f"{header}\n    {self._expressions.test(block[0].value).text}"
        variables = self._expressions.variables
        lines = [
            f"{variables[node].kind} {variables[node].text} = {_EMPTY[variables[node].kind]}"
            for node in walk(block)
            if isinstance(node, Local) and node in variables
        ]
        body = self._block(block, asks, flagged=False)
        if any(line.strip() == "returned := true" for line in body):
            lines.append("bool returned = false")
        # Ending on a plain value spares Pine from matching the types of the branches above it.
        lines = [*lines, "bool answer = false", *body, "answer"] if asks else [*lines, *body, "true"]
        return "\n".join([header, *_indented(lines)])

    def _block(self, block: Block, asks: bool, flagged: bool, in_loop: bool = False) -> list[str]:
        """Pine has no early return, so what follows one moves into an else, or waits on a flag."""
        lines: list[str] = []
        for place, statement in enumerate(block):
            rest = block[place + 1 :]
            if isinstance(statement, Return):
                if asks and (answer := self._expressions.test(statement.value).text) != "false":
                    lines.append(f"answer := {answer}")
                return lines + ["returned := true"] * (flagged or in_loop) + ["break"] * in_loop
            if isinstance(statement, If) and _always_returns(statement.then) and rest:
                return lines + self._branch(
                    If(statement.test, statement.then, statement.otherwise + rest), asks, flagged, in_loop
                )
            may_return = any(isinstance(node, Return) for node in walk(statement))
            if isinstance(statement, If):
                lines += self._branch(statement, asks, flagged or (may_return and bool(rest)), in_loop)
            elif isinstance(statement, While):
                body = self._block(statement.body, asks, flagged, in_loop=True) or ["continue"]
                lines += [f"while {self._expressions.test(statement.test).text}", *_indented(body)]
                lines += ["if returned", "    break"] * (may_return and in_loop)
            else:
                lines += self._simple(statement)
            if may_return and rest and not in_loop:
                tail = self._block(rest, asks, flagged)
                return lines + (["if not returned", *_indented(tail)] if tail else [])
        return lines

    def _branch(self, statement: If, asks: bool, flagged: bool, in_loop: bool) -> list[str]:
        test = self._expressions.test(statement.test)
        then, otherwise = (
            self._block(block, asks, flagged, in_loop) for block in (statement.then, statement.otherwise)
        )
        if not then:
            test, then, otherwise = values.negated(test), otherwise, []
        if not then:
            return []
        lines = [f"if {test.text}", *_indented(then)]
        if (
            otherwise
            and otherwise[0].startswith("if ")
            and all(line.startswith((" ", "else")) for line in otherwise[1:])
        ):
            return [*lines, f"else {otherwise[0]}", *otherwise[1:]]
        return [*lines, "else", *_indented(otherwise)] if otherwise else lines

    def _simple(self, statement: Node) -> list[str]:
        write = self._expressions.write
        match statement:
            case Assign(target, value):
                variable = write(target)
                return [f"{variable.text} := {values.converted(write(value), variable.kind).text}"]
            case tree.SetOrders(kind, None):
                return [f"dropKind(levels, {literal(kind)})"]
            case tree.SetOrders(kind, levels, append):
                pairs = [
                    f"{values.number(write(qty)).text}, {values.number(write(price)).text}"
                    for qty, price in levels or ()
                ]
                if len(pairs) == 1 and not append:
                    return [f"setLevel({literal(kind)}, {pairs[0]})"]
                # The new levels may read the old ones, so those go only once all are worked out.
                added = [f"addLevel({literal(kind if append else 'new')}, {pair})" for pair in pairs]
                return added if append else [*added, f"adoptLevels({literal(kind)})"]
            case tree.Liquidate():
                return ["liquidate()"]
            case tree.Fail(message):
                return [f"runtime.error({literal(message[:200])})"]
        assert isinstance(statement, tree.Break)
        return ["break"]


def _always_returns(block: Block) -> bool:
    last = block[-1] if block else Const(None)
    return isinstance(last, Return) or (
        isinstance(last, If) and _always_returns(last.then) and _always_returns(last.otherwise)
    )


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
