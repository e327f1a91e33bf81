"""A strategy as Jesse drives it: imported, constructed, and then asked hook by hook."""

import ast
from collections.abc import Callable
from typing import TypeVar

from fastcore.tree import HOOKS, Fail, Parameter, Return, walk
from jesse_bridge.strategies import package_of
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE
from jesse_bridge.translate.abstract.values import (
    STRATEGY,
    Class,
    Function,
    Handle,
    Kept,
    Module,
    Opaque,
    Ref,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import memory, operators, orders, storing
from jesse_bridge.translate.evaluate import calls, declarations, modules
from jesse_bridge.translate.library import strategy_members, trade_record
from jesse_bridge.translate.lower.trace import Env, Trace

T = TypeVar("T")
_QUESTIONS = ("should_long", "should_short", "should_cancel_entry", "filters")
_AFTER_BEFORE = (*_QUESTIONS, "go_long", "go_short", "update_position", "after")
_ORDER, _TRADE = Handle("the order"), Handle("the last trade")
_ARGUMENTS: dict[str, list[Value]] = {
    **{f"on_{event}_position": [_ORDER] for event in ("open", "increased", "reduced")},
    "on_close_position": [_ORDER, _TRADE],
}


def _ahead_of_time(trace: Trace, work: Callable[[], T]) -> T:
    """Do what Python does before the first bar. If that raises, so does every run."""
    try:
        return work()
    except Raised:
        failure = next((node.message for node in walk(tuple(trace.block)) if isinstance(node, Fail)), "")
        reason = f"The strategy fails before its first bar. {failure}."
        raise Blocked(reason, "Mend that. self.hp is empty until __init__ has run.", trace.line) from None
    except Blocked as blocked:
        raise Blocked(blocked.reason, blocked.rewrite, blocked.line or trace.line) from None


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


def _refuse_overrides(trace: Trace, cls: Class) -> None:
    for name in ("should_long", "go_long"):
        if not cls.find(name):
            trace.report(Blocked(f"{cls.name} has no {name}(), which Jesse requires.", "Define it."))
    for owner in cls.lineage:
        for name, member in owner.members.items():
            hidden = name in strategy_members.INSTANCE_NAMES | {"vars"} and getattr(member, "role", "") != "property"
            if name == "leverage" and not _is_fixed(member):
                trace.report(
                    Blocked(
                        "Jesse's margin follows this leverage, which varies.",
                        "Give it another name.",
                        getattr(member, "line", owner.line),
                    )
                )
            if name in strategy_members.RELIED_ON | strategy_members.PRIVATE_NAMES and not hidden:
                reason = f"'{name}' replaces a member of Strategy that Jesse itself relies on."
                trace.report(Blocked(reason, "Give it another name.", getattr(member, "line", owner.line)))
    if STRATEGY in cls.lineage[:-1]:  # Jesse's own defaults then hide a mixin's hooks
        for owner in cls.lineage[cls.lineage.index(STRATEGY) + 1 :]:
            if any(strategy_members.defines(name) for name in owner.members):
                trace.report(
                    Blocked(f"{owner.name} comes after Strategy, which hides its members.", "List it first.", cls.line)
                )


def _is_fixed(member: Value) -> bool:
    """Say whether a member is a constant, or a property that only returns one."""
    if not isinstance(member, Function):
        return member.is_const
    statements = [one for one in member.body if not isinstance(one, ast.Expr)]
    return len(statements) == 1 and isinstance(getattr(statements[0], "value", None), ast.Constant)


def _construct(trace: Trace, strategy: Kept, cls: Class) -> tuple[Parameter, ...]:
    for name in dict.fromkeys(name for owner in cls.lineage for name in owner.members):
        member = cls.find(name)
        if member and not isinstance(member, Function) and name not in strategy_members.INSTANCE_NAMES:
            storing.write(trace, (name,), member)
    trade_record.start(trace)
    storing.write(trace, ("trade",), NONE)
    for name in ("vars", "shared_vars", "hp"):
        storing.write(trace, (name,), Table({}))
    for ref in [key for key in trace.env if isinstance(key, Ref) and ("changes", key) in trace.layout.marks]:
        storing.write(trace, (f"@module{ref.number}",), ref)
    calls.call(trace, trace.attribute(strategy, "__init__"), [], {})
    return declarations.read(trace, strategy)


def _run_hook(trace: Trace, strategy: Kept, cls: Class, name: str) -> None:
    trace.line = getattr(cls.find(name), "line", None) or cls.line
    if name == "filters":
        answer = trace.call("strategy.passes_filters", strategy)
    else:
        answer = calls.call(trace, trace.attribute(strategy, name), _ARGUMENTS.get(name, []), {})
    if name in _QUESTIONS:
        trace.emit(Return(operators.truth(trace, answer).expr))


def load_class(trace: Trace, preferred: str) -> Class:
    """Import the strategy's file, and find the class that Jesse would run."""
    cls = _strategy_class(
        _ahead_of_time(trace, lambda: modules.load(trace, package_of(trace.project.main_path))), preferred
    )
    trace.line, trace.last_module_ref = cls.line, trace.number()
    _refuse_overrides(trace, cls)
    return cls


def construct(trace: Trace, cls: Class) -> tuple[Parameter, ...]:
    """Run ``__init__``, which gives the state its first values, and read the hyperparameters."""
    parameters = _ahead_of_time(trace, lambda: _construct(trace, trace.layout.restart(cls), cls))
    trace.env = {key: value for key, value in trace.env.items() if not (isinstance(key, tuple) and key[0] == "fact")}
    trace.last_constant_ref = trace.number()
    return parameters


def trace_hooks(constructed: Trace, cls: Class) -> dict[str, Trace]:
    """Evaluate each hook that the strategy has, in a trace of its own."""
    strategy, latest = Kept((), "table", cls), constructed
    from_before: Env = {}
    traces = {}
    for hook in HOOKS:
        methods = [name for name in (hook, *(["update_chart"] if hook == "after" else [])) if cls.find(name)]
        if "update_chart" in methods and not constructed.project.changes_anything("update_chart"):
            methods.remove("update_chart")
        keeps_record = hook in trade_record.HOOKS and trade_record.is_kept(constructed)
        if not (methods or keeps_record):
            continue
        env = constructed.env | orders.unread() | (from_before if hook in _AFTER_BEFORE else {})
        trace = constructed.successor(hook=hook, env=env, last_number=latest.last_number, steps_left=latest.steps_left)
        try:
            if hook.startswith("go_") and cls.find("leverage"):  # Jesse's margin and liquidation would follow it
                own = trace.scalar(trace.attribute(strategy, "leverage"))
                trace.assume(
                    scalars.same(own, strategy_members.read(trace, "leverage")), "self.leverage to be the run's"
                )
            if keeps_record:
                trade_record.catch_up(trace)
            for name in methods:
                _run_hook(trace, strategy, cls, name)
        except Raised:
            pass
        except Blocked as blocked:
            trace.report(blocked)
        if hook == "before":
            from_before = memory.settled_by_before(trace)
        traces[hook] = latest = trace
    return traces
