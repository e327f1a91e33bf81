"""When a competitor's failed request or step is tried again, and after how long a pause."""

import random
from collections.abc import Callable

import anyio
import tenacity

from fastcore.errors import CodedError
from mcp_app.arena.config import Config

_MAX_BACK_OFF = 60.0
_LONGEST_PAUSE = 900.0
_RATE_LIMITED_RETRIES = 8  # three minutes at the default base_delay: limits are mostly counted by the minute


class Passing(Exception):
    """A failure that another attempt may not meet. ``wait`` is the least pause that was asked for, in seconds."""

    def __init__(self, message: str, wait: float = 0.0, is_rate_limit: bool = False) -> None:
        super().__init__(message)
        self.wait, self.is_rate_limit = wait, is_rate_limit


def retrying(config: Config, on_retry: Callable[[str, float], None]) -> tenacity.AsyncRetrying:
    """Return what repeats a coroutine function while it raises ``Passing``."""

    def stop(state: tenacity.RetryCallState) -> bool:
        failure, most = _failure(state), config.max_retries
        most = max(most, _RATE_LIMITED_RETRIES) if most and failure.is_rate_limit else most
        return state.attempt_number > most or failure.wait > _LONGEST_PAUSE

    def pause(state: tenacity.RetryCallState) -> float:
        doubled = min(config.base_delay * 2.0 ** (state.attempt_number - 1), max(_MAX_BACK_OFF, config.base_delay))
        return max(_failure(state).wait, doubled * random.uniform(1, 1.25))  # to part models that share a limit

    def give_up(state: tenacity.RetryCallState) -> None:
        failure = _failure(state)
        if failure.wait > _LONGEST_PAUSE:
            raise CodedError("execution_failed", f"{failure} It asks for a pause of {failure.wait / 60:,.0f} minutes.")
        raise CodedError("execution_failed", f"{failure} Gave up after {state.attempt_number} attempt(s).")

    return tenacity.AsyncRetrying(
        sleep=anyio.sleep,
        retry=tenacity.retry_if_exception_type(Passing),
        stop=stop,
        wait=pause,
        before_sleep=lambda state: on_retry(str(_failure(state)), state.upcoming_sleep),
        retry_error_callback=give_up,
    )


def _failure(state: tenacity.RetryCallState) -> Passing:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Passing)
    return failure
