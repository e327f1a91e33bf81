"""Writes the statements of Jesse's hooks, as Pine functions or as lines of the script itself."""

import re
from collections.abc import Iterator
from functools import reduce

from fastcore import tree
from fastcore.tree import Assign, Block, Const, If, Local, Node, Program, Return, State, While, walk
from jesse_bridge.writers.pine import values
from jesse_bridge.writers.pine.expressions import Expressions
from jesse_bridge.writers.pine.sheet import literal
from jesse_bridge.writers.pine.tidying import PRICE, always_returns, as_condition, rewritten
from jesse_bridge.writers.pine.values import Code, Kind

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
        name: rewritten(block, change) if name in tree.FILL_HOOKS else block for name, block in program.hooks.items()
    }
    return Program(hooks, program.parameters, program.state, program.names)


class Hooks:
    """``holder`` comes before the name of each variable that lasts between bars."""

    def __init__(self, program: Program, expressions: Expressions, holder: str = "") -> None:
        self._holder = holder
        self._answer = self._flag = ""  # the variables that stand in for a hook's return
        self._declared: set[Node] = set()  # locals that are declared where they are assigned
        self._program = program
        self._expressions = expressions
        nodes = set(walk(program))
        self._fields = {name: expressions.sheet.name(name, "Kept") for name in program.state if State(name) in nodes}
        self._settle_kinds()

    def _settle_kinds(self) -> None:
        """Give each variable the kind that holds everything assigned to it."""
        sheet, variables = self._expressions.sheet, self._expressions.variables
        assignments = [
            Assign(State(name), first) for name, first in self._program.state.items() if name in self._fields
        ]
        assignments += [
            node for node in walk(self._program) if isinstance(node, Assign) and node.target not in variables
        ]
        names: dict[Node, str] = {State(name): self._holder + field for name, field in self._fields.items()}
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
                    names[target] = sheet.name(re.sub(r"[\W\d_]+$", "", target.name), "Local")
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
        for name in self._fields:
            first = self._program.state[name]
            kind = self._expressions.variables[State(name)].kind
            fields.append((kind, self._fields[name], values.converted(self._expressions.write(first), kind).text))
        return fields

    def function(self, hook: str) -> str:
        # Ending on a plain value spares Pine from matching the types of the branches above it.
        lines, value = self.question(hook, "answer") if hook in _QUESTIONS else (self.lines(hook), "true")
        return "\n".join([f"{function_name(hook)}() =>", *indented([*lines, value])])

    def condition(self, hook: str) -> Code:
        """The answer of a hook that only tests and returns."""
        return self._expressions.test(as_condition(self._program.hooks[hook], Return) or Const(False))

    def question(self, hook: str, answer: str) -> tuple[list[str], str]:
        """The lines that work out a hook's answer, in a variable of that name if need be, and then the answer."""
        if as_condition(self._program.hooks[hook], Return):
            return [], self.condition(hook).text
        return [f"bool {answer} = false", *self.lines(hook, answer)], answer

    def lines(self, hook: str, answer: str = "") -> list[str]:
        block, variables = self._program.hooks.get(hook, ()), self._expressions.variables
        self._answer, self._flag = answer, f"{function_name(hook)}Returned"
        self._declared = set(_declared_in_place(block))
        lines = [
            f"{variables[node].kind} {variables[node].text} = {_EMPTY[variables[node].kind]}"
            for node in walk(block)
            if isinstance(node, Local) and node in variables and node not in self._declared
        ]
        body = self._block(block, flagged=False)
        if any(line.strip() == f"{self._flag} := true" for line in body):
            lines.append(f"bool {self._flag} = false")
        return lines + body

    def _block(self, block: Block, flagged: bool, in_loop: bool = False) -> list[str]:
        """Pine has no early return, so what follows one moves into an else, or waits on a flag."""
        lines: list[str] = []
        for place, statement in enumerate(block):
            rest = block[place + 1 :]
            if isinstance(statement, Return):
                if self._answer and (answer := self._expressions.test(statement.value).text) != "false":
                    lines.append(f"{self._answer} := {answer}")
                return lines + [f"{self._flag} := true"] * (flagged or in_loop) + ["break"] * in_loop
            if isinstance(statement, If) and always_returns(statement.then) and rest:
                return lines + self._branch(
                    If(statement.test, statement.then, statement.otherwise + rest), flagged, in_loop
                )
            may_return = any(isinstance(node, Return) for node in walk(statement))
            if isinstance(statement, If):
                lines += self._branch(statement, flagged or (may_return and bool(rest)), in_loop)
            elif isinstance(statement, While):
                body = self._block(statement.body, flagged, in_loop=True) or ["continue"]
                lines += [f"while {self._expressions.test(statement.test).text}", *indented(body)]
                lines += [f"if {self._flag}", "    break"] * (may_return and in_loop)
            else:
                lines += self._simple(statement)
            if may_return and rest and not in_loop:
                tail = self._block(rest, flagged)
                return lines + ([f"if not {self._flag}", *indented(tail)] if tail else [])
        return lines

    def _branch(self, statement: If, flagged: bool, in_loop: bool) -> list[str]:
        test = self._expressions.test(statement.test)
        then, otherwise = (self._block(block, flagged, in_loop) for block in (statement.then, statement.otherwise))
        if not then:
            test, then, otherwise = values.negated(test), otherwise, []
        if not then:
            return []
        lines = [f"if {test.text}", *indented(then)]
        if (
            otherwise
            and otherwise[0].startswith("if ")
            and all(line.startswith((" ", "else")) for line in otherwise[1:])
        ):
            return [*lines, f"else {otherwise[0]}", *otherwise[1:]]
        return [*lines, "else", *indented(otherwise)] if otherwise else lines

    def _simple(self, statement: Node) -> list[str]:
        write = self._expressions.write
        match statement:
            case Assign(target, value):
                variable = write(target)
                start = f"{variable.kind} {variable.text} =" if target in self._declared else f"{variable.text} :="
                return [f"{start} {values.converted(write(value), variable.kind).text}"]
            case tree.Store(array, index, value):
                place, number = values.whole(write(index)), values.number(write(value)).text
                return [f"store({self._expressions.array(array)}, {place}, {number})"]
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


def _declared_in_place(block: Block) -> Iterator[Node]:
    """Yield the locals that one statement of the hook's own block sets before any other mentions them."""
    mentioned: set[Node] = set()
    assigned = [node.target for node in walk(block) if isinstance(node, Assign)]
    for statement in block:
        if isinstance(statement, Assign) and isinstance(target := statement.target, Local):
            is_only = assigned.count(target) == 1 and not any(
                statement in walk(one) for one in block if one is not statement
            )
            if is_only and target not in mentioned and block.count(statement) == 1:
                yield target
        mentioned.update(walk(statement))


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
