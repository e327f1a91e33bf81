"""A user's own class as a competitor. It is trusted like the configuration, and runs in the arena's process."""

import asyncio
import copy
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from fastcore.candles import symbol_key
from fastcore.errors import CodedError, InvalidInput, NotFound
from mcp_app.arena.config import Competitor
from mcp_app.arena.retries import Passing, retrying
from mcp_app.arena.seat import ORDERS, Seat, Status
from mcp_app.arena.transcript import Transcript
from mcp_app.arena.venue import Envelope
from mcp_app.workspace.encoding import plain

_IMPORTING = threading.Lock()


class AgentDesk:
    """What an agent's ``step`` is handed. It works until that step ends."""

    def __init__(self, seat: Seat, transcript: Transcript) -> None:
        self._seat, self._transcript, self._step = seat, transcript, transcript.entries[0]["status"]["step"]
        self._refusals = [entry for entry in transcript.entries if "refused" in entry]
        self._loop = asyncio.get_running_loop()
        self._filled: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.closed = False

    def call(self, tool: str, /, **arguments: Any) -> Envelope:
        """Call a desk tool, and return its ``{ok, data, error}``."""
        with self._lock:
            if self.closed:
                raise RuntimeError("This desk belongs to a step that has ended.")
            return asyncio.run_coroutine_threadsafe(self._call(tool, plain(arguments)), self._loop).result()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Envelope:
        """When a step is run again, its nth buy of a symbol is the one that filled before, whatever the amount now.

        An order that was refused before is refused again, so that it does not take the place of one that filled.
        """
        if tool not in ORDERS:
            return await self._seat.call(tool, arguments, "")
        side = self._seat.censor(f"{tool}-{symbol_key(str(arguments.get('symbol'))[:64])}")
        request_id = f"step-{self._step}-{side}-{self._filled[side]}"
        order = self._seat.censor([request_id, arguments.get("amount")])
        for refusal in self._refusals:
            if refusal["refused"] == order:
                self._refusals.remove(refusal)
                return copy.deepcopy(refusal["answer"])
        if earlier := self._seat.desk.book.answered(request_id):
            envelope = {"ok": True, "data": earlier["answer"], "error": None}
        elif not (envelope := await self._seat.call(tool, arguments, request_id))["ok"]:
            self._transcript.add(refused=order, answer=copy.deepcopy(envelope))
        self._filled[side] += envelope["ok"]
        return envelope


class AgentPlayer:
    def __init__(self, seat: Seat, competitor: Competitor, base_folder: Path) -> None:
        self._seat, self._competitor, self._base_folder = seat, competitor, base_folder
        self._agent: Any = None

    async def play(self, status: Status) -> str:
        if self._agent is None:
            self._agent = await self._in_thread(self._build)
        transcript = Transcript(self._seat.desk.folder, status["step"])
        if not transcript.entries:
            transcript.add(status=status)  # so that a step run again starts from what it saw the first time
        return await retrying(self._seat.config, partial(self._seat.note_retry, transcript))(self._attempt, transcript)

    async def _attempt(self, transcript: Transcript) -> str:
        desk, status = AgentDesk(self._seat, transcript), transcript.entries[0]["status"]

        def step() -> str:
            reasoning = self._agent.step(copy.deepcopy(status), desk)
            if inspect.iscoroutine(reasoning):
                reasoning = asyncio.run(reasoning)
            return str(reasoning or "")

        try:
            return await self._in_thread(step)
        except CodedError as error:
            if error.code == "timeout":  # a stalled step may still be running
                raise
            raise Passing(error.message) from None
        finally:
            desk.closed = True

    async def _in_thread(self, work: Callable[[], Any]) -> Any:
        def guarded() -> Any:
            try:
                return work()
            except CodedError:
                raise
            except BaseException as error:  # sys.exit() in one agent must not end the arena
                frames = traceback.extract_tb(error.__traceback__)
                place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
                text = self._seat.censor(f"{type(error).__name__}: {error}")[:500]
                raise CodedError("execution_failed", f"The agent raised {text}{place}.") from None

        seconds = self._seat.config.timeout_seconds
        with anyio.move_on_after(seconds):
            # Its own limiter, since agents that wait for their desks must not use up the desks' threads.
            return await anyio.to_thread.run_sync(guarded, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        raise CodedError("timeout", f"The agent took more than {seconds:g} s. Raise timeout_seconds if it needs to.")

    def _build(self) -> Any:
        competitor = self._competitor
        place, _, name = competitor.agent_type.rpartition(":")
        with _IMPORTING:
            module = self._run_file(place) if place.endswith(".py") else importlib.import_module(place)
        if not callable(getattr(getattr(module, name, None), "step", None)):
            raise InvalidInput(f"{place} has no class {name} with a method step(self, status, desk).")
        given = competitor.model_dump(include={"basemodel", "openai_base_url", "api_key_env"}, exclude_none=True)
        return getattr(module, name)(**given | copy.deepcopy(competitor.options))

    def _run_file(self, place: str) -> Any:
        path, settings = (self._base_folder / Path(place).expanduser()).resolve(), self._seat.desk.facilities.settings()
        if path.is_relative_to(settings.path(settings.jesse.strategies_path)):
            message = "MCP clients can write to the strategies folder, so an agent's class must be kept elsewhere."
            raise CodedError("permission_denied", message)
        if not path.is_file():
            raise NotFound(f"There is no file {path}. A relative path starts at the configuration's folder.")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the modules beside it
        spec = importlib.util.spec_from_file_location(f"arena_agent_{id(self)}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
