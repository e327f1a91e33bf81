"""Reading and setting attributes."""

from dataclasses import replace

from jesse_bridge.translate import arrays, calls, changes, clock, containers, jesse_objects, library
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import (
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


def get_attribute(b: Builder, owner: Value, name: str) -> Value:
    return b.present(find_attribute(b, owner, name), AttributeError, f"there is no attribute '{name}'")


def find_attribute(b: Builder, owner: Value, name: str) -> Value:
    """An attribute's value, or MISSING."""
    return b.split(owner, lambda one: b.split(b.content(one), lambda content: _find(b, one, content, name)))


def _find(b: Builder, owner: Value, content: Value, name: str) -> Value:
    match content:
        case Opaque():
            return Method(content, name) if name in library.QUIET_METHODS and not content.is_live else content
        case Table(cls=Class() as cls) | Kept(cls=Class() as cls):
            return _of_instance(b, owner, content, cls, name)
        case Native():
            return library.named(f"{content.name}.{name}")
        case Module():
            return b.project.member(b, content, name)
        case Class():
            return _of_class(b, content, name)
        case Super(receiver, after):
            lineage = (getattr(b.content(receiver), "cls", None) or after).lineage
            return _inherited(b, receiver, lineage[lineage.index(after) + 1 :] if after in lineage else (), name)
        case Handle() if content.name != "self.hp":
            return jesse_objects.attribute(b, content, name)
        case Scalar():
            return _of_scalar(b, content, name)
        case Items() if name in content.fields:
            return content.values[content.fields.index(name)]
        case Items() if content.fields and not hasattr((), name) and not name.startswith("_"):
            return MISSING
    if arrays.is_array(content) and name in ("shape", "size", "ndim"):
        return _dimension(b, content, name)
    if name in ("iloc", "T", "__dict__", "__name__") or (name == "values" and arrays.is_array(content)):
        raise Blocked(f"The attribute '{name}' of {content.noun} is not translated.")
    return Method(owner, name)


def _dimension(b: Builder, array: Value, name: str) -> Value:
    sizes = [containers.length(b, array)]
    if isinstance(array, Series) and array.is_candles:
        sizes.append(s.const(6))
    elif not (
        isinstance(array, Series) or all(isinstance(one, Scalar) for one in containers.items_of(b, array).values)
    ):
        raise Blocked("The shape of this array is not translated.", "Use len().")
    if name == "shape":
        return containers.sequence("tuple", sizes)
    return s.const(len(sizes)) if name == "ndim" else s.balanced(lambda x, y: s.apply("mul", x, y), sizes)


def _of_scalar(b: Builder, scalar: Scalar, name: str) -> Value:
    def known() -> Value:
        value = s.without_none(scalar) if scalar.kinds > s.NOTHING else scalar
        if value.kinds & s.TIMES:
            return clock.attribute(b, value, name)
        if name in ("name", "value") and b.project.members:
            return b.cases(value, lambda one: b.project.members.get(one, {}).get(name, MISSING), "An enum's member")
        return Method(value, name) if any(hasattr(s.SAMPLES[kind], name) for kind in value.kinds) else MISSING

    return b.branch(s.truth(s.equal(scalar, s.NONE)), lambda: MISSING, known)


def _of_instance(b: Builder, owner: Value, content: Value, cls: Class, name: str) -> Value:
    member = cls.find(name)
    if name == "__class__":
        return cls
    if isinstance(member, Function) and member.role == "property":
        return calls.call(b, member, [owner], {})
    if STRATEGY in cls.lineage and (
        name in jesse_objects.INSTANCE_NAMES or (member is None and jesse_objects.defines(name))
    ):
        return jesse_objects.strategy_attribute(b, owner, name)
    own = b.memory.read_child(b, content, name) if isinstance(content, Kept) else content.entries.get(name, MISSING)  # type: ignore[attr-defined]
    return b.or_else(own, lambda: _bound(b, owner, cls, member or MISSING))


def _inherited(b: Builder, receiver: Value, lineage: tuple[Class, ...], name: str) -> Value:
    for cls in lineage:
        if name in cls.members:
            return _bound(b, receiver, cls, cls.members[name])
        if cls is STRATEGY and jesse_objects.defines(name):
            return jesse_objects.strategy_attribute(b, receiver, name)
    return Native("builtins.print") if name == "__init__" else MISSING  # object's own does nothing


def _bound(b: Builder, receiver: Value, cls: Class, member: Value) -> Value:
    if not isinstance(member, Function) or member.role == "staticmethod":
        return member
    if member.role == "property":
        return calls.call(b, member, [receiver], {})
    return Method(cls if member.role == "classmethod" else receiver, member)


def _of_class(b: Builder, cls: Class, name: str) -> Value:
    member = cls.find(name)
    if name == "__name__":
        return s.const(cls.name)
    if member is None and STRATEGY in cls.lineage and jesse_objects.defines(name):
        return Native(f"jesse.strategies.Strategy.{name}")
    return Method(cls, member) if isinstance(member, Function) and member.role == "classmethod" else member or MISSING


def set_attribute(b: Builder, owner: Value, name: str, value: Value) -> None:
    def of(one: Value) -> Value:
        cls = getattr(b.content(one), "cls", None)
        if cls is None:
            raise Blocked(f"Setting an attribute of {one.noun} is not translated.", "Keep the value in self.vars.")
        member = cls.find(name)
        if isinstance(member, Function) and member.role == "property":
            if not member.setter:
                b.throw(AttributeError, f"the property '{name}' has no setter")
            return calls.call(b, member.setter, [one, value], {})
        if STRATEGY in cls.lineage and jesse_objects.takes_assignment(b, name, value, overridden=member is not None):
            return s.NONE
        return changes.change(
            b,
            one,
            lambda table: replace(table, entries={**table.entries, name: value}),
            lambda kept: b.memory.write_child(b, kept, name, value),
        )

    b.split(owner, of)
