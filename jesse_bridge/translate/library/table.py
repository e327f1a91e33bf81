"""The names outside a strategy that have translations. A new function is one entry, here or in the prelude."""

import ast
import math
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

from fastcore.indicators import SIGNATURES, is_ta_lib
from fastcore.syntax import parse_python
from fastcore.times import TIMEFRAMES
from jesse_bridge.translate.abstract.scalars import const
from jesse_bridge.translate.abstract.values import STRATEGY, Native, Value

# On an object that is not followed, these can change only that object, or write a log.
QUIET_METHODS = (
    "debug",
    "info",
    "warning",
    "error",
    "exception",
    "critical",
    "setLevel",
    "addHandler",
    "setFormatter",
    "append",
    "add",
    "extend",
    "pop",
    "clear",
    "update",
)
USE_NUMPY = "Use ta.* indicators and NumPy slices, such as np.mean(self.candles[-20:, 2])."
_LOGGING = (
    "time.sleep", "icecream.ic", "sys.stdout.flush", "sys.path.append", "sys.path.insert", "numpy.seterr",
    "builtins.print", "pprint.pprint", "jesse.helpers.debug", "jesse.helpers.dump", "jesse.helpers.terminal_debug",
    "jesse.strategies.Strategy.__init__", "jesse.strategies.Strategy.log", "logging.basicConfig", "logging.debug",
    "logging.info", "logging.warning", "logging.error", "logging.exception", "warnings.filterwarnings",
    "warnings.simplefilter", "warnings.warn", "numpy.set_printoptions", "traceback.print_exc",
)  # fmt: skip
_TA_LIB_AVERAGES = ("SMA", "EMA", "WMA", "DEMA", "TEMA", "TRIMA", "KAMA", "MAMA", "T3")
_UNITS = {"m": "MINUTE", "h": "HOUR", "D": "DAY", "W": "WEEK", "M": "MONTH"}
_CONSTANTS: dict[str, Any] = {
    **{f"{module}.{name}": getattr(math, name) for module in ("math", "numpy") for name in ("pi", "e", "inf", "nan")},
    **{"numpy.NaN": math.nan, "numpy.NAN": math.nan, "numpy.Inf": math.inf, "math.tau": math.tau},
    **{"sys.float_info.epsilon": sys.float_info.epsilon, "typing.TYPE_CHECKING": False},
    **{f"jesse.enums.timeframes.{_UNITS[name[-1]]}_{name[:-1]}": name for name in TIMEFRAMES},
    **{f"jesse.enums.sides.{name.upper()}": name for name in ("buy", "sell")},
    **{f"jesse.enums.trade_types.{name.upper()}": name for name in ("long", "short")},
    **{f"jesse.enums.order_types.{name}": name for name in ("MARKET", "LIMIT", "STOP")},
    **{f"talib.MA_Type.{name}": number for number, name in enumerate(_TA_LIB_AVERAGES)},
}
_ALIASES = {
    "jesse.services.cache.cached": "jesse.strategies.cached",
    "jesse.strategies.Strategy.cached": "jesse.strategies.cached",
}

Translation = TypeVar("Translation", bound=Callable[..., Value])
FUNCTIONS: dict[str, Callable[..., Value]] = {}


def translates(*names: str) -> Callable[[Translation], Translation]:
    """Register a translation. It takes the builder and then the call's own arguments, none of them a ``Fork``."""

    def register(translation: Translation) -> Translation:
        FUNCTIONS.update(dict.fromkeys(names, translation))
        return translation

    return register


def primitive(translation: Translation) -> Translation:
    """Register a step that the prelude cannot write in Python, under the name by which it imports it."""
    return translates(f"{translation.__module__}.{translation.__name__}")(translation)


def named(name: str) -> Value:
    name = _ALIASES.get(name, name)
    if match := re.fullmatch(r"jesse\.(?:utils|helpers)\.(np|pd|math|jh)", name):  # what those modules import
        return Native({"np": "numpy", "pd": "pandas", "jh": "jesse.helpers"}.get(match[1], match[1]))
    if name in ("jesse.strategies.Strategy", "jesse.strategies.Strategy.Strategy"):
        return STRATEGY
    return const(_CONSTANTS[name]) if name in _CONSTANTS else Native(name)


@cache
def prelude_trees() -> list[ast.Module]:
    sources = (
        path
        for path in (files(__package__) / "prelude").iterdir()
        if path.name.endswith(".py") and path.name != "__init__.py"
    )
    return [parse_python(path.read_text()) for path in sources]


def is_known(name: str) -> bool:
    indicator = is_ta_lib(name) or (name.startswith("jesse.indicators.") and name.rpartition(".")[2] in SIGNATURES)
    return indicator or name in FUNCTIONS or not isinstance(named(name), Native) or name == "jesse.strategies.cached"


def is_logging(callee: Value) -> bool:
    return isinstance(callee, Native) and (
        callee.name in _LOGGING or callee.name.startswith(("jesse.services.logger.", "jesse.services.notifier."))
    )
