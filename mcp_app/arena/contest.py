"""Runs every competitor at once, each on a desk of its own."""

import json
import logging
import traceback
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import anyio
from filelock import FileLock, Timeout

from fastcore.errors import CodedError, InvalidInput
from fastcore.times import iso_date
from mcp_app.arena.agents import AgentPlayer
from mcp_app.arena.chat import ChatPlayer
from mcp_app.arena.config import Competitor, Config, load_config
from mcp_app.arena.counting import count_looks, count_strategy
from mcp_app.arena.endpoint import Endpoint
from mcp_app.arena.holding import HoldingPlayer
from mcp_app.arena.keys import Censor
from mcp_app.arena.market import agree_terms
from mcp_app.arena.seat import Seat, Status
from mcp_app.arena.standings import Standing, measure, periods_a_year, ranked, read_steps
from mcp_app.arena.venue import Venue
from mcp_app.desks.desk import Desk
from mcp_app.desks.feed import Feed
from mcp_app.workspace.disk import write_whole
from mcp_app.workspace.settings import DeskSettings, read_config

_NOTE_LENGTH = 4000


class Player(Protocol):
    async def play(self, status: Status) -> str:
        """Trade in one step, and return the reasoning. A step that is played again must fill no order twice."""


class Watcher(Protocol):
    """Is told how an arena goes."""

    def announce(self, text: str) -> None: ...

    def moved(self, competitor: Competitor, status: Status) -> None: ...


@dataclass(frozen=True)
class Outcome:
    config: Config
    terms: DeskSettings
    standings: list[Standing]
    real_names: dict[str, str]  # of a masked market's symbols
    shift: int  # what the mask adds to times


def run_arena(venue: Venue, file: Path, watcher: Watcher) -> Outcome:
    """Run or resume an arena. Ctrl-C ends it early, with the standings so far."""
    config = load_config(file)
    with ExitStack() as stack:
        try:
            config.log_path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(config.log_path / "arena.lock", timeout=0))
        except Timeout:
            raise CodedError("already_exists", f"An arena is running in {config.log_path}. Wait for its end.") from None
        except OSError as error:
            raise InvalidInput(f"log_path {config.log_path} cannot be used as a folder: {error.strerror}.") from None
        terms, censor = agree_terms(venue, config, watcher.announce), Censor(config.models)
        entrants = [_Entrant(venue, config, terms, one, file.parent, censor, watcher) for one in config.models]
        for entrant in entrants:
            stack.enter_context(closing(entrant))

        async def run_all() -> None:
            async with anyio.create_task_group() as group:
                for entrant in entrants:
                    group.start_soon(entrant.run)

        with suppress(KeyboardInterrupt):
            anyio.run(run_all)
        for entrant in entrants:
            entrant.count()
        feed = Feed(venue.facilities, terms, {})
        feed.load()
        closes = all(tape.series.closes for tape in feed.tapes.values() if tape.series)
        standings = [entrant.standing(periods_a_year(terms.timeframe, closes)) for entrant in entrants]
        real_names = {name: tape.symbol for name, tape in feed.tapes.items()} if terms.mask else {}
        return Outcome(config, terms, ranked(standings), real_names, feed.shift)


