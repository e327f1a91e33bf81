"""From a strategy's source to a program, or to the reasons why there is none: resolve, evaluate and lower, tidy."""

from collections.abc import Mapping
from functools import cache

from fastcore.tree import Program
from jesse_bridge.strategies import Bundle, unpack
from jesse_bridge.translate.abstract.layout import Layout
from jesse_bridge.translate.abstract.values import Value
from jesse_bridge.translate.blockers import Blocked, Blocker, TooLarge
from jesse_bridge.translate.evaluate import attributes, calls, expressions, hooks, modules, statements
from jesse_bridge.translate.lower.trace import MAX_STEPS, Evaluator, Trace
from jesse_bridge.translate.resolve.project import Project
from jesse_bridge.translate.tidy import tidied

_PYTHON = Evaluator(
    calls.call, expressions.evaluate, statements.run_block, attributes.find_attribute, attributes.set_attribute
)
_MAX_ROUNDS = 20
_MAX_BLOCKERS = 20


def translate(source: str, timeframe: str | None = None) -> Program | tuple[Blocker, ...]:
    """Translate a Jesse strategy from its syntax tree, for any timeframe or for one. None of its code is run."""
    try:
        bundle = unpack(source)
        return _evaluated(Trace(_PYTHON, Project(bundle), _prelude(), timeframe), bundle.name)
    except Blocked as blocked:
        return (Blocker(blocked.line, blocked.reason or "A value here has no translation.", blocked.rewrite),)
    except (TooLarge, RecursionError) as error:
        reason = "The strategy is too large once its loops and helper functions are written out."
        rewrite = "Shorten its loops, or replace them with ta.* and NumPy functions of slices."
        return (Blocker(getattr(error, "line", None), reason, rewrite),)


@cache
def _prelude() -> Mapping[str, Value]:
    return modules.load_prelude(Trace(_PYTHON, Project(Bundle("", "Prelude", {})), {}))


def _evaluated(imports: Trace, name: str) -> Program | tuple[Blocker, ...]:
    """Evaluate the hooks in rounds, until one reveals nothing new about what they keep."""
    cls, layout, steps_left = hooks.load_class(imports, name), Layout(), 3 * MAX_STEPS
    for _ in range(_MAX_ROUNDS):
        allowed = min(steps_left, MAX_STEPS)
        constructed = imports.successor(layout=layout, steps_left=allowed)
        parameters = hooks.construct(constructed, cls)
        traces = hooks.trace_hooks(constructed, cls)
        everything = (imports, constructed, *traces.values())
        steps_left -= allowed - everything[-1].steps_left
        if layout.changed:
            continue
        if blockers := {blocker: None for trace in everything for blocker in trace.blockers}:
            return tuple(sorted(blockers, key=lambda blocker: blocker.line or 0)[:_MAX_BLOCKERS])
        required = {local for trace in everything for local in trace.required}
        blocks, names = tidied({hook: tuple(trace.block) for hook, trace in traces.items()}, required)
        state = {name: first for name, first in layout.first_values().items() if name in names}
        return Program(blocks, parameters, state)
    raise Blocked("What the strategy keeps between bars never takes a fixed form.", "Keep plain numbers in self.vars.")
