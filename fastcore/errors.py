"""Errors that carry a stable code, so that callers can branch on the cause."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

__all__ = ["Cancelled", "CodedError", "InvalidInput", "LimitExceeded", "NotFound", "did_you_mean"]


class CodedError(Exception):
    """A failure whose message names the cause and the next step. ``detail`` holds plain JSON values."""

    def __init__(self, code: str, message: str, **detail: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.detail = detail

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self), self.message), self.__dict__


class InvalidInput(CodedError, ValueError):
    def __init__(self, message: str, **detail: Any) -> None:
        super().__init__("invalid_argument", message, **detail)


class NotFound(CodedError):
    def __init__(self, message: str, **detail: Any) -> None:
        super().__init__("not_found", message, **detail)


class LimitExceeded(CodedError):
    def __init__(self, message: str, **detail: Any) -> None:
        super().__init__("limit_exceeded", message, **detail)


class Cancelled(CodedError):
    def __init__(self) -> None:
        super().__init__("cancelled", "The call was cancelled. Repeat it to start again.")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence naming the nearest choice, with a leading space, or nothing if none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=0.55)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
