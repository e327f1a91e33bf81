"""A client of a model's endpoint: one reply a request, with deadlines and retries."""

import json
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import anyio
import httpx

from fastcore.errors import CodedError, InvalidInput
from mcp_app.arena.config import Competitor, Config
from mcp_app.arena.keys import Censor, api_key, base_url
from mcp_app.arena.protocols import CHAT, RESPONSES, Fields, Message, Protocol
from mcp_app.arena.retries import Passing, retrying

_MAX_REPLY_BYTES = 4 << 20
_PASSING_STATUSES = (408, 409, 425, 429)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|maximum number of tokens", re.IGNORECASE)
_NAMES_RESPONSES = re.compile(r"v1\\?/responses|Responses API", re.IGNORECASE)
# Google states a retryDelay such as "37s". OpenAI and Groq write "Please try again in 1m6.5s" or "in 250ms".
_DELAY = re.compile(r"(?:retry_?delay\W{1,9}|(?:try again|retry) in )((?:\d+(?:\.\d+)? ?(?:ms|[hms]))+)", re.IGNORECASE)
_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_ADVICE = {
    401: "Check its key.",
    403: "Check its key.",
    404: "Check basemodel, and openai_base_url, which usually ends in /v1.",
}


class ConversationTooLong(CodedError):
    """The model cannot take in any more of this conversation."""


class _WantsResponses(Exception):
    """The model takes tools only through the Responses API."""


@dataclass(frozen=True)
class Reply:
    message: Message
    tokens: int


class Endpoint:
    def __init__(self, competitor: Competitor, config: Config, censor: Censor) -> None:
        self._config, self._censor = config, censor
        (self._url, self._protocol), key = _address(base_url(competitor)), api_key(competitor)
        self._fields = {**competitor.options, "model": competitor.basemodel}
        self._client = httpx.AsyncClient(
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=None,  # httpx's limits are for each read, which a reply that trickles never meets
            trust_env=self._url.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy for a local server
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def reply(
        self, messages: list[Message], functions: list[Fields], on_retry: Callable[[str, float], None]
    ) -> Reply:
        try:
            return await retrying(self._config, on_retry)(self._ask, messages, functions)
        except _WantsResponses:
            self._protocol = RESPONSES
            return await self.reply(messages, functions, on_retry)

    async def _ask(self, messages: list[Message], functions: list[Fields]) -> Reply:
        url = self._url.copy_with(path=self._url.path.rstrip("/") + self._protocol.path)
        body = json.dumps(self._protocol.request(self._fields, messages, functions)).encode()
        received = bytearray()
        try:
            with anyio.fail_after(self._config.timeout_seconds):
                async with self._client.stream("POST", url, content=body) as response:
                    async for chunk in response.aiter_bytes():
                        received += chunk
                        if len(received) > _MAX_REPLY_BYTES:
                            raise Passing(f"The endpoint's reply is over {_MAX_REPLY_BYTES >> 20} MB.")
        except TimeoutError:
            raise Passing(f"The endpoint gave no reply in {self._config.timeout_seconds:g} s.") from None
        except httpx.HTTPError as error:
            cause = self._brief(str(error) or type(error).__name__)
            raise Passing(f"The connection to {self._url.netloc.decode()} failed: {cause}") from None
        text = received.decode(errors="replace")
        try:
            answer = self._censor(json.loads(text, parse_constant=lambda _: None))
        except (ValueError, RecursionError):
            answer = None
        if not response.is_success:
            raise self._refusal(response, answer, text)
        if (message := self._protocol.message(answer)) is None:
            kind = "chat completion" if self._protocol is CHAT else "response"
            raise Passing(f"The endpoint's reply is no {kind}: {self._brief(_error_text(answer, text))}")
        match answer:
            case {"usage": {"total_tokens": int(tokens)}}:
                return Reply(message, tokens)
        return Reply(message, 0)

    def _refusal(self, response: httpx.Response, answer: Any, text: str) -> Exception:
        status = response.status_code
        message = f"The endpoint answered HTTP {status}: {self._brief(_error_text(answer, text))}"
        if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
            return ConversationTooLong("limit_exceeded", message)
        if status in (400, 404) and self._protocol is CHAT and _NAMES_RESPONSES.search(text):
            return _WantsResponses()
        # Some hosts answer 400 when the model wrote a tool call that they could not parse.
        passes = status in _PASSING_STATUSES or status >= 500 or "tool_use_failed" in text
        if passes and "insufficient_quota" not in text:
            return Passing(message, max(_retry_after(response.headers), _retry_delay(text)), status == 429)
        advice = "A key follows no redirect: give the final address." if response.is_redirect else _ADVICE.get(status)
        return CodedError("execution_failed", f"{message} {advice or ''}".strip())

    def _brief(self, text: str) -> str:
        return (" ".join(self._censor(text).split())[:300] or "(no text)").rstrip(".") + "."


def _address(base: str) -> tuple[httpx.URL, Protocol]:
    # The address is never quoted, since a key may have been put in it.
    try:
        url = httpx.URL(base)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65536:
        raise InvalidInput("Its endpoint is no web address. Write it like https://example.com/v1.")
    if url.userinfo:
        raise InvalidInput("Its endpoint's address holds a password. Pass the key through api_key_env instead.")
    path = url.path.rstrip("/")
    protocol = RESPONSES if path.endswith(RESPONSES.path) else CHAT
    return url.copy_with(path=path.removesuffix(protocol.path)), protocol


def _error_text(answer: Any, text: str) -> str:
    match answer:
        case [dict(first), *_]:  # as Google wraps it
            return _error_text(first, text)
        case {"error": {"message": str(said)}} | {"error": str(said)} | {"message": str(said)} | {"detail": str(said)}:
            return said
    return text if answer is None else json.dumps(answer, ensure_ascii=False)


def _retry_delay(body: str) -> float:
    """The longest pause that an error's body asks for."""
    durations = (re.findall(r"([\d.]+) ?(ms|[hms])", found.lower()) for found in _DELAY.findall(body))
    return max((sum(float(count) * _SECONDS[unit] for count, unit in parts) for parts in durations), default=0.0)


def _retry_after(headers: httpx.Headers) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return seconds
        except ValueError:
            continue
    try:
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
