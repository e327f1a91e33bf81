"""From the sources of a run to its programs, or to the reasons why there are none: resolve, evaluate, lower, tidy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from fastcore.tree import SHARED, Block, Node, Parameter, Program, children, stage, walk
from jesse_bridge.strategies import Bundle, unpack
from jesse_bridge.translate.abstract.layout import CROSSES, Layout
from jesse_bridge.translate.abstract.values import Value
from jesse_bridge.translate.blockers import Blocked, Blocker, Replan, TooLarge
from jesse_bridge.translate.evaluate import attributes, calls, expressions, hooks, modules, statements
from jesse_bridge.translate.library import routes
from jesse_bridge.translate.lower.trace import MAX_STEPS, SHORT, WRITTEN_OUT, Evaluator, Trace
from jesse_bridge.translate.resolve.project import Project
from jesse_bridge.translate.resolve.routing import Routing
from jesse_bridge.translate.resolve.syntax import Effects
from jesse_bridge.translate.tidy import tidied

_PYTHON = Evaluator(
    calls.call, expressions.evaluate, statements.run_block, attributes.find_attribute, attributes.set_attribute
)
_UNROLL = 200  # elements; if writing so many out does not serve, a second attempt leaves them to the engine
_MAX_WRITTEN_OUT, _MAX_SIZE = 20_000, 100_000  # operations of a route, where loops could take their place and where not
_COLUMN_SIZE = 16
_MAX_ROUNDS = 60
_MAX_BLOCKERS = 20


@dataclass(frozen=True)
class Compilation:
    """A program for each route, or else at least one blocker."""

    programs: tuple[Program, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    crosses: bool = False  # it touches what routes have in common, so several must be translated together
    exchanges: frozenset[str] = frozenset()  # names that it took for the run's exchange

    @property
    def program(self) -> Program | None:
        """The first route's program, if there is one."""
        return self.programs[0] if self.programs else None


def translate(routing: Routing) -> Compilation:
    """Translate Jesse strategies from their syntax trees. None of their code is run.

    >>> from jesse_bridge.translate import Route
    >>> translate(Routing((Route("x = 1"),))).blockers[0].reason
    'The code defines no strategy.'
    """
    layout = Layout()
    compilation = _attempted(routing, layout, _UNROLL)
    if compilation.blockers and WRITTEN_OUT in layout.marks:
        return _attempted(routing, Layout(), SHORT)
    return compilation


def _attempted(routing: Routing, layout: Layout, unroll: int) -> Compilation:
    try:
        return _evaluated(routing, layout, unroll)
    except Blocked as blocked:
        blocker = Blocker(blocked.line, blocked.reason or "A value here has no translation.", blocked.rewrite)
    except (TooLarge, RecursionError) as error:
        reason = "The strategy is too large once its loops and helper functions are written out."
        rewrite = "Shorten its loops, or replace them with ta.* and NumPy functions of slices."
        blocker = Blocker(getattr(error, "line", None), reason, rewrite)
    return Compilation(blockers=(blocker,))


@cache
def _prelude() -> Mapping[str, Value]:
    return modules.load_prelude(Trace(_PYTHON, {}, Routing(()), Effects(()), Project(Bundle("", "Prelude", {}))))


def _evaluated(routing: Routing, layout: Layout, unroll: int) -> Compilation:
    """Evaluate the hooks in rounds, until one reveals nothing new about what they keep."""
    projects = {route.source: Project(unpack(route.source)) for route in routing.routes}
    effects = Effects(tree for project in projects.values() for tree in project.trees.values())
    imports = Trace(_PYTHON, _prelude(), routing, effects, next(iter(projects.values())), unroll, layout=layout)
    classes = {source: hooks.load_class(imports, project) for source, project in projects.items()}
    count = len(routing.routes)
    layout.classes, layout.prefix = [classes[route.source] for route in routing.routes], SHARED if count > 1 else ""
    steps_left = 8 * MAX_STEPS * count
    for _ in range(_MAX_ROUNDS):
        allowed = min(steps_left, MAX_STEPS * count)
        constructed = imports.successor(steps_left=allowed)
        try:
            parameters = hooks.construct(constructed)
            traces = hooks.trace_hooks(constructed, [projects[route.source] for route in routing.routes])
        except Replan:
            continue
        everything = (imports, constructed, *traces.values())
        steps_left -= allowed - everything[-1].steps_left
        if layout.changed:
            continue
        if blockers := {blocker: None for trace in everything for blocker in trace.blockers}:
            return Compilation(blockers=tuple(sorted(blockers, key=lambda one: one.line or 0)[:_MAX_BLOCKERS]))
        return _programs(layout, traces, parameters)
    raise Blocked("What the strategy keeps between bars never takes a fixed form.", "Keep plain numbers in self.vars.")


def _programs(
    layout: Layout, traces: Mapping[tuple[int, str], Trace], parameters: Sequence[tuple[Parameter, ...]]
) -> Compilation:
    required = {local for trace in traces.values() for local in trace.required}
    blocks, names = tidied({key: tuple(trace.block) for key, trace in traces.items()}, required)
    if not routes.UNKNOWN.isdisjoint(walk(tuple(statement for block in blocks.values() for statement in block))):
        raise Blocked("The strategy depends on the run's symbol or exchange.", "Make that choice a hyperparameter.")
    if _size(blocks.values()) / len(parameters) > (_MAX_WRITTEN_OUT if WRITTEN_OUT in layout.marks else _MAX_SIZE):
        raise TooLarge(None)
    state = {name: first for name, first in layout.first_values().items() if name in names}
    crosses = CROSSES in layout.marks
    if crosses:
        parameters = [_united(parameters)] * len(parameters)
    hooks_of: list[dict[str, Block]] = [{} for _ in parameters]
    for (route, hook), block in blocks.items():
        if block or hook != "before":
            hooks_of[route][hook] = block
    programs = tuple(
        Program(own, parameters[route], state, leverage=layout.leverages.get(route))
        for route, own in enumerate(hooks_of)
    )
    return Compilation(programs, (), crosses, frozenset(layout.exchanges))


def _size(blocks: Iterable[Block]) -> int:
    """About how many operations the engine needs. It repeats a shared value, unless that becomes a column."""

    @cache
    def size(node: Node) -> int:
        inline = 1 + sum(map(size, children(node)))
        return min(inline, _COLUMN_SIZE) if stage(node) == "market" else inline

    return sum(size(statement) for block in blocks for statement in block)


def _united(parameters: Sequence[tuple[Parameter, ...]]) -> tuple[Parameter, ...]:
    """A route that runs another's code reads its hyperparameters too, and the tree knows them only by name."""
    united: dict[str, Parameter] = {}
    for parameter in (one for declared in parameters for one in declared):
        if united.setdefault(parameter.name, parameter).default != parameter.default:
            reason = f"Routes that work together have different defaults for the hyperparameter '{parameter.name}'."
            raise Blocked(reason, "Give one of them another name.")
    return tuple(united.values())
