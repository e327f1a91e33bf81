"""Where a model's address and key come from, and how keys are kept out of everything that is written."""

import os
import re
from collections.abc import Iterable
from typing import Any

from fastcore.errors import InvalidInput
from mcp_app.arena.config import Competitor

_HIDDEN = "[hidden]"
_PIECE = 12  # endpoints quote keys cut short, so any run of this many of a key's characters counts as the key
_SHORTEST = 4  # anything shorter is a placeholder, and hiding it would garble replies


def base_url(competitor: Competitor) -> str:
    url = (competitor.openai_base_url or os.environ.get("OPENAI_API_BASE", "")).strip()
    if not url:
        raise InvalidInput("It has no endpoint. Give it openai_base_url, or set OPENAI_API_BASE.")
    return url


def api_key(competitor: Competitor) -> str:
    """Return the key, or nothing if none is named or set: local servers need none."""
    variable = competitor.api_key_env or "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    # A key pasted in place of its variable's name must not be repeated.
    named = variable if re.fullmatch(r"[A-Z]+(_[A-Z0-9]{1,12})*", variable) else "that api_key_env names"
    if competitor.api_key_env and not key:
        raise InvalidInput(f"The environment variable {named} is not set. Set it to the key.")
    if not re.fullmatch(r"[ -~]*", key):
        raise InvalidInput(f"The environment variable {named} holds a character that no key has. Set it again.")
    return key


class Censor:
    """Hides every competitor's key, whoever's text holds it."""

    def __init__(self, competitors: Iterable[Competitor]) -> None:
        variables = {"OPENAI_API_KEY", "JINA_API_KEY", *(one.api_key_env or "" for one in competitors)}
        keys = {os.environ.get(variable, "").strip() for variable in variables}
        self._pieces = {key[start : start + _PIECE] for key in keys for start in range(len(key) - _PIECE + 1)}
        self._words = [re.compile(rf"(?<!\w){re.escape(key)}(?!\w)") for key in keys if _SHORTEST <= len(key) < _PIECE]

    def __call__(self, value: Any) -> Any:
        """Return a JSON value with no key in it, and no character that a desk or a file would refuse."""
        if isinstance(value, str):
            return self._text(value.replace("\0", "").encode(errors="replace").decode())
        if isinstance(value, dict):
            return {self(name): self(item) for name, item in value.items()}
        return [self(item) for item in value] if isinstance(value, list) else value

    def _text(self, text: str) -> str:
        if any(piece in text for piece in self._pieces):
            parts: list[str] = []
            shown_from = 0
            for start in range(len(text)):
                if text[start : start + _PIECE] in self._pieces:
                    if start > shown_from or not parts:
                        parts += [text[shown_from:start], _HIDDEN]
                    shown_from = start + _PIECE
            text = "".join(parts) + text[shown_from:]
        for word in self._words:
            text = word.sub(_HIDDEN, text)
        return text
