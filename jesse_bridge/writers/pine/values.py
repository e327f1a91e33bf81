"""Typed Pine expressions. Python mixes None, booleans and numbers freely, and Pine does not."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from fastcore.tree import Value
from jesse_bridge.writers.pine.sheet import literal, no_pine_form

Kind = Literal["none", "mark", "bool", "int", "float", "string"]
# Pine's precedence, loosest first.
CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, UNARY, ATOM = range(8)
# The translator's marks for an attribute that is not yet set or holds a container. Among numbers they become
# numbers that no strategy computes.
_MARK = re.compile(r"<(first|\d{1,2})>")


@dataclass(frozen=True)
class Code:
    text: str
    kind: Kind = "float"
    binding: int = ATOM
    opposite: "Code | None" = None  # what this is the negation of

    def at(self, binding: int) -> str:
        """The text, safe as an operand that must bind at least so tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


def kind_of(value: Value) -> Kind:
    if isinstance(value, str) and _MARK.fullmatch(value):
        return "mark"
    kinds: dict[type, Kind] = {bool: "bool", int: "int", str: "string", type(None): "none"}
    return kinds.get(type(value), "float")


def constant(value: Value) -> Code:
    text = literal(value)
    return Code(text, kind_of(value), UNARY if text.startswith("-") else ATOM)


def joined(first: Kind, second: Kind) -> Kind:
    """The kind that holds both. None is ``na`` among numbers and empty among texts."""
    if first == second:
        return "float" if first == "mark" else first
    if "string" not in (first, second):
        return "float"
    if {first, second} & {"none", "mark"}:
        return "string"
    raise no_pine_form("A value that is sometimes text and sometimes a number", "Use None for the absent case.")


def converted(code: Code, kind: Kind) -> Code:
    if code.kind == kind:
        return code
    if kind == "string":
        joined(code.kind, kind)
        return Code(code.text, kind) if code.kind == "mark" else constant("")
    return number(code)


def number(code: Code) -> Code:
    if code.kind == "string":
        raise no_pine_form("Arithmetic or ordering on text", "Compare text only with == and !=.")
    if code.kind == "mark":
        return Code(f"-9e{int(code.text[2:-2].replace('first', '-1')) + 100}", "float", UNARY)
    if code.kind == "bool":
        return Code({"true": "1", "false": "0"}.get(code.text) or f"({code.at(OR)} ? 1 : 0)", "int")
    return Code("float(na)") if code.kind == "none" else code


def whole(code: Code) -> str:
    code = number(code)
    return code.at(ATOM) if code.kind == "int" else f"int({code.text})"


def truth(code: Code) -> Code:
    if code.kind in ("none", "mark"):
        return constant(code.kind == "mark")
    if code.kind == "bool":
        return code
    return Code(f'{code.at(SUM)} != ""' if code.kind == "string" else f"nz({code.text}) != 0", "bool", COMPARISON)


def negated(code: Code) -> Code:
    if code.text in ("true", "false"):
        return constant(code.text == "false")
    return code.opposite or Code(f"not {code.at(ATOM)}", "bool", UNARY, code)


def equal(left: Code, right: Code) -> Code:
    kinds = {left.kind, right.kind}
    if kinds == {"mark", "none"} or constant(math.nan) in (left, right):
        return constant(False)
    if "mark" in (left.kind, right.kind):
        kind = joined(left.kind, right.kind)
        left, right = converted(left, kind), converted(right, kind)
    if left.kind == "none":
        left, right = right, left
    if right.kind == "none":
        if left.kind in ("none", "bool"):
            return constant(left.kind == "none")
        if left.kind != "string":
            return Code(f"na({left.text})", "bool")
        right = constant("")
    if (left.kind == "string") != (right.kind == "string"):
        return constant(False)
    if left.kind != right.kind:
        left, right = number(left), number(right)
    return Code(f"{left.at(SUM)} == {right.at(SUM)}", "bool", COMPARISON)


def choice(test: Code, then: Code, otherwise: Code) -> Code:
    kind = joined(then.kind, otherwise.kind)
    if kind == "none":
        return then
    return Code(f"{test.at(OR)} ? {converted(then, kind).at(OR)} : {converted(otherwise, kind).text}", kind, CHOICE)


_INFIX = {
    "add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT),
    "lt": ("<", COMPARISON), "le": ("<=", COMPARISON), "gt": (">", COMPARISON), "ge": (">=", COMPARISON),
    "sum_floats": ("+", SUM),
}  # fmt: skip
# The Pine function, and the kind of its answer where that is not the operands' own.
_FUNCTIONS: dict[str, tuple[str, Kind | None]] = {
    **{name: (f"math.{name}", "float") for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "atan", "pow")},
    **{name: (f"math.{name[:3]}", None) for name in ("min", "max", "minimum", "maximum", "abs")},
    **{name: (f"math.{name}", "int") for name in ("floor", "ceil")},
    **dict.fromkeys(("round", "round_numpy"), ("roundHalfEven", "float")),
    "sign": ("math.sign", "float"),
    "int": ("int", "int"),
    "isnan": ("na", "bool"),
    "mod": ("modulo", "float"),
    "log2": ("log2", "float"),
    "tanh": ("tanh", "float"),
    "size_to_qty": ("sizeToQty", "float"),
    "risk_to_size": ("riskToSize", "float"),
    "risk_to_qty": ("riskToQty", "float"),
}


def operation(name: str, operands: list[Code]) -> Code:
    """One of the tree's operators, applied to operands that are already written."""
    if name in ("eq", "ne"):
        # Pine's != is false for na, where Python's is true.
        return equal(*operands) if name == "eq" else negated(equal(*operands))
    if name in ("and", "or"):
        left, right = operands
        if left.kind == right.kind == "bool":
            binding = AND if name == "and" else OR
            return Code(f"{left.at(binding)} {name} {right.at(binding)}", "bool", binding)
        return choice(truth(left), right, left) if name == "and" else choice(truth(left), left, right)
    operands = [number(operand) for operand in operands]
    if name in ("lt", "le", "gt", "ge") and {"na", "float(na)"} & {operand.text for operand in operands}:
        return constant(False)  # Pine refuses a comparison with a bare na
    kind: Kind = "int" if all(operand.kind == "int" for operand in operands) and name != "div" else "float"
    if name in _INFIX:
        sign, binding = _INFIX[name]
        text = f"{operands[0].at(max(binding, SUM))} {sign} {operands[1].at(binding + 1)}"
        return Code(text, "bool" if binding == COMPARISON else kind, binding)
    if name == "neg":
        return Code(f"-{operands[0].at(ATOM)}", kind, UNARY)
    if name == "floordiv":
        return operation("floor", [operation("div", operands)])
    if name == "isfinite":
        return negated(operation("isnan", operands))
    if name not in _FUNCTIONS:
        raise no_pine_form(f"The function {name}", "Write it with plain arithmetic.")
    function, answer = _FUNCTIONS[name]
    return Code(f"{function}({', '.join(operand.text for operand in operands)})", answer or kind)
