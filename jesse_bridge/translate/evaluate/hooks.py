"""A strategy as Jesse drives it: imported, constructed, and then asked hook by hook."""

import ast
from collections.abc import Callable, Sequence
from typing import TypeVar

from fastcore.tree import HOOKS, Fail, Parameter, Return, Statement, Store, walk
from jesse_bridge.strategies import package_of
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.layout import CROSSES
from jesse_bridge.translate.abstract.scalars import FALSE, NONE, TRUE, ZERO
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    STRATEGY,
    Class,
    Function,
    Handle,
    Kept,
    Module,
    Opaque,
    Ref,
    Scalar,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.data import memory, operators, orders, storing
from jesse_bridge.translate.evaluate import calls, declarations, modules
from jesse_bridge.translate.library import routes, strategy_members, trade_record
from jesse_bridge.translate.lower.trace import Env, Trace
from jesse_bridge.translate.resolve.project import Project

T = TypeVar("T")
_QUESTIONS = ("should_long", "should_short", "should_cancel_entry", "filters")
_AFTER_BEFORE = (*_QUESTIONS, "go_long", "go_short", "update_position", "after")
_SET_UP = ("@set up",)
_ARGUMENTS = {
    **{f"on_{event}_position": ("the order",) for event in ("open", "increased", "reduced")},
    "on_close_position": ("the order", "the last trade"),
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
            if name.startswith("on_route_") and _acts(trace, member):
                trace.layout.mark(CROSSES)
                if len(trace.routing.routes) > 1:
                    rewrite = "Read the other route's position, or self.shared_vars, in before()."
                    trace.report(Blocked(f"{name}() is not translated.", rewrite, getattr(member, "line", owner.line)))
            if name in strategy_members.RELIED_ON | strategy_members.PRIVATE_NAMES and not hidden:
                reason = f"'{name}' replaces a member of Strategy that Jesse itself relies on."
                trace.report(Blocked(reason, "Give it another name.", getattr(member, "line", owner.line)))
    if STRATEGY in cls.lineage[:-1]:  # Jesse's own defaults then hide a mixin's hooks
        for owner in cls.lineage[cls.lineage.index(STRATEGY) + 1 :]:
            if any(strategy_members.defines(name) for name in owner.members):
                trace.report(
                    Blocked(f"{owner.name} comes after Strategy, which hides its members.", "List it first.", cls.line)
                )


def _acts(trace: Trace, member: Value) -> bool:
    def is_idle(node: ast.stmt) -> bool:
        return isinstance(getattr(node, "value", node), ast.Pass | ast.Constant) or trace.effects.only_logs(node)

    return not (isinstance(member, Function) and all(map(is_idle, member.body)))


def _construct(trace: Trace) -> list[tuple[Parameter, ...]]:
    for mark in list(trace.layout.marks):
        if isinstance(mark, tuple) and mark[0] == "counter":
            storing.write(trace, mark[1], ZERO)
    storing.write(trace, _SET_UP, FALSE)
    trade_record.start(trace)
    storing.write(trace, ("shared_vars",), Table({}))
    for ref in [key for key in trace.env if isinstance(key, Ref) and ("changes", key) in trace.layout.marks]:
        trace.layout.mark(CROSSES)  # routes with the same code have the same modules
        storing.write(trace, (f"@module{ref.number}",), ref)
    parameters = []
    for route in range(len(trace.routing.routes)):
        with trace.using(route=route):
            parameters.append(_construct_strategy(trace, route, trace.layout.classes[route]))
    return parameters


def _construct_strategy(trace: Trace, route: int, cls: Class) -> tuple[Parameter, ...]:
    strategy = trace.layout.strategy(route)
    for name in dict.fromkeys(name for owner in cls.lineage for name in owner.members):
        member = cls.find(name)
        if isinstance(member, Scalar) and name not in strategy_members.INSTANCE_NAMES:
            storing.write(trace, (route, name), member)
    storing.write(trace, (route, "trade"), NONE)
    for name in ("vars", "hp"):
        storing.write(trace, (route, name), Table({}))
    calls.call(trace, trace.attribute(strategy, "__init__"), [], {})
    for name, value in routes.placing(trace, route).items():  # Jesse sets these before it asks for dna()
        storing.write(trace, (route, name), value)
    return declarations.read(trace, strategy)


def _run_hook(trace: Trace, cls: Class, name: str) -> None:
    strategy = trace.layout.strategy(trace.route)
    trace.line = getattr(cls.find(name), "line", None) or cls.line
    if name == "filters":
        answer = trace.call("strategy.passes_filters", strategy)
    else:
        arguments: list[Value] = [Handle(one, trace.route) for one in _ARGUMENTS.get(name, ())]
        answer = calls.call(trace, trace.attribute(strategy, name), arguments, {})
    if name in _QUESTIONS:
        trace.emit(Return(operators.truth(trace, answer).expr))


def load_class(trace: Trace, project: Project) -> Class:
    """Import a strategy's file, and find the class that Jesse would run."""
    trace.project = project
    module = _ahead_of_time(trace, lambda: modules.load(trace, package_of(project.main_path)))
    cls = _strategy_class(module, project.name)
    trace.line, trace.last_module_ref = cls.line, trace.number()
    _refuse_overrides(trace, cls)
    return cls


def construct(trace: Trace) -> list[tuple[Parameter, ...]]:
    """Run each route's ``__init__``, which gives the state its first values, and read its hyperparameters."""
    trace.layout.restart()
    parameters = _ahead_of_time(trace, lambda: _construct(trace))
    trace.env = {key: value for key, value in trace.env.items() if not (isinstance(key, tuple) and key[0] == "fact")}
    trace.last_constant_ref = trace.number()
    return parameters


def trace_hooks(constructed: Trace, projects: Sequence[Project]) -> dict[tuple[int, str], Trace]:
    """Evaluate each hook of each route, in a trace of its own."""
    latest, traces = constructed, {}
    for route, (cls, project) in enumerate(zip(constructed.layout.classes, projects, strict=True)):
        from_before: Env = {}
        for hook in HOOKS:
            methods = _methods(constructed, cls, hook)
            keeps_record = hook in trade_record.HOOKS and trade_record.is_kept(constructed)
            sets_up = hook == "before" and any(isinstance(node, Store) for node in walk(tuple(constructed.block)))
            if not (methods or keeps_record or sets_up):
                continue
            env = constructed.env | orders.unread() | (from_before if hook in _AFTER_BEFORE else {})
            counters = {"last_number": latest.last_number, "steps_left": latest.steps_left}
            trace = constructed.successor(route=route, project=project, hook=hook, env=env, **counters)
            if sets_up:
                _set_up(trace, constructed.block)
            _trace_hook(trace, cls, methods, keeps_record)
            if hook == "before":
                from_before = memory.settled_by_before(trace)
            traces[route, hook] = latest = trace
    return traces


def _set_up(trace: Trace, block: list[Statement]) -> None:
    """Cells have no first values, so the first hook to run fills them as ``__init__`` did."""
    is_done = trace.scalar(memory.read(trace, _SET_UP))
    trace.emit_if(scalars.negate(is_done), block, [])
    trace.branch(is_done, lambda: NONE, lambda: storing.write_child(trace, Kept((), "table"), _SET_UP[0], TRUE))


def _methods(trace: Trace, cls: Class, hook: str) -> list[str]:
    charts = hook == "after" and trace.effects.changes_anything("update_chart")
    return [name for name in (hook, *["update_chart"] * charts) if cls.find(name)]


def _trace_hook(trace: Trace, cls: Class, methods: list[str], keeps_record: bool) -> None:
    try:
        if trace.hook in ("go_long", "go_short") and (member := cls.find("leverage")):
            _note_leverage(trace, getattr(member, "line", cls.line))
        if keeps_record:
            trade_record.catch_up(trace)
        for name in methods:
            _run_hook(trace, cls, name)
    except Raised:
        pass
    except Blocked as blocked:
        trace.report(blocked)


def _note_leverage(trace: Trace, line: int | None) -> None:
    """Jesse values a position by the strategy's ``leverage``, whoever defines it."""
    own = trace.scalar(trace.attribute(trace.layout.strategy(trace.route), "leverage"))
    if own.stage != CONSTANT or not own.kinds <= scalars.NUMBERS:
        raise Blocked("Jesse's margin follows this leverage, which varies.", "Give it another name.", line)
    trace.layout.leverages[trace.route] = own.expr
