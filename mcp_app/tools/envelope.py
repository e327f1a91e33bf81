"""Every answer's form: ``{ok, data, error}``, in strict JSON, under a size cap."""

import dataclasses
import errno
import json
import logging
import math
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from fastcore.errors import CodedError, InvalidInput

MAX_BYTES = 29_000  # leaves room for job_get to wrap an answer and stay under 30 KB
PAGE_BYTES = 24_000
_LOG = logging.getLogger("jesse-mcp")

_WHY_UNDEFINED = {
    "omega_ratio": "no losing day",
    "sortino_ratio": "no losing day",
    "sharpe_ratio": "daily returns do not vary",
    "calmar_ratio": "no drawdown",
    "profit_factor": "no losing trade",
    "ratio_avg_win_loss": "no winning or no losing trade",
    "serenity_index": "Jesse's formula has no finite value here",
}


@dataclass(frozen=True)
class Answer:
    envelope: dict[str, Any]
    images: tuple[bytes, ...] = ()  # PNG or JPEG, outside the size cap


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def size_of(value: Any) -> int:
    return len(to_json(plain(value)).encode())


def plain(value: Any, undefined: dict[str, None] | None = None, name: str = "") -> Any:
    """Return ``value`` as strict JSON values, noting in ``undefined`` the keys whose numbers became null."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        if undefined is not None:
            undefined[name] = None
        return None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item, undefined, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, undefined, name) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist(), undefined, name)
    if dataclasses.is_dataclass(value):
        return plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, undefined, name)
    return plain(str(value))


def success(data: Mapping[str, Any], max_bytes: int = MAX_BYTES) -> Answer:
    """Wrap a tool's data. Its ``_image`` (bytes, or a list of them) travels beside the envelope."""
    data = dict(data)
    images = data.pop("_image", ())
    undefined: dict[str, list[str]] = {}  # each name, and the fields of the data that hold it
    for key in list(data):
        names: dict[str, None] = {}
        data[key] = plain(data[key], names, key)
        for name in names:
            undefined.setdefault(name, []).append(key)
    warnings = list(dict.fromkeys(data.get("warnings") or ()))
    if unexplained := {name: keys for name, keys in undefined.items() if not any(name in one for one in warnings)}:
        warnings.append(_undefined_warning(unexplained))
    if warnings:
        data["warnings"] = warnings
    if cut := _shrink(data, max_bytes - 500):
        note = f"Shortened to fit the size limit: {', '.join(cut)[:200]}. Page with offset and limit, or result_get."
        data["warnings"] = [*data.get("warnings", ()), note]
    return Answer({"ok": True, "data": data, "error": None}, (images,) if isinstance(images, bytes) else tuple(images))


def failure(error: BaseException) -> Answer:
    return Answer({"ok": False, "data": None, "error": error_fields(error)})


def error_fields(error: BaseException) -> dict[str, Any]:
    coded = as_coded(error)
    detail = plain(coded.detail)
    _shrink(detail, 12_000)
    return {"code": coded.code, "message": plain(coded.message[:3000]), "detail": detail}


def as_coded(error: BaseException) -> CodedError:
    if isinstance(error, CodedError):
        return error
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


def page_of(items: Sequence[Any], offset: int, limit: int, max_bytes: int = PAGE_BYTES) -> tuple[list[Any], dict]:
    """Return the items of a page that fit, and its ``total``, ``offset`` and ``next_offset``."""
    shown: list[Any] = []
    for item in items[offset : offset + limit]:
        max_bytes -= size_of(item) + 1
        if max_bytes < 0 and shown:
            break
        shown.append(item)
    stop = offset + len(shown)
    return shown, {"total": len(items), "offset": offset, "next_offset": stop if stop < len(items) else None}


def _undefined_warning(names: dict[str, list[str]]) -> str:
    known = [
        f"{name} ({_WHY_UNDEFINED[name]})"
        + f" in {' and '.join(keys[:4])}" * (keys != [name] and "metrics" not in keys)
        for name, keys in names.items()
        if name in _WHY_UNDEFINED
    ]
    others = [name for name in names if name not in _WHY_UNDEFINED]
    if others:
        known.append(f"{', '.join(others[:12])}{'…' * (len(others) > 12)} (nothing to average, or a zero divisor)")
    return f"Null where undefined: {'; '.join(known)}."


def _is_disk_full(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    return isinstance(error, OSError) and (error.errno in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error))


def _shrink(data: dict[str, Any], max_bytes: int) -> list[str]:
    """Halve the heaviest list or text until ``data`` fits, and name what was cut. Tools page; this is the backstop."""

    def weight(value: Any) -> int:
        return len(to_json(value).encode())

    cut: dict[str, None] = {}
    while weight(data) > max_bytes:
        parent: Any = data
        key: Any = max(data, key=lambda name: weight(data[name]))
        path = key
        while isinstance(node := parent[key], dict | list) and node:
            heaviest = max(node if isinstance(node, dict) else range(len(node)), key=lambda k: weight(node[k]))
            if weight(node[heaviest]) * (8 if isinstance(node, dict) else 2) < weight(node):
                break
            parent, key, path = node, heaviest, f"{path}.{heaviest}"
        if isinstance(node, dict) and len(node) > 1:
            parent[key] = dict(list(node.items())[: len(node) // 2])
        elif isinstance(node, list | str) and len(node) > 1:
            parent[key] = node[: len(node) // 2]
        else:
            del parent[key]
        cut[path[:60]] = None
    return list(cut)
