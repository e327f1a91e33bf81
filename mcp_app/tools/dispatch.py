"""The one path that every call takes, from any transport or the shell: access, arguments, work, envelope."""

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio
from pydantic import ValidationError

from fastcore.errors import CodedError, InvalidInput, LimitExceeded, NotFound, did_you_mean
from fastcore.progress import Progress
from fastcore.spreading import using_cluster
from mcp_app.research.arguments import LongArguments
from mcp_app.tools import envelope
from mcp_app.tools.app import App
from mcp_app.tools.briefs import brief
from mcp_app.tools.call import Call
from mcp_app.tools.envelope import Answer
from mcp_app.tools.inventory import inventory
from mcp_app.tools.registry import DESK, TOOLSETS, Entry, Prompt, Resource, Tool
from mcp_app.workspace.encoding import MAX_BYTES, plain
from mcp_app.workspace.failures import invalid_arguments
from mcp_app.workspace.models import Arguments, Result

ProgressListener = Callable[[Progress], Awaitable[None]]
T = TypeVar("T")

_MAX_DEPTH = 24
_MAX_CHARACTERS = 2_000_000
_REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Offer:
    """What the operator's flags let one server offer."""

    toolsets: Sequence[str] = TOOLSETS
    read_only: bool = False

    def __post_init__(self) -> None:
        for name in self.toolsets:
            if name not in TOOLSETS:
                raise InvalidInput(f"'{name}' is no toolset.{did_you_mean(name, TOOLSETS)} Use {', '.join(TOOLSETS)}.")


