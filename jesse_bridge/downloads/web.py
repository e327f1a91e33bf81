"""The one HTTP client behind every download: redirection, pacing, timeouts, retries and cancellation."""

import json
import logging
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
import tenacity

from fastcore.errors import CodedError, InvalidInput
from fastcore.progress import Progress
from jesse_bridge.downloads.exchanges import squeeze
from jesse_bridge.downloads.pages import now_ms

SILENCE_SECONDS = 20.0
REPLY_SECONDS = 180.0
BACKOFF_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120.0
ATTEMPTS = 4
RATE_LIMITED_ATTEMPTS = 7  # the waits add up to over a minute, the usual length of a rate window
MAX_REPLY_BYTES = 64 * 2**20

OTHER_WAYS = (
    'Other ways to import: another exchange, source="file" with a path, source="jesse_db", '
    'source="yahoo" or source="alpha_vantage".'
)

_T = TypeVar("_T")
_turns_lock = threading.Lock()
_next_turns: dict[str, float] = {}  # by host, so that simultaneous downloads share one allowance


class Transient(Exception):
    """A failure that asking again may mend. Its text completes a sentence that begins with the service's name."""

    def __init__(self, what_happened: str, rate_limited: bool = False) -> None:
        super().__init__(what_happened)
        self.rate_limited = rate_limited


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise Transient(f"sent a reply that is cut short or is not JSON (HTTP {self.status})") from None


