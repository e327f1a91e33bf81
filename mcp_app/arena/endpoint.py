"""A client of the chat-completions protocol: one reply a request, with deadlines and retries."""

import json
import math
import random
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

Message = dict[str, Any]

_MAX_REPLY_BYTES = 4 << 20
_MAX_BACK_OFF = 60.0
_MAX_RETRY_AFTER = 900.0
_PASSING_STATUSES = (408, 409, 425, 429)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|maximum number of tokens", re.IGNORECASE)
_ADVICE = {
    401: "Check its key.",
    403: "Check its key.",
    404: "Check basemodel, and openai_base_url, which usually ends in /v1.",
}


class ConversationTooLong(CodedError):
    """The model cannot take in any more of this conversation."""


class _Passing(Exception):
    """A failure that another attempt may not meet. ``wait`` is the least that the endpoint asks for."""

    def __init__(self, message: str, wait: float = 0.0) -> None:
        super().__init__(message)
        self.wait = wait


@dataclass(frozen=True)
class Reply:
    message: Message
    tokens: int


def back_off(base_delay: float, attempt: int) -> float:
    """Seconds to wait after the failed ``attempt``, from 0. The jitter parts models that share a rate limit."""
    return min(base_delay * 2.0**attempt, max(_MAX_BACK_OFF, base_delay)) * random.uniform(1, 1.25)


class Endpoint:
    def __init__(self, competitor: Competitor, config: Config, censor: Censor) -> None:
        self._config, self._censor = config, censor
        self._url, key = _completions_url(base_url(competitor)), api_key(competitor)
        self._fields = {**competitor.options, "model": competitor.basemodel}
        self._client = httpx.AsyncClient(
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=None,  # httpx's limits are for each read, which a reply that trickles never meets
            trust_env=self._url.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy for a local server
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def reply(self, messages: list[Message], tools: list[Any], on_retry: Callable[[str, float], None]) -> Reply:
        body = json.dumps(self._fields | {"messages": messages, "tools": tools}).encode()
        attempt = 0
        while True:
            try:
                return await self._ask(body)
            except _Passing as failure:
                reason = self._censor(str(failure))
                if attempt >= self._config.max_retries:
                    raise CodedError("execution_failed", f"{reason} Gave up after {attempt + 1} attempt(s).") from None
                if failure.wait > _MAX_RETRY_AFTER:
                    message = f"{reason} It asks for a pause of {failure.wait / 60:,.0f} minutes."
                    raise CodedError("execution_failed", message) from None
                delay = max(failure.wait, back_off(self._config.base_delay, attempt))
            on_retry(reason, delay)
            await anyio.sleep(delay)
            attempt += 1

    async def _ask(self, body: bytes) -> Reply:
        received = bytearray()
        try:
            with anyio.fail_after(self._config.timeout_seconds):
                async with self._client.stream("POST", self._url, content=body) as response:
                    async for chunk in response.aiter_bytes():
                        received += chunk
                        if len(received) > _MAX_REPLY_BYTES:
                            raise _Passing(f"The endpoint's reply is over {_MAX_REPLY_BYTES >> 20} MB.")
        except TimeoutError:
            raise _Passing(f"The endpoint gave no reply in {self._config.timeout_seconds:g} s.") from None
        except httpx.HTTPError as error:
            cause = self._brief(str(error) or type(error).__name__)
            raise _Passing(f"The connection to {self._url.netloc.decode()} failed: {cause}") from None
        text = received.decode(errors="replace")
        try:
            answer = self._censor(json.loads(text, parse_constant=lambda _: None))
        except (ValueError, RecursionError):
            answer = None
        if not response.is_success:
            raise self._refusal(response, answer, text)
        match answer:
            case {"choices": [{"message": dict(message)} as choice, *_]} if choice.get("finish_reason") != "error":
                match answer:
                    case {"usage": {"total_tokens": int(tokens)}}:
                        return Reply(message, tokens)
                return Reply(message, 0)
        raise _Passing(f"The endpoint's reply is no chat completion: {self._brief(_error_text(answer, text))}")

    def _refusal(self, response: httpx.Response, answer: Any, text: str) -> Exception:
        status = response.status_code
        message = f"The endpoint answered HTTP {status}: {self._brief(_error_text(answer, text))}"
        if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
            return ConversationTooLong("limit_exceeded", message)
        # Some hosts answer 400 when the model wrote a tool call that they could not parse.
        passes = status in _PASSING_STATUSES or status >= 500 or "tool_use_failed" in text
        if passes and "insufficient_quota" not in text:
            return _Passing(message, _retry_after(response.headers))
        advice = "A key follows no redirect: give the final address." if response.is_redirect else _ADVICE.get(status)
        return CodedError("execution_failed", f"{message} {advice or ''}".strip())

    def _brief(self, text: str) -> str:
        return (" ".join(self._censor(text).split())[:300] or "(no text)").rstrip(".") + "."


def _completions_url(base: str) -> httpx.URL:
    # The address is never quoted, since a key may have been put in it.
    try:
        url = httpx.URL(base)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65536:
        raise InvalidInput("Its endpoint is no web address. Write it like https://example.com/v1.")
    if url.userinfo:
        raise InvalidInput("Its endpoint's address holds a password. Pass the key through api_key_env instead.")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


def _error_text(answer: Any, text: str) -> str:
    match answer:
        case {"error": {"message": str(said)}} | {"error": str(said)} | {"message": str(said)} | {"detail": str(said)}:
            return said
    return text if answer is None else json.dumps(answer, ensure_ascii=False)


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
