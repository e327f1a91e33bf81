"""A competitor's place at its desk: an MCP session, with the clock kept out of reach."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcp import ClientSession

from fastcore.errors import CodedError, NotFound, did_you_mean
from mcp_app.arena.config import Config
from mcp_app.arena.keys import Censor
from mcp_app.desks.desk import Desk
from mcp_app.tools.envelope import failure

Envelope = dict[str, Any]
Status = dict[str, Any]

ORDERS = ("buy", "sell")


def offered_tools(config: Config) -> tuple[str, ...]:
    has_news = bool(config.news_path or config.web_news) and not config.mask
    return "get_status", "get_price", "candles_query", *["search_news"] * has_news, "calculate", *ORDERS


@dataclass(frozen=True)
class Seat:
    """Everything that trades goes through ``session``. ``desk`` is for the arena's own book-keeping."""

    session: ClientSession
    desk: Desk
    config: Config
    censor: Censor
    announce: Callable[[str], None]

    async def call(self, tool: str, arguments: dict[str, Any], request_id: str) -> Envelope:
        """Answer a competitor's call. An order gets ``request_id``, whichever it gave, so that it fills only once."""
        offered = offered_tools(self.config)
        if tool == "next_step":
            message = "Only the arena moves the clock, once you have ended your step. Do not retry."
            return failure(CodedError("permission_denied", message, permission=tool)).envelope
        if tool not in offered:
            message = f"There is no tool '{tool[:60]}'.{did_you_mean(tool, offered)} Use {', '.join(offered)}."
            return failure(NotFound(message)).envelope
        own = {"request_id": request_id} if tool in ORDERS else {}
        return await self._send(tool, self.censor(arguments) | own)

    async def require(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """Return the data of the arena's own call, or raise its error."""
        envelope = await self._send(tool, arguments)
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

    async def _send(self, tool: str, arguments: dict[str, Any]) -> Envelope:
        envelope = (await self.session.call_tool(tool, arguments)).structuredContent
        assert envelope is not None
        return envelope
