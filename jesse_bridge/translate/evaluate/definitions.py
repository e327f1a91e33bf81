"""Functions and classes, as they are defined."""

import ast
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import const
from jesse_bridge.translate.abstract.values import STRATEGY, Class, Function, Native, Opaque, Scalar, Scope, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.lower import flow
from jesse_bridge.translate.lower.trace import Trace

_ROLES = {f"builtins.{role}": role for role in ("property", "staticmethod", "classmethod")}
_TRANSPARENT = (
    "abc.abstractmethod",
    "typing.final",
    "typing.override",
    "typing_extensions.override",
    "numba.njit",
    "numba.jit",
    "jesse_bridge.translate.library.prelude.stands_for",
)
_STYLES: dict[str, Any] = {
    "typing.NamedTuple": "namedtuple",
    **dict.fromkeys(("enum.Enum", "enum.IntEnum", "enum.StrEnum"), "enum"),
}
_PLAIN_BASES = ("abc.ABC", "builtins.object", "builtins.str", "builtins.int")
_INTERCEPTING = (
    "__getattr__",
    "__getattribute__",
    "__setattr__",
    "__new__",
    "__init_subclass__",
    "__get__",
    "__slots__",
)


def function(trace: Trace, node: ast.FunctionDef | ast.Lambda) -> Value:
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    given = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    defaults = {argument.arg: trace.evaluate(default) for argument, default in given if default}
    scope = (
        trace.scope.parent if trace.scope.names is not None and trace.scope.parent else trace.scope
    )  # a class body is no closure
    enclosing: Scope | None = scope
    while enclosing:
        enclosing.captured, enclosing = True, enclosing.parent
    if isinstance(node, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node)]
        return Function("a lambda", arguments, body, scope, node.lineno, defaults)
    made = Function(node.name, arguments, node.body, scope, node.lineno, defaults)
    for decorator in reversed(node.decorator_list):
        if isinstance(decorator, ast.Attribute) and decorator.attr == "setter":
            getter = trace.evaluate(decorator.value)
            return replace(getter, setter=made) if isinstance(getter, Function) else getter
        name = _decorator_name(trace, decorator)
        if name in _ROLES:
            made = replace(made, role=_ROLES[name])  # type: ignore[arg-type]
        elif name == "jesse.strategies.cached" and made.role == "plain":
            made = replace(made, cached=True)
        elif name not in _TRANSPARENT:
            reason = f"The decorator @{ast.unparse(decorator)[:60]} is not translated."
            return Opaque(reason, "Remove it. Use @property, with or without Jesse's @cached below it.", node.lineno)
    return made


def _decorator_name(trace: Trace, node: ast.expr) -> str | None:
    value = trace.evaluate(node.func if isinstance(node, ast.Call) else node)
    return value.name if isinstance(value, Native) else None


def define_class(trace: Trace, node: ast.ClassDef) -> Value:
    if trace.scope.names is None:
        raise Blocked("A class inside a function is not translated.", "Move it to the top of the file.")
    bases = [trace.evaluate(base) for base in node.bases]
    names = [base.name for base in bases if isinstance(base, Native)]
    parents = [base for base in bases if isinstance(base, Class)]
    if any(isinstance(base, Opaque) for base in bases) or any(STRATEGY in parent.lineage for parent in parents):
        trace.scope.strategy_classes.append(node.name)
    decorators = {_decorator_name(trace, decorator) for decorator in node.decorator_list} - {*_TRANSPARENT}
    strange = [
        base
        for base in bases
        if not isinstance(base, Class) and getattr(base, "name", "") not in (*_STYLES, *_PLAIN_BASES)
    ]
    if (
        strange
        or decorators - {"dataclasses.dataclass"}
        or any("ABCMeta" not in ast.unparse(one) for one in node.keywords)
    ):
        reason = f"The class {node.name} has a base, a decorator or a metaclass that is not translated."
        return Opaque(reason, "Extend only Strategy and plain classes of this project.", node.lineno)
    cls = Class(node.name, ancestors=_resolution_order(parents), line=node.lineno, module=trace.scope)
    with trace.using(scope=Scope(trace.scope, cls.members, file=trace.scope.file)):
        flow.join(trace, trace.run(node.body))
    if special := next((name for name in _INTERCEPTING if name in cls.members), None):
        return Opaque(f"The class {node.name} defines {special}.", "Use plain attributes and properties.", node.lineno)
    for name, member in cls.members.items():
        if isinstance(member, Function) and not member.owner:
            cls.members[name] = replace(member, name=name, owner=cls)
    cls.style = "dataclass" if decorators else next((_STYLES[name] for name in names if name in _STYLES), "plain")
    annotated = [getattr(part.target, "id", "") for part in node.body if isinstance(part, ast.AnnAssign)]
    cls.fields = tuple(dict.fromkeys([*(name for parent in parents for name in parent.fields), *annotated]))
    if cls.style == "enum":
        _make_members(trace, cls, bare=names == ["enum.Enum"])
    return cls


def _resolution_order(parents: list[Class]) -> tuple[Class, ...]:
    """Let Python order empty stand-ins for the classes."""
    stand_ins: dict[Class, type] = {}
    try:
        for cls in sorted({cls for parent in parents for cls in parent.lineage}, key=lambda cls: len(cls.ancestors)):
            stand_ins[cls] = type(cls.name, tuple(stand_ins[ancestor] for ancestor in cls.ancestors), {})
        order = type("Child", tuple(stand_ins[parent] for parent in parents), {}).__mro__
    except TypeError:
        raise Blocked("These base classes have no consistent order.", "List each class before its own bases.") from None
    return tuple(sorted(stand_ins, key=lambda cls: order.index(stand_ins[cls])))


def _make_members(trace: Trace, cls: Class, bare: bool) -> None:
    """A member of a plain Enum becomes text that equals nothing else; one of an int or str Enum is its value."""
    cls.fields = tuple(name for name, value in cls.members.items() if not isinstance(value, Function))
    by_value: dict[Any, Scalar] = {}
    for number, name in enumerate(cls.fields, 1):
        value = cls.members[name]
        if value == Native("enum.auto") and bare:
            value = const(number)
        if not value.is_const:
            raise Blocked("An enum's members must be constants.", "Give each a number or text.")
        member = (
            scalars.typed(const(f"<{cls.name}.{name}>"), frozenset({scalars.Member})) if bare else trace.scalar(value)
        )
        cls.members[name] = by_value.setdefault(value.const, member)
        trace.loaded.members.setdefault(member.const, {"name": const(name), "value": value})
