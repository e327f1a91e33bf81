"""The ways out of a block: running on, return, break and continue, each under the tests that lead to it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from fastcore.tree import Statement
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE
from jesse_bridge.translate.abstract.values import Scalar, Value
from jesse_bridge.translate.blockers import Raised
from jesse_bridge.translate.lower.trace import Env, Trace

Way = Literal["next", "return", "break", "continue"]
_LONG = 10


@dataclass(frozen=True)
class Exit:
    way: Way
    env: Env
    value: Value = NONE
    tests: tuple[Scalar, ...] = ()  # each may be evaluated only if those before it hold


Step = Callable[[], list[Exit]]  # its exits exclude each other, and there are none if it always raises


def onward(trace: Trace) -> list[Exit]:
    return [Exit("next", trace.env)]


def fork(trace: Trace, test: Scalar, then: Step, otherwise: Step) -> list[Exit]:
    answer = trace.decided(test)
    if answer is not None:
        return then() if answer else otherwise()
    first, second = (side[0] if side else [] for side in trace.sides(test, then, otherwise))
    if not (first and second):
        return first or second
    return [*_behind((test,), first), *_behind((scalars.negate(test),), second)]


def chain(trace: Trace, steps: Iterable[Step]) -> list[Exit]:
    """Run steps in turn, each only where the one before ran on. ``steps`` is drawn from only while some path does."""
    left: list[Exit] = []
    tests: tuple[Scalar, ...] = ()
    for step in steps:
        exits = _under(trace, tests, lambda: _with_one_next(trace, step()))  # noqa: B023
        left += _behind(tests, [one for one in exits if one.way != "next"])
        going = next((one for one in exits if one.way == "next"), None)
        if going is None:
            return left
        trace.env, tests = going.env, (*tests, *going.tests)
        if len(tests) > _LONG:
            tests = (trace.settle(scalars.every(*tests), "going"),)
    return [*left, Exit("next", trace.env, tests=tests)]


def renamed(exits: list[Exit], old: Way, new: Way) -> list[Exit]:
    return [replace(one, way=new) if one.way == old else one for one in exits]


def join(trace: Trace, exits: list[Exit]) -> Value:
    """Go on from whichever of the exits was taken, and give its value."""
    if not exits:
        raise Raised
    if len(exits) == 1:
        trace.env = exits[0].env
        return exits[0].value
    test, taken, others = _divided(exits)
    trace.env = {}  # what was known on the last path says nothing about these
    return trace.branch(test, lambda: join(trace, taken), lambda: join(trace, others))


def _divided(exits: list[Exit]) -> tuple[Scalar, list[Exit], list[Exit]]:
    while all(one.tests and one.tests[0].expr is exits[0].tests[0].expr for one in exits if exits[0].tests):
        if not exits[0].tests:
            break
        exits = [replace(one, tests=one.tests[1:]) for one in exits]
    if len(exits) <= _LONG and all(one.tests for one in exits):
        test = exits[0].tests[0]
        taken = [replace(one, tests=one.tests[1:]) for one in exits if one.tests[0].expr is test.expr]
        others = [replace(one, tests=one.tests[1:]) for one in exits if one.tests[0].expr is scalars.negate(test).expr]
        if len(taken) + len(others) == len(exits):
            return test, taken, others
    middle = len(exits) // 2
    return _any_of(exits[:middle]), exits[:middle], exits[middle:]


def _any_of(exits: list[Exit]) -> Scalar:
    return scalars.some(*(scalars.every(*one.tests) for one in exits))


def _behind(tests: tuple[Scalar, ...], exits: list[Exit]) -> list[Exit]:
    return [replace(one, tests=(*tests, *one.tests)) for one in exits]


def _with_one_next(trace: Trace, exits: list[Exit]) -> list[Exit]:
    going = [one for one in exits if one.way == "next"]
    leaving = [one for one in exits if one.way != "next"]
    if len(going) < 2:
        return exits if leaving else [replace(one, tests=()) for one in going]
    tests = (trace.settle(scalars.negate(_any_of(leaving)), "going"),) if leaving else ()

    def joined() -> list[Exit]:
        join(trace, going)
        return onward(trace)

    return [*leaving, *_behind(tests, _under(trace, tests, joined))]


def _under(trace: Trace, tests: tuple[Scalar, ...], step: Step) -> list[Exit]:
    block: list[Statement] = []
    with trace.using(block=block if tests else trace.block):
        try:
            exits = step()
        except Raised:
            exits = []
    trace.emit_if(scalars.every(*tests), block, [])
    return exits
