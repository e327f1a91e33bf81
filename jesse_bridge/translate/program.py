"""From a strategy's source to a whole program, or to the reasons why there is none."""

import ast
from collections.abc import Callable
from typing import TypeVar

from fastcore.tree import HOOKS, Block, Fail, Parameter, Program, Return, walk
from jesse_bridge.strategies import unpack
from jesse_bridge.translate import (
    attributes,
    calls,
    declarations,
    jesse_objects,
    library,
    operators,
    orders,
    trade_record,
)
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked, Blocker, Raised, TooLarge
from jesse_bridge.translate.builder import Builder, Env
from jesse_bridge.translate.memory import Memory
from jesse_bridge.translate.modules import Project
from jesse_bridge.translate.tidying import tidied
from jesse_bridge.translate.values import STRATEGY, Class, Function, Handle, Kept, Module, Opaque, Ref, Table, Value

T = TypeVar("T")
UNEXPECTED = "This line could not be followed"
_MAX_PASSES = 20
_MAX_BLOCKERS = 20
_QUESTIONS = ("should_long", "should_short", "should_cancel_entry", "filters")
_AFTER_BEFORE = (*_QUESTIONS, "go_long", "go_short", "update_position", "after")
_ORDER, _TRADE = Handle("the order"), Handle("the last trade")
_ARGUMENTS: dict[str, list[Value]] = {
    **{f"on_{event}_position": [_ORDER] for event in ("open", "increased", "reduced")},
    "on_close_position": [_ORDER, _TRADE],
}


def translate(source: str, timeframe: str | None = None) -> Program | tuple[Blocker, ...]:
    """Translate a Jesse strategy from its syntax tree, for any timeframe or for one. None of its code is run."""
    b = Builder(timeframe)
    try:
        program = _translate(b, source)
    except Blocked as blocked:
        b.tentative = False
        b.report(blocked)
    except (TooLarge, RecursionError):
        reason = "The strategy is too large once its loops and helper functions are written out."
        b.blockers = {
            Blocker(b.line, reason, "Shorten its loops, or replace them with ta.* and NumPy functions of slices."): None
        }
    except Exception as error:  # code that makes no sense can reach a translation in a form that it does not expect
        b.blockers = {Blocker(b.line, f"{UNEXPECTED} ({type(error).__name__}).", "Check it, or simplify it."): None}
    else:
        if not b.blockers:
            return program
    found = sorted(b.blockers, key=lambda blocker: blocker.line or 0)[:_MAX_BLOCKERS]
    return tuple(found) or (Blocker(b.line, "A value here has no translation.", "Simplify this line."),)


def _translate(b: Builder, source: str) -> Program:
    bundle = unpack(source)
    b.project, b.memory = Project(bundle), Memory()
    cls = _strategy_class(_ahead_of_time(b, lambda: b.project.main(b)), bundle.name)
    b.line = cls.line
    _refuse_overrides(b, cls)
    b.last_module_ref = b.number()
    loaded, found_on_loading = dict(b.env), dict(b.blockers)
    for _ in range(_MAX_PASSES):
        b.env, b.blockers, b.hook, b.last_constant_ref = dict(loaded), dict(found_on_loading), None, -1
        b.start_pass()
        strategy = b.memory.restart(cls)
        parameters = _ahead_of_time(b, lambda: _construct(b, strategy, cls))  # noqa: B023
        b.last_constant_ref = b.number()
        hooks = _hooks(b, strategy, cls)
        if not b.memory.changed:
            hooks, names = tidied(hooks, b.required)
            return Program(
                hooks, parameters, {name: first for name, first in b.memory.first_values().items() if name in names}
            )
    raise Blocked("What the strategy keeps between bars never takes a fixed form.", "Keep plain numbers in self.vars.")


def _ahead_of_time(b: Builder, work: Callable[[], T]) -> T:
    """Do what Python does before the first bar. If that raises, so does every run."""
    b.block = []
    try:
        return work()
    except Raised:
        failure = next((node.message for node in walk(tuple(b.block)) if isinstance(node, Fail)), "")
        raise Blocked(
            f"The strategy fails before its first bar. {failure}.",
            "Mend that. self.hp is empty until __init__ has run.",
        ) from None


def _strategy_class(module: Module, preferred: str) -> Class:
    names = module.scope.names or {}
    found = {name: one for name, one in names.items() if isinstance(one, Class) and STRATEGY in one.ancestors}
    own = [cls for cls in found.values() if cls.module is module.scope]
    for name in module.scope.strategy_classes:  # a class that could not be followed may be the one that Jesse would run
        if isinstance(value := names.get(name), Opaque):
            is_last = not own or (value.line or 0) > (own[-1].line or 0)
            if name == preferred or (preferred not in found and is_last):
                raise value.refusal()
    if not found:
        raise Blocked("The code defines no strategy.", "Define a class that extends jesse.strategies.Strategy.")
    return found.get(preferred) or (own or list(found.values()))[-1]


