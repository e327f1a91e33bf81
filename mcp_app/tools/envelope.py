"""Every answer's form: ``{ok, data, error}``, in strict JSON, under a size cap."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcp_app.workspace.encoding import MAX_BYTES, plain, shrink
from mcp_app.workspace.failures import error_fields
from mcp_app.workspace.models import Data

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


def success(result: Data | Mapping[str, Any], max_bytes: int = MAX_BYTES) -> Answer:
    """Wrap a tool's data. Its ``images`` travel beside the envelope."""
    given = result.answered() if isinstance(result, Data) else result
    places = {"result_id": -1, "warnings": 1, "execution_time_ms": 2}
    data = {name: given[name] for name in sorted(given, key=lambda name: places.get(name, 0))}
    images = data.pop("images", ())
    undefined: dict[str, list[str]] = {}  # each name, and the fields of the data that hold it
    for key in list(data):
        names: dict[str, None] = {}
        data[key] = plain(data[key], names, key)
        for name in names:
            undefined.setdefault(name, []).append(key)
    warnings = data.get("warnings", [])
    if unexplained := {name: keys for name, keys in undefined.items() if not any(name in one for one in warnings)}:
        data["warnings"] = [*warnings, _undefined_warning(unexplained)]
    if cut := shrink(data, max_bytes - 500):
        note = f"Shortened to fit the size limit: {', '.join(cut)[:200]}. Page with offset and limit, or result_get."
        data["warnings"] = [*data.get("warnings", ()), note]
    return Answer({"ok": True, "data": data, "error": None}, tuple(images))


def failure(error: BaseException) -> Answer:
    return Answer({"ok": False, "data": None, "error": error_fields(error)})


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
