"""Values as strict JSON, and pages of them that fit in an answer."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from mcp_app.workspace.models import Data

T = TypeVar("T")

MAX_BYTES = 29_000  # leaves room for job_get to wrap an answer and stay under 30 KB
PAGE_BYTES = 24_000


class Paging(TypedDict):
    total: int
    offset: int
    next_offset: int | None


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
    if isinstance(value, Data):
        value = value.given()
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item, undefined, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, undefined, name) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist(), undefined, name)
    if dataclasses.is_dataclass(value):
        return plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, undefined, name)
    return plain(str(value))


def page_of(items: Sequence[T], offset: int, limit: int, max_bytes: int = PAGE_BYTES) -> tuple[list[T], Paging]:
    """Return the items of a page that fit, and its ``total``, ``offset`` and ``next_offset``."""
    shown: list[T] = []
    for item in items[offset : offset + limit]:
        max_bytes -= size_of(item) + 1
        if max_bytes < 0 and shown:
            break
        shown.append(item)
    stop = offset + len(shown)
    return shown, {"total": len(items), "offset": offset, "next_offset": stop if stop < len(items) else None}


def shrink(data: dict[str, Any], max_bytes: int) -> list[str]:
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


def stored_json(value: Any) -> str:
    """Unlike an answer, what is stored keeps its NaN."""
    return json.dumps(
        value, separators=(",", ":"), default=lambda one: one.given() if isinstance(one, Data) else one.tolist()
    )