def _refuse_overrides(b: Builder, cls: Class) -> None:
    for name in ("should_long", "go_long"):
        if not cls.find(name):
            b.report(Blocked(f"{cls.name} has no {name}(), which Jesse requires.", "Define it."))
    for owner in cls.lineage:
        for name, member in owner.members.items():
            hidden = name in jesse_objects.INSTANCE_NAMES | {"vars"} and getattr(member, "role", "") != "property"
            if name == "leverage" and not _is_fixed(member):
                b.report(
                    Blocked(
                        "Jesse's margin follows this leverage, which varies.",
                        "Give it another name.",
                        getattr(member, "line", owner.line),
                    )
                )
            if name in jesse_objects.RELIED_ON | jesse_objects.PRIVATE_NAMES and not hidden:
                reason = f"'{name}' replaces a member of Strategy that Jesse itself relies on."
                b.report(Blocked(reason, "Give it another name.", getattr(member, "line", owner.line)))
    if STRATEGY in cls.lineage[:-1]:  # Jesse's own defaults then hide a mixin's hooks
        for owner in cls.lineage[cls.lineage.index(STRATEGY) + 1 :]:
            if any(jesse_objects.defines(name) for name in owner.members):
                b.report(
                    Blocked(f"{owner.name} comes after Strategy, which hides its members.", "List it first.", cls.line)
                )


def _is_fixed(member: Value) -> bool:
    """Say whether a member is a constant, or a property that only returns one."""
    if not isinstance(member, Function):
        return s.is_const(member)
    statements = [one for one in member.body if not isinstance(one, ast.Expr)]
    return len(statements) == 1 and isinstance(getattr(statements[0], "value", None), ast.Constant)


def _construct(b: Builder, strategy: Kept, cls: Class) -> tuple[Parameter, ...]:
    for name in dict.fromkeys(name for owner in cls.lineage for name in owner.members):
        member = cls.find(name)
        if member and not isinstance(member, Function) and name not in jesse_objects.INSTANCE_NAMES:
            b.memory.write(b, (name,), member)
    trade_record.start(b)
    b.memory.write(b, ("trade",), s.NONE)
    for name in ("vars", "shared_vars", "hp"):
        b.memory.write(b, (name,), Table({}))
    for ref in [key for key in b.env if isinstance(key, Ref) and ("changes", key) in b.memory.marks]:
        b.memory.write(b, (f"@module{ref.number}",), ref)
    calls.call(b, attributes.get_attribute(b, strategy, "__init__"), [], {})
    return declarations.read(b, strategy)


def _hooks(b: Builder, strategy: Kept, cls: Class) -> dict[str, Block]:
    constructed = {key: value for key, value in b.env.items() if not (isinstance(key, tuple) and key[0] == "fact")}
    from_before: Env = {}
    hooks = {}
    for hook in HOOKS:
        methods = [name for name in (hook, *(["update_chart"] if hook == "after" else [])) if cls.find(name)]
        if "update_chart" in methods and not b.project.changes_anything("update_chart"):
            methods.remove("update_chart")
        keeps_record = hook in trade_record.HOOKS and trade_record.is_kept(b)
        if not (methods or keeps_record):
            continue
        b.hook, b.block, b.memory.paths_lost = hook, [], False
        b.env = constructed | orders.unread() | (from_before if hook in _AFTER_BEFORE else {})
        try:
            if hook.startswith("go_") and cls.find("leverage"):  # Jesse's margin and liquidation would follow it
                own = b.scalar(attributes.get_attribute(b, strategy, "leverage"))
                b.assume(s.truth(s.equal(own, jesse_objects.read(b, "leverage"))), "self.leverage to be the run's")
            if keeps_record:
                trade_record.catch_up(b)
            for name in methods:
                _run_hook(b, strategy, cls, name)
        except Raised:
            pass
        except Blocked as blocked:
            b.report(blocked)
        if hook == "before":
            from_before = b.memory.settled_by_before(b.env)
        hooks[hook] = tuple(b.block)
    return hooks


def _run_hook(b: Builder, strategy: Kept, cls: Class, name: str) -> None:
    b.line = getattr(cls.find(name), "line", None) or cls.line
    if name == "filters":
        answer = library.call(b, "strategy.passes_filters", [strategy], {})
    else:
        answer = calls.call(b, attributes.get_attribute(b, strategy, name), _ARGUMENTS.get(name, []), {})
    if name in _QUESTIONS:
        b.emit(Return(operators.truth(b, answer).expr))
