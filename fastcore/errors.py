"""Errors that carry a stable code, so that callers can branch on the cause."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from typing import Any

__all__ = ["Cancelled", "CodedError", "InvalidInput", "LimitExceeded", "NotFound", "did_you_mean"]


class CodedError(Exception):
    """A failure whose message names the cause and the next step.

    Args:
        code: Stable, so that callers can branch on it.
        message: For a person or a model.
        detail: Plain JSON values.

    >>> error = CodedError("timeout", "It took over 5 s. Use a shorter range.", limit=5)
    >>> error.code, error.detail
    ('timeout', {'limit': 5})
    """

    def __init__(self, code: str, message: str, **detail: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.detail = detail

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self), self.message), self.__dict__


class InvalidInput(CodedError, ValueError):
    """An argument is wrong. The message says how to mend it."""

    def __init__(self, message: str, **detail: Any) -> None:
        super().__init__("invalid_argument", message, **detail)


class NotFound(CodedError):
    """Nothing has that name or id."""

    def __init__(self, message: str, **detail: Any) -> None:
        super().__init__("not_found", message, **detail)


class LimitExceeded(CodedError):
    """The work is larger than a stated limit."""

    def __init__(self, message: str, **detail: Any) -> None:
        super().__init__("limit_exceeded", message, **detail)


class Cancelled(CodedError):
    """The caller no longer wants the work."""

    def __init__(self) -> None:
        super().__init__("cancelled", "The call was cancelled. Repeat it to start again.")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence naming a choice that ``word`` misspells or shortens, with a leading space, or nothing.

    Args:
        word: What was given.
        choices: What would have been right.

    >>> did_you_mean("sharp", ["sharpe", "calmar"]), did_you_mean("momentum", ["mean_reversion", "monday"])
    (" Did you mean 'sharpe'?", '')
    """
    by_lower, word = {choice.lower(): choice for choice in choices}, word[:200].lower()
    # A shared ending, such as a quote currency, makes unrelated names look alike.
    stem, _, ending = word.rpartition("-")
    near = [
        one for one in by_lower if not (stem and one.endswith(f"-{ending}")) or _is_near(stem, one[: -len(ending) - 1])
    ]
    nearest = get_close_matches(word, [one for one in near if _is_near(word, one)], n=1, cutoff=0)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""


def _is_near(word: str, choice: str) -> bool:
    shorter, longer = sorted((word, choice), key=len)
    is_part = len(shorter) >= 3 and (longer.startswith(shorter) or shorter in re.split(r"[-_ ]", longer))
    return is_part or sorted(word) == sorted(choice) or SequenceMatcher(None, word, choice).ratio() >= 0.75
