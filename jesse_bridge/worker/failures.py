"""Turn an exception in a worker into an error that names the strategy's line, the cause and the remedy."""

import inspect
import linecache
import re
import traceback
from typing import Any

import jesse.indicators

from fastcore.errors import CodedError, did_you_mean
from fastcore.times import iso_time
from jesse_bridge.strategies.imports import may_hold_secrets
from jesse_bridge.strategies.pitfalls import REMEDIES
from jesse_bridge.worker.loading import ROOT
from jesse_bridge.worker.transcript import TRANSCRIPT

Place = tuple[str, int, str]  # file, line, function


class OutOfTime(BaseException):
    """Not an ``Exception``, so that a strategy's own ``except Exception`` lets it through."""


def explain(error: BaseException, strategy: Any = None) -> CodedError:
    """``strategy`` is the instance that was running, if any."""
    if not _places(error) and error.__context__ and _places(error.__context__):
        error = error.__context__  # Jesse hides some of a strategy's exceptions behind vaguer ones of its own
    kind, text = type(error).__name__, _text(error)
    detail: dict[str, Any] = {"exception": kind}
    places = _places(error) or _hook_place(error, strategy)
    where = ""
    if places:
        file, line, function = places[-1]
        path = file.removeprefix(ROOT)
        detail |= {"line": line, "file": path, "function": function, "source": _source_line(file, line)}
        detail["traceback"] = [
            f"line {line}, in {name}: {_source_line(file, line)}" for file, line, name in places[-6:]
        ]
        of_file = f" of {path}" if _several_files() else ""
        where = f" at line {line}{of_file} (`{detail['source']}`)"
    if strategy is not None:
        detail |= {"time": iso_time(strategy._sightings.app.time), "symbol": strategy._sightings.symbol}
    if logs := TRANSCRIPT.lines()[-8:]:
        detail["logs"] = logs
    if isinstance(error, OutOfTime):
        message = (
            f"The run was stopped after {error.args[0]:g} s{where}. Look for an endless loop, or use a shorter range."
        )
        return CodedError("timeout", message, **detail)
    if isinstance(error, MemoryError):
        message = f"The run used up its memory{where}. Keep less data, or use a shorter range."
        return CodedError("limit_exceeded", message, **detail)
    if route := re.search(r"symbol='(.*)', timeframe='(.*)'", text if kind == "RouteNotFound" else ""):
        symbol = strategy._sightings.run.user_symbols.get(route[1], route[1]) if strategy else route[1]
        detail["data_route"] = {"symbol": symbol, "timeframe": route[2]}
    message = f"{kind}{where}: {text.rstrip('.')}. {_remedy(error, text, detail, strategy)}".replace(": . ", ". ")
    code = "strategy_error" if places or strategy is not None else "execution_failed"
    return CodedError("invalid_strategy" if isinstance(error, SyntaxError) else code, message.strip(), **detail)


def _text(error: BaseException) -> str:
    try:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        return ""
    text = re.sub(r"(Read more|More info|For working examples, visit): \S+", "", text[:2000])
    return " ".join(text.split())[:500].encode(errors="replace").decode()


def _places(error: BaseException) -> list[Place]:
    """The strategy's frames, outermost first."""
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(ROOT):
        return [(str(error.filename), error.lineno or 1, "<module>")]
    codes = ((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
    return [(code.co_filename, line or 1, code.co_name) for code, line in codes if code.co_filename.startswith(ROOT)]


def _hook_place(error: BaseException, strategy: Any) -> list[Place]:
    """Jesse checks signals and orders after the method that gave them has returned, so it is in no traceback."""
    if strategy is None or isinstance(error, OutOfTime | MemoryError):
        return []
    hook = "should_short" if "should_short" in _text(error) else strategy._sightings.last_hook
    code = getattr(getattr(type(strategy), hook, None), "__code__", None)
    return [(code.co_filename, code.co_firstlineno, hook)] if code and code.co_filename.startswith(ROOT) else []


def _several_files() -> bool:
    return sum(name.startswith(ROOT) and bool(entry[0]) for name, entry in linecache.cache.items()) > 1


def _source_line(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()[:160]


def _remedy(error: BaseException, text: str, detail: dict[str, Any], strategy: Any) -> str:
    if route := detail.get("data_route"):
        return (
            f'Add {{"symbol": "{route["symbol"]}", "timeframe": "{route["timeframe"]}"}} to data_routes, '
            "and pass self.exchange to get_candles()."
        )
    if isinstance(error, AttributeError) and error.name:
        if error.obj is jesse.indicators:
            names = [name for name, value in vars(jesse.indicators).items() if inspect.isfunction(value)]
            return f"This Jesse has no such indicator.{did_you_mean(error.name, names)} get_indicators lists them."
        return did_you_mean(error.name, (name for name in dir(error.obj) if not name.startswith("_"))).strip()
    if isinstance(error, ModuleNotFoundError) and may_hold_secrets(error.name or ""):
        return "A project module of that name may hold secrets, so it is never loaded. Move the settings to another."
    if isinstance(error, KeyError) and "hp" in detail.get("source", "") and strategy is not None:
        return f"Declare it in hyperparameters().{did_you_mean(text.strip(chr(39)), map(str, strategy.hp))}"
    subject = f"{type(error).__name__}: {text}"
    return next((remedy for pattern, remedy in REMEDIES if re.search(pattern, subject)), "")
