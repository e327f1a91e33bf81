"""``next_step``: move a replay's clock, or wait for a live one, by some bars or until a time or an event."""

import math
import time
from dataclasses import dataclass, field

from fastcore.errors import InvalidInput
from fastcore.progress import Progress
from fastcore.times import iso_time
from mcp_app.desks.account import Event, Fill
from mcp_app.desks.desk import Desk
from mcp_app.desks.exports import describe_fill
from mcp_app.desks.models import MAX_BARS, FillRow, StepArguments, StepResult, span_of
from mcp_app.desks.state import Refusal

_SHOWN = 20  # of fills, and of events
_POLL_SECONDS = 2.0


@dataclass
class _Move:
    """Where one call is to stop, and what it has passed."""

    bars: int
    until_ms: float  # infinite if no time was asked for
    wants_event: bool
    moved: int = 0
    fills: list[Fill] = field(default_factory=list)
    events: list[str] = field(default_factory=list)

    def take(self, step: Event) -> None:
        fills = [Fill(*fill) for fill in step.get("fills", ())]
        self.moved += 1
        self.fills += fills
        self.events += [f"{fill.symbol}: {'bought' if fill.qty > 0 else 'sold'} at {fill.price:.7g}" for fill in fills]
        self.events += [f"{name}: an entry order was placed" for name in step.get("signals", ())]
        self.events += [f"{name}: the strategy stopped" for name in step.get("stopped", ())]

    def is_over(self, desk: Desk) -> bool:
        has_arrived = self.moved >= self.bars or desk.account.time >= self.until_ms
        return has_arrived or desk.account.finished or (self.wants_event and bool(self.events))


def next_step(args: StepArguments, desk: Desk, progress: Progress) -> StepResult:
    move = _move_of(args)
    is_live = desk.settings.clock == "live"
    if is_live and not (args.request_id and desk.book.answered(args.request_id)):
        _wait(desk, move, args, progress)

    def go() -> StepResult:
        if not is_live:
            _replay(desk, move, args, progress)
        elif args.note:
            desk.record("note", note=args.note)
        return _result(desk, move)

    request = ["next_step", *([move.bars, args.until] if args.bars > 1 or args.until else [])]
    return desk.act(progress, args.request_id, request, StepResult, go)[0]


def _move_of(args: StepArguments) -> _Move:
    bars = MAX_BARS if args.until and "bars" not in args.model_fields_set else args.bars
    if not args.until or args.until.strip().lower() == "event":
        return _Move(bars, math.inf, bool(args.until))
    try:
        return _Move(bars, span_of(args.until)[0], False)
    except InvalidInput as error:
        raise InvalidInput(f'until: {error.message} Or give "event".') from None


def _check(desk: Desk, move: _Move) -> None:
    if move.until_ms <= desk.account.time and not desk.account.finished:
        message = f"The desk's clock is already at {iso_time(desk.quotes.time)}, and it cannot go back."
        raise Refusal("invalid_argument", f"{message} Give a later until.")
    if move.wants_event and move.bars == MAX_BARS and not desk.account.binding:
        message = "No strategy runs on this desk, so no fill or signal can come. Give bars, or a date as until."
        raise Refusal("invalid_argument", message)


def _replay(desk: Desk, move: _Move, args: StepArguments, progress: Progress) -> None:
    _check(desk, move)
    ahead = desk.feed.clocks_ahead(desk.account.time, move.bars, move.until_ms)
    goal = 0 if move.wants_event or len(ahead) < 2 else int(ahead[-1])
    progress.stage("Moving the clock", max(len(ahead), 1))
    deadline = math.inf
    while not move.is_over(desk) and time.monotonic() <= deadline:
        if desk.feed.following(desk.account.time, False) == (desk.account.time + desk.feed.step, True):
            desk.feed.load()  # more candles may have been imported since
        move.take(desk.step(None if move.moved else args.note, goal))
        progress.advance()
        if move.wants_event and move.moved == 1:  # the first step may have had to wait for the compiler
            deadline = time.monotonic() + args.wait_seconds


def _wait(desk: Desk, move: _Move, args: StepArguments, progress: Progress) -> None:
    """Poll a live market. The steps that the desk takes to catch up count as this call's."""
    deadline, (first_step, seen) = time.monotonic() + args.wait_seconds, desk.recorded()
    if desk.account.start:
        with desk.visit(progress):
            if desk.account.step == first_step:
                _check(desk, move)
    while True:
        with desk.visit(progress):
            for event in desk.book.events(seen):
                seen += 1
                if event["action"] == "next_step":
                    move.take(event)
            if move.is_over(desk) or time.monotonic() >= deadline:
                return
        progress.sleep(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0)))


def _result(desk: Desk, move: _Move) -> StepResult:
    result = StepResult(
        **desk.summary().given(),
        advanced=move.moved > 0,
        last_step_profit=desk.account.last_step_profit,
        bars_moved=move.moved,
        fills=[FillRow(**describe_fill(fill)) for fill in move.fills[:_SHOWN]],
        fill_count=len(move.fills),
    )
    if not move.wants_event:
        return result
    waiting = ["No event has come yet. Call next_step again to go on."] * (not move.events and not result.finished)
    return result.replace(events=move.events[:_SHOWN], warnings=result.warnings + waiting)