class _Entrant:
    def __init__(
        self,
        venue: Venue,
        config: Config,
        terms: DeskSettings,
        competitor: Competitor,
        base_folder: Path,
        censor: Censor,
        watcher: Watcher,
    ) -> None:
        self._config, self._competitor, self._base_folder = config, competitor, base_folder
        self._censor, self._watcher = censor, watcher
        self._folder = config.log_path / competitor.signature
        own = competitor.model_dump(include={"strategy", "hyperparameters", "warm_up_candles", "data_timeframes"})
        self._venue, self._settings = venue, terms.model_copy(update=own | {"folder": self._folder})
        self._opened = ExitStack()
        self._has_traded = False
        self._failure: str | None = "It was interrupted."
        self._warnings: list[str] = []
        self._desk: Desk | None = None

    async def run(self) -> None:
        """Play to the end. Whatever goes wrong is this competitor's failure, and no other's."""
        try:
            tools = self._opened.enter_context(self._venue.open_desk(self._competitor.signature, self._settings))
            self._desk = tools.desk
            await self._play(Seat(tools, self._config, self._censor, self._announce))
            self._failure = None
        except CodedError as error:
            self._failure = self._censor(error.message)
        except Exception as error:
            logging.getLogger("jesse-mcp").error("%s", self._censor(traceback.format_exc()))
            self._failure = self._censor(f"{type(error).__name__}: {error}")
        if self._failure:
            self._announce(f"Stopped. {self._failure}")

    def count(self) -> None:
        """Enter it in the ledger as far as it got. Buy-and-hold chooses nothing."""
        kind = self._competitor.kind
        if self._desk and self._has_traded and kind != "buy_and_hold":
            (count_strategy if kind == "strategy" else count_looks)(self._desk, self._venue.ledger)

    def close(self) -> None:
        self._opened.close()

    def standing(self, periods: float) -> Standing:
        standing = Standing(self._competitor, self._failure, warnings=self._warnings)
        try:
            standing.steps = read_steps(self._desk) if self._desk else []
        except (OSError, ValueError, KeyError) as error:
            standing.failure = f"Its records in {self._folder} are damaged ({error}). Delete the folder to start again."
        if standing.steps:
            standing.metrics = measure(standing.steps, periods)
        return standing

    async def _play(self, seat: Seat) -> None:
        status = await seat.status()
        self._check_resumable(seat.desk)
        self._has_traded = True
        self._watcher.moved(self._competitor, status)
        if not status["finished"]:  # a finished model needs no key
            async with self._player(seat) as player:
                while not status["finished"]:
                    note = _shortened(self._censor(await player.play(status))) if player else ""
                    moved = await seat.require("next_step", request_id=f"step-{status['step']}", note=note or None)
                    status = await seat.status() if player or moved["finished"] else moved
                    self._watcher.moved(self._competitor, status)
        self._warnings = list(status.get("warnings", ()))
        if self._competitor.kind == "strategy":
            self._judge_strategy(seat.desk)
        elif self._competitor.kind == "buy_and_hold" and (idle := status["cash"] / self._config.initial_cash) > 0.1:
            self._warnings.append(
                f"{idle:.0%} of its cash stayed idle, because some symbols had no bars or a share cost more than its "
                "part. Raise initial_cash, or leave those out of symbols, for a fair baseline."
            )

    @asynccontextmanager
    async def _player(self, seat: Seat) -> AsyncIterator[Player | None]:
        """A strategy has no player: its desk trades as the clock moves."""
        competitor = self._competitor
        if competitor.kind == "model":
            async with aclosing(Endpoint(competitor, self._config, self._censor)) as endpoint:
                yield ChatPlayer(seat, endpoint)
        elif competitor.kind == "agent":
            yield AgentPlayer(seat, competitor, self._base_folder)
        else:
            yield HoldingPlayer(seat) if competitor.kind == "buy_and_hold" else None

    def _check_resumable(self, desk: Desk) -> None:
        account, feed, competitor = desk.account, desk.feed, self._competitor
        if (reached := account.time - feed.shift - account.finished * feed.step) >= feed.end:
            message = f"It has already traded on {iso_date(reached)}, after end_date."
            raise InvalidInput(f"{message} Put the date back, or choose another log_path.")
        file = self._folder / "competitor.json"
        identity = {"is": competitor.agent_type if competitor.kind == "agent" else competitor.kind}
        identity |= {"basemodel": competitor.basemodel or ""}
        if (earlier := read_config(file)) != identity:
            if earlier and (account.step or account.owned):
                was = earlier.get("basemodel") or earlier.get("is")
                raise InvalidInput(f"Its folder holds the trades of {was}. Give it another signature.")
            write_whole(file, json.dumps(identity).encode())

    def _judge_strategy(self, desk: Desk) -> None:
        account, needed = desk.account, self._competitor.warm_up_candles
        if len(account.stopped) == len(account.instance_starts):
            reason = next(iter(account.stopped.values()))
            raise CodedError("strategy_error", f"{reason} Mend it, and enter it under another signature.")
        held = [int(tape.times.searchsorted(account.start["time"])) for tape in desk.feed.tapes.values()]
        if late := [count for count in held if count < needed]:
            self._warnings.append(
                f"It needs {needed} bars of warm-up, and {len(late)} of {len(held)} symbols have as few as {min(late)} "
                "before the start, so it began late or never. Lower warm_up_candles, or import earlier candles."
            )

    def _announce(self, text: str) -> None:
        self._watcher.announce(f"{self._competitor.name}: {self._censor(text)}")


def _shortened(note: str) -> str:
    half = _NOTE_LENGTH // 2 - 2
    return note.strip() if len(note) <= _NOTE_LENGTH else f"{note[:half]} … {note[-half:]}"