class Web:
    """Requests to one service. ``aliases`` are the keys of ``endpoints`` that redirect it, the closest first."""

    def __init__(
        self,
        name: str,
        endpoints: Mapping[str, str],
        progress: Progress,
        *,
        aliases: Sequence[str] = (),
        interval: float = 0.0,
        secret: str = "",
    ) -> None:
        self.name, self.progress, self.interval, self._secret = name, progress, interval, secret
        by_key = {squeeze(key) or key: str(url) for key, url in endpoints.items()}
        keys = [*map(squeeze, (name, *aliases)), "*"]
        self.base = next((by_key[key].rstrip("/") for key in keys if key in by_key), None)
        if self.base is not None and not re.match(r"https?://[^/]", self.base):
            raise InvalidInput(f"The setting endpoints must give {name} a URL that begins with http:// or https://.")
        self.clock_ms = now_ms()
        """When the last request was made, by our clock or the service's, whichever is behind."""

    def request(
        self, url: str, *, method: str = "GET", headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> Reply:
        """Make one attempt, within ``persist``. A status that means the same at every service raises."""
        if self.base:
            url = self.base + urlsplit(url)._replace(scheme="", netloc="").geturl()
        host = urlsplit(url).netloc
        self._wait_turn(host)
        asked_at = now_ms()
        reply = self._send(method, url, headers or {}, body)
        self.clock_ms = min(asked_at, _http_date_ms(reply.headers.get("date")) or asked_at)
        if reply.status == 451 or (reply.status == 403 and re.search(rb"(?i)country|region", reply.body)):
            raise self.error(
                f"blocks your region (HTTP {reply.status}). {OTHER_WAYS}", status=reply.status, blocked=True
            )
        if reply.status in (408, 418, 429) or reply.status >= 500:
            with _turns_lock:
                _next_turns[host] = max(_next_turns.get(host, 0), time.monotonic() + _retry_after(reply))
            if reply.status in (418, 429):
                raise Transient(f"says that its rate limit is used up (HTTP {reply.status})", rate_limited=True)
            raise Transient(f"is failing (HTTP {reply.status})")
        return reply

    def persist(self, attempt: Callable[[], _T]) -> _T:
        """Repeat ``attempt`` while it raises ``Transient``, waiting twice as long each time."""

        def has_failed_enough(state: tenacity.RetryCallState) -> bool:
            failure = state.outcome and state.outcome.exception()
            is_rate_limited = isinstance(failure, Transient) and failure.rate_limited
            return state.attempt_number >= (RATE_LIMITED_ATTEMPTS if is_rate_limited else ATTEMPTS)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=has_failed_enough,
            wait=tenacity.wait_exponential(BACKOFF_SECONDS),
            sleep=self.progress.sleep,
        )
        try:
            return retrying(attempt)
        except tenacity.RetryError as error:
            last = error.last_attempt
            what_happened = f"{last.exception()}, after {last.attempt_number} attempts"
            raise self.error(f"{what_happened}. Try again later. {OTHER_WAYS}") from None

    def error(self, what_happened: str, code: str = "exchange_error", **detail: Any) -> CodedError:
        return CodedError(code, f"{self.name} {self._hide(what_happened)}", **detail)

    def quote(self, text: object) -> str:
        """Return the service's own words, short and without the key, which some services echo."""
        words = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        return " ".join(self._hide(words).split())[:240]

    def _hide(self, text: str) -> str:
        return re.sub(re.escape(self._secret), "***", text, flags=re.IGNORECASE) if self._secret else text

    def _wait_turn(self, host: str) -> None:
        while True:
            with _turns_lock:
                seconds = _next_turns.get(host, 0) - time.monotonic()
                if seconds <= 0:
                    _next_turns[host] = time.monotonic() + self.interval
                    return
            if seconds > LONGEST_WAIT_SECONDS:
                raise self.error(
                    f"asks for no more requests for {seconds:.0f} seconds. Try again then. {OTHER_WAYS}",
                    retry_after_seconds=round(seconds),
                )
            self.progress.sleep(seconds)

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: str | None) -> Reply:
        """Wait for the reply on another thread, since a blocked socket would notice no cancellation."""
        self.progress.check()
        outcome: Future[Reply] = Future()
        abandoned = threading.Event()

        def receive() -> None:
            try:
                outcome.set_result(self._receive(method, url, headers, body, abandoned))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=receive, name="download", daemon=True).start()
        deadline = time.monotonic() + REPLY_SECONDS
        try:
            while not wait([outcome], timeout=0.05).done:
                self.progress.check()
                if time.monotonic() > deadline:
                    raise Transient(f"took over {REPLY_SECONDS:g} seconds to send one reply")
            return outcome.result()
        except httpx.TimeoutException:
            raise Transient(f"was silent for {SILENCE_SECONDS:g} seconds") from None
        except (httpx.ConnectError, httpx.ProxyError, httpx.InvalidURL) as error:
            raise Transient(f"cannot be reached ({self.quote(error)})") from None
        except httpx.HTTPError:
            raise Transient("sent a reply that is cut short") from None
        finally:
            abandoned.set()

    def _receive(
        self, method: str, url: str, headers: Mapping[str, str], body: str | None, abandoned: threading.Event
    ) -> Reply:
        client = _client(use_proxy=urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"))
        received = bytearray()
        with client.stream(method, url, headers=headers, content=body, timeout=SILENCE_SECONDS) as response:
            for chunk in response.iter_bytes():
                received += chunk
                if abandoned.is_set() or len(received) > MAX_REPLY_BYTES:
                    raise self.error(f"sent over {MAX_REPLY_BYTES // 2**20} MB in one reply. {OTHER_WAYS}")
            return Reply(response.status_code, dict(response.headers), bytes(received))


@cache
def _client(use_proxy: bool) -> httpx.Client:
    logging.getLogger("httpx").addFilter(_holds_no_key)
    # Yahoo answers 429 to the default user agents of HTTP libraries.
    return httpx.Client(trust_env=use_proxy, headers={"User-Agent": "Mozilla/5.0 (compatible; jesse-mcp)"})


def _holds_no_key(record: logging.LogRecord) -> bool:
    """httpx logs every URL, and Alpha Vantage takes its key there."""
    return "apikey=" not in record.getMessage()


def _retry_after(reply: Reply) -> float:
    """The header holds either seconds or a date."""
    value = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    return ((_http_date_ms(value) or 0) - (_http_date_ms(reply.headers.get("date")) or now_ms())) / 1000


def _http_date_ms(value: str | None) -> int | None:
    with suppress(ValueError):
        return int(parsedate_to_datetime(value or "").timestamp() * 1000)
    return None
