"""Any exception as a failure that a caller can act on: a stable code, the cause and the next step."""

import errno
import logging
import sqlite3
from typing import Any

from pydantic import ValidationError

from fastcore.errors import CodedError, InvalidInput
from fastcore.records import is_damage, needs_repair
from mcp_app.workspace.encoding import plain, shrink
from mcp_app.workspace.models import Data

_LOG = logging.getLogger("jesse-mcp")


class Failure(Data):
    code: str
    message: str
    detail: dict[str, Any]


def error_fields(error: BaseException) -> dict[str, Any]:
    coded = as_coded(error)
    detail = plain(coded.detail)
    shrink(detail, 12_000)
    return {"code": coded.code, "message": plain(coded.message[:3000]), "detail": detail}


def as_coded(error: BaseException) -> CodedError:
    if isinstance(error, CodedError):
        return error
    if is_damage(error):
        return needs_repair(f"The workspace's records are damaged ({error})")
    if _is_disk_full(error):
        message = "The disk is full, so this call was not saved. What was saved before is intact."
        return CodedError("execution_failed", f"{message} Free some space, or run `jesse-mcp prune`, and repeat it.")
    if isinstance(error, MemoryError):
        return CodedError("limit_exceeded", "The server ran out of memory. Ask for a shorter range or less work.")
    _LOG.error("A call failed unexpectedly", exc_info=error)
    message = f"{type(error).__name__}: {error}. The server's log has the traceback; `status` shows its state."
    return CodedError("execution_failed", message, unexpected=True)


def invalid_arguments(error: ValidationError) -> InvalidInput:
    problems = []
    for problem in error.errors(include_url=False)[:8]:
        place = ".".join(map(str, problem["loc"]))[:100]
        if problem["type"] == "missing":
            problems.append(f"'{place}' is required.")
        elif problem["type"] == "value_error":
            problems.append(f"{place}: " * bool(place) + problem["msg"].removeprefix("Value error, "))
        else:
            problems.append(f"{place or 'arguments'}: {problem['msg']}, not {repr(problem['input'])[:60]}.")
    return InvalidInput(" ".join(problems))


def _is_disk_full(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    return isinstance(error, OSError) and (error.errno in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error))
