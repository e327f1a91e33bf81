"""A competitor's place at its desk: its tools, with the clock kept out of reach."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastcore.errors import CodedError, NotFound, did_you_mean
from mcp_app.arena.config import Config
from mcp_app.arena.keys import Censor
from mcp_app.arena.transcript import Transcript
from mcp_app.arena.venue import DeskTools, Envelope
from mcp_app.desks.desk import Desk
from mcp_app.workspace.failures import error_fields

Status = dict[str, Any]

ORDERS = ("buy", "sell")


def offered_tools(config: Config) -> tuple[str, ...]:
    has_news = bool(config.news_path or config.web_news) and not config.mask
    return "get_status", "get_price", "candles_query", *["search_news"] * has_news, "calculate", *ORDERS


def refusal(error: CodedError) -> Envelope:
    return {"ok": False, "data": None, "error": error_fields(error)}


@dataclass(frozen=True)
class Seat:
    tools: DeskTools
    config: Config
    censor: Censor
    announce: Callable[[str], None]

    @property
    def desk(self) -> Desk:
        """For the arena's own book-keeping. Everything that trades goes through the tools."""
        return self.tools.desk

    async def call(self, tool: str, arguments: dict[str, Any], request_id: str) -> Envelope:
        """Answer a competitor's call. An order gets ``request_id``, whichever it gave, so that it fills only once."""
        offered = offered_tools(self.config)
        if tool == "next_step":
            message = "Only the arena moves the clock, once you have ended your step. Do not retry."
            return refusal(CodedError("permission_denied", message, permission=tool))
        if tool not in offered:
            message = f"There is no tool '{tool[:60]}'.{did_you_mean(tool, offered)} Use {', '.join(offered)}."
            return refusal(NotFound(message))
        own = {"request_id": request_id} if tool in ORDERS else {}
        return await self.tools.call(tool, self.censor(arguments) | own)

    async def require(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """Return the data of the arena's own call, or raise its error."""
        envelope = await self.tools.call(tool, arguments)
        if error := envelope["error"]:
            raise CodedError(error["code"], error["message"])
        return envelope["data"]

    async def status(self) -> Status:
        """``get_status``, with all of its pages."""
        status = page = await self.require("get_status")
        while page["next_offset"]:
            page = await self.require("get_status", offset=page["next_offset"])
            status["prices"] |= page["prices"]
            status["messages"] += page["messages"]
        return status | {"next_offset": None}

    def note_retry(self, transcript: Transcript, reason: str, delay: float) -> None:
        transcript.add(retry=reason)
        self.announce(f"{reason} Trying again in {delay:.1f} s.")
