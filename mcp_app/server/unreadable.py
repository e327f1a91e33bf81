"""Requests that the MCP SDK cannot parse, and would leave with no answer."""

import json
import re

from mcp import types
from pydantic import ValidationError

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_ID = re.compile(r'"id"\s*:\s*(-?\d{1,18}\b|"[ !#-\[\]-~]{1,200}")')


def without_lone_surrogates(message: str) -> str:
    """A client that cuts text inside an emoji sends half of it. As a NUL, it gets the tool's own refusal."""
    if not _ESCAPED_SURROGATE.search(message):
        return message
    try:
        return _LONE_SURROGATE.sub(r"\\u0000", json.dumps(json.loads(message), ensure_ascii=False))
    except (ValueError, RecursionError):
        return message


def parse_error(error: ValidationError) -> types.JSONRPCError | None:
    """Return the answer to a line that is not JSON, or is nested too deep, if an id can be made out in it."""
    problem = error.errors()[0]
    if problem["type"] != "json_invalid" or not (found := _ID.search(str(problem["input"]))):
        return None
    cause = types.ErrorData(code=types.PARSE_ERROR, message=problem["msg"])
    return types.JSONRPCError(jsonrpc="2.0", id=found[1][1:-1] if found[1][0] == '"' else int(found[1]), error=cause)