class Dispatcher:
    def __init__(self, app: App, offer: Offer | None = None) -> None:
        self.app = app
        self._offer = offer = offer or Offer()
        # Long tools are of no use without job_get, so the server toolset comes with any other.
        toolsets = {DESK} if app.desk else {"server", *offer.toolsets}
        known = inventory()
        self.tools = {
            tool.name: tool
            for tool in known.tools
            if tool.toolset in toolsets and (tool.read_only or not offer.read_only)
        }
        self.resources = [entry for entry in known.resources if entry.toolset in toolsets and entry.like in self.tools]
        self.prompts = {
            entry.name: entry for entry in known.prompts if entry.toolset in toolsets and entry.like in self.tools
        }

    async def call(
        self, name: str, given: Any, listener: ProgressListener | None = None, *, to_the_end: bool = False
    ) -> Answer:
        """Answer a tool call. Every failure becomes an envelope; only the caller's own cancellation escapes."""
        try:
            tool = self._permitted_tool(name)
            args = _parse(tool, given)
            if tool.is_job:
                return await self._as_job(tool, args, listener, None if to_the_end else args.wait_seconds)
            return await self._in_thread(lambda call: self._answer(tool, args, call.progress), listener)
        except Exception as error:
            return envelope.failure(error)

    def run(self, name: str, given: Any, progress: Progress) -> Result:
        """Do a tool's work in this thread. Return its typed result, or raise its error."""
        tool = self._permitted_tool(name)
        return self._run(tool, _parse(tool, given), progress)

    async def read(self, uri: str) -> dict[str, Any]:
        resource, parts = self._find_resource(uri)
        self.check_permission(resource.like)
        return await self._in_thread(lambda call: envelope.success(resource.body(call, **parts)).envelope["data"])

    async def render(self, name: str, given: Any) -> tuple[Prompt, str]:
        if name not in self.prompts:
            raise NotFound(f"There is no prompt '{name[:60]}'.{did_you_mean(name, self.prompts)}")
        prompt = self.prompts[name]
        self.check_permission(prompt.like)
        args = _parse(prompt, {key: value for key, value in (given or {}).items() if value != ""})
        return prompt, plain(await self._in_thread(lambda call: prompt.body(call, args)))

    def _find_resource(self, uri: str) -> tuple[Resource, dict[str, str]]:
        for resource in self.resources:
            if (parts := resource.match(uri.removesuffix("/"))) is not None:
                return resource, parts
        offered = ", ".join(resource.name for resource in self.resources) or "none"
        raise NotFound(f"This server has no resource '{uri[:100]}'. It offers: {offered}.")

    def _permitted_tool(self, name: str) -> Tool:
        if name in self.tools:
            if name != "status":  # it never fails, so that a broken set-up can be diagnosed
                self.check_permission(name)
            return self.tools[name]
        for tool in inventory().tools:
            if tool.name == name and (tool.toolset == DESK) == bool(self.app.desk):
                flag = "--read-only" if self._offer.read_only and not tool.read_only else "--toolsets"
                raise _denied(name, f"this server was started with {flag}")
        raise NotFound(f"This server has no tool '{name[:60]}'.{did_you_mean(name, self.tools)}")

    def check_permission(self, name: str) -> None:
        if not self.app.permits(name):
            raise _denied(name, "the operator's `permissions` setting does not include it")

    def _run(self, tool: Tool, args: Arguments, progress: Progress) -> Result:
        started = time.perf_counter()
        with using_cluster(self.app.cluster if tool.is_job else None):
            result = tool.body(Call(self.app, progress), args)
        timing = {"execution_time_ms": round((time.perf_counter() - started) * 1000, 1)} if tool.is_job else {}
        return result.model_copy(update=timing)

    def _answer(self, tool: Tool, args: Arguments, progress: Progress) -> Answer:
        try:
            # The server's own tools wrap answers that were already cut to size.
            answer = envelope.success(self._run(tool, args, progress), MAX_BYTES + 900 * (tool.toolset == "server"))
            if isinstance(args, LongArguments) and (args.detail or self.app.settings.detail) == "brief":
                return Answer(answer.envelope | {"data": brief(tool.name, answer.envelope["data"])})
            return answer
        except BaseException as error:  # a Rust panic is no Exception
            return envelope.failure(error)

    async def _in_thread(self, work: Callable[[Call], T], listener: ProgressListener | None = None) -> T:
        call = Call(self.app)
        reporting = asyncio.create_task(_report(call.progress, listener))
        try:
            # Forty calls that wait would use up the shared limiter, which job_cancel and stdio itself need.
            return await anyio.to_thread.run_sync(work, call, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        except anyio.get_cancelled_exc_class():
            call.progress.cancel()
            raise
        finally:
            reporting.cancel()

    async def _as_job(
        self, tool: Tool, args: Arguments, listener: ProgressListener | None, wait: float | None
    ) -> Answer:
        loop, finished = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(finished.set)

        def start() -> tuple[Any, Any]:
            jobs = self.app.jobs
            return jobs, jobs.start(tool.name, self._call_key(tool, args), partial(self._answer, tool, args), wake)

        with anyio.CancelScope(shield=True):
            jobs, job = await anyio.to_thread.run_sync(start)
        if isinstance(job, str):
            return await _follow(lambda: jobs.describe(job), wait)
        reporting = asyncio.create_task(_report(job.progress, listener))
        try:
            with anyio.move_on_after(wait):
                if not job.finished.is_set():
                    await finished.wait()
            if job.finished.is_set():
                return job.answer
            job.detached = True
            return _as_answer(await anyio.to_thread.run_sync(jobs.detach, job))
        finally:
            reporting.cancel()
            jobs.leave(job, wake)

    def _call_key(self, tool: Tool, args: Arguments) -> str:
        """Calls are the same if their arguments are, and the strategies that they name have not been edited."""
        values = args.model_dump(mode="json", exclude={"wait_seconds"})
        files = self.app.strategies
        folders = [files.path(name).parent for name in map(str.strip, _texts(values)) if files.exists(name)]
        edits = [file.stat().st_mtime_ns for folder in folders for file in sorted(folder.glob("*.py"))]
        identity = json.dumps([tool.name, values, edits, self.app.cutoff_ms], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()


def _denied(name: str, why: str) -> CodedError:
    message = f"Permission '{name}' is denied: {why}. Do not retry; only the operator can change this."
    return CodedError("permission_denied", message, permission=name)


def _parse(entry: Entry, given: Any) -> Any:
    if sum(map(len, _texts(given))) > _MAX_CHARACTERS:
        raise LimitExceeded(f"The arguments hold more than {_MAX_CHARACTERS:,} characters. Send less.")
    try:
        args = entry.arguments.model_validate({} if given is None else given)
    except ValidationError as error:
        raise invalid_arguments(error) from None
    for text in _texts(dict(args)):  # again, since some text has been decoded into objects
        if "\0" in text or plain(text) != text:
            raise InvalidInput(f"The text {text[:40]!a} holds a NUL or a broken Unicode character. Remove it.")
    return args


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        raise InvalidInput(f"The arguments are nested more than {_MAX_DEPTH} deep. Flatten them.")
    if isinstance(value, str):
        yield value
    elif isinstance(value, Arguments):
        yield from _texts(dict(value), depth + 1)
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item, depth + 1)


async def _report(progress: Progress, listener: ProgressListener | None) -> None:
    with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):  # the client has gone
        while listener:
            await anyio.sleep(_REPORT_SECONDS)
            await listener(progress)


async def _follow(describe: Callable[[], dict[str, Any]], wait: float | None) -> Answer:
    """Wait for a job that another server runs."""
    deadline = None if wait is None else time.monotonic() + wait
    while (job := await anyio.to_thread.run_sync(describe))["status"] == "running":
        if deadline is not None and time.monotonic() >= deadline:
            break
        await anyio.sleep(_REPORT_SECONDS)
    return _as_answer(job)


def _as_answer(job: dict[str, Any]) -> Answer:
    if result := job.pop("result"):
        return Answer(result)
    if job["status"] != "running":
        raise CodedError("execution_failed", f"The job that this call joined was {job['status']}. Repeat the call.")
    return envelope.success({**job, "next_step": "Call job_get with this job_id to wait for the result."})
