"""Reading and setting attributes."""

from dataclasses import replace

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE, const
from jesse_bridge.translate.abstract.values import (
    MISSING,
    STRATEGY,
    Class,
    Function,
    Handle,
    Items,
    Kept,
    Method,
    Module,
    Native,
    Opaque,
    Scalar,
    Series,
    Super,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import changes, containers, memory, sequences, storing, timeseries
from jesse_bridge.translate.evaluate import modules
from jesse_bridge.translate.library import clock, routes, strategy_members, table
from jesse_bridge.translate.lower.trace import Trace


def find_attribute(trace: Trace, owner: Value, name: str) -> Value:
    """An attribute's value, or MISSING."""
    return trace.split(
        owner, lambda one: trace.split(trace.content(one), lambda content: _find(trace, one, content, name))
    )


def _find(trace: Trace, owner: Value, content: Value, name: str) -> Value:
    match content:
        case Opaque():
            return Method(content, name) if name in table.QUIET_METHODS and not content.is_live else content
        case Table(cls=Class() as cls) | Kept(cls=Class() as cls):
            return _of_instance(trace, owner, content, cls, name)
        case Native():
            return routes.of_library(trace, f"{content.name}.{name}") or table.named(f"{content.name}.{name}")
        case Module():
            return modules.member(trace, content, name)
        case Class():
            return _of_class(trace, content, name)
        case Super(receiver, after):
            lineage = (getattr(trace.content(receiver), "cls", None) or after).lineage
            return _inherited(trace, receiver, lineage[lineage.index(after) + 1 :] if after in lineage else (), name)
        case Handle() if content.name != "self.hp":
            return strategy_members.attribute(trace, content, name)
        case Scalar():
            return _of_scalar(trace, content, name)
        case Items() if name in content.fields:
            return content.values[content.fields.index(name)]
        case Items() if content.fields and not hasattr((), name) and not name.startswith("_"):
            return MISSING
    if timeseries.is_array(content) and name in ("shape", "size", "ndim"):
        return _dimension(trace, content, name)
    if name == "T" and isinstance(content, Series) and content.is_candles:
        return sequences.sequence("tuple", [timeseries.column(trace, content, const(at)) for at in range(6)])
    if name in ("iloc", "T", "dtype", "__dict__", "__name__") or (name == "values" and timeseries.is_array(content)):
        raise Blocked(f"The attribute '{name}' of {content.noun} is not translated.")
    return Method(owner, name)


def _dimension(trace: Trace, array: Value, name: str) -> Value:
    sizes = [containers.length(trace, array)]
    if row := containers.row_of(trace, array):
        sizes.append(containers.length(trace, row))
    elif not isinstance(array, Series):
        containers.element_kinds(trace, array)  # refuses rows of unknown length
    if name == "shape":
        return sequences.sequence("tuple", sizes)
    return const(len(sizes)) if name == "ndim" else scalars.balanced(lambda x, y: scalars.apply("mul", x, y), sizes)


def _of_scalar(trace: Trace, scalar: Scalar, name: str) -> Value:
    def known() -> Value:
        value = scalars.without_none(scalar) if scalar.kinds > scalars.NOTHING else scalar
        if value.kinds & scalars.TIMES:
            return clock.attribute(trace, value, name)
        if name in ("name", "value") and trace.loaded.members:
            return trace.cases(
                value, lambda one: trace.loaded.members.get(one, {}).get(name, MISSING), "An enum's member"
            )
        return Method(value, name) if any(hasattr(scalars.SAMPLES[kind], name) for kind in value.kinds) else MISSING

    return trace.branch(scalars.same(scalar, NONE), lambda: MISSING, known)


def _of_instance(trace: Trace, owner: Value, content: Value, cls: Class, name: str) -> Value:
    member = cls.find(name)
    if isinstance(content, Kept) and content.route is not None:
        routes.note_crossing(trace, content.route)
    if name == "__class__":
        return cls
    if isinstance(member, Function) and member.role == "property":
        return trace.call(member, owner)
    if STRATEGY in cls.lineage and (
        name in strategy_members.INSTANCE_NAMES or (member is None and strategy_members.defines(name))
    ):
        return strategy_members.strategy_attribute(trace, owner, name)
    own = memory.read_child(trace, content, name) if isinstance(content, Kept) else content.entries.get(name, MISSING)  # type: ignore[attr-defined]
    if member is None and cls.module and cls.module.file == "":  # the prelude has only a part of what it stands for
        return trace.or_else(own, lambda: _beyond_prelude(trace, owner, cls, name))
    return trace.or_else(own, lambda: _bound(trace, owner, cls, member or MISSING))


def _beyond_prelude(trace: Trace, owner: Value, cls: Class, name: str) -> Value:
    found = trace.call(method, const(name)) if (method := containers.special_method(trace, owner, "_named")) else NONE
    reason = f"'{name}' of {cls.name} is not translated."
    return Opaque(reason, table.USE_NUMPY, trace.line, is_live=True) if found.equals(None) else found


def _inherited(trace: Trace, receiver: Value, lineage: tuple[Class, ...], name: str) -> Value:
    for cls in lineage:
        if name in cls.members:
            return _bound(trace, receiver, cls, cls.members[name])
        if cls is STRATEGY and strategy_members.defines(name):
            return strategy_members.strategy_attribute(trace, receiver, name)
    return Native("builtins.print") if name == "__init__" else MISSING  # object's own does nothing


def _bound(trace: Trace, receiver: Value, cls: Class, member: Value) -> Value:
    if not isinstance(member, Function) or member.role == "staticmethod":
        return member
    if member.role == "property":
        return trace.call(member, receiver)
    return Method(cls if member.role == "classmethod" else receiver, member)


def _of_class(trace: Trace, cls: Class, name: str) -> Value:
    member = cls.find(name)
    if name == "__name__":
        return const(cls.name)
    if member is None and STRATEGY in cls.lineage and strategy_members.defines(name):
        return Native(f"jesse.strategies.Strategy.{name}")
    return Method(cls, member) if isinstance(member, Function) and member.role == "classmethod" else member or MISSING


def set_attribute(trace: Trace, owner: Value, name: str, value: Value) -> Value:
    def of(one: Value) -> Value:
        cls = getattr(trace.content(one), "cls", None)
        if cls is None:
            raise Blocked(f"Setting an attribute of {one.noun} is not translated.", "Keep the value in self.vars.")
        member = cls.find(name)
        if isinstance(member, Function) and member.role == "property":
            if not member.setter:
                trace.throw(AttributeError, f"the property '{name}' has no setter")
            return trace.call(member.setter, one, value)
        if isinstance(one, Kept) and one.route is not None:
            routes.note_crossing(trace, one.route)
            if strategy_members.takes_assignment(trace, one.route, name, value, overridden=member is not None):
                return NONE
        return changes.change(
            trace,
            one,
            lambda table: replace(table, entries={**table.entries, name: value}),
            lambda kept: storing.write_child(trace, kept, name, value),
        )

    return trace.split(owner, of)
