"""The indicators of the installed Jesse, read from its source files so that nothing has to be imported or started."""

import ast
import importlib.util
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from fastcore.errors import CodedError
from fastcore.syntax import parse_python

# Jesse has no categories. These are ours; whatever is not named, mostly averages and filters, counts as trend.
_CATEGORIES = {
    "momentum": "acosc ao apo aroonosc bandpass bop cc cci cfo cg cmo dec_osc dpo dti eri fisher fosc gatorosc "
    "high_pass high_pass_2_pole ift_rsi kdj kst lrsi macd mom pfe ppo qstick reflex roc rocp rocr rocr100 roofing rsi "
    "rsmk rsx squeeze_momentum srsi stc stoch stochf trix tsi ultosc voss waddah_attar_explosion willr wt zscore",
    "volatility": "atr beta bollinger_bands bollinger_bands_width chande chop cksp cvi damiani_volatmeter devstop "
    "donchian kaufmanstop keltner kurtosis mab mass mean_ad median_ad natr rvi safezonestop skew stddev trange "
    "ttm_squeeze ui var",
    "volume": "ad adosc efi emv kvo marketfi mfi nvi obv pvi volume vosc vpci vpt vwap vwma vwmacd wad",
}
# Jesse's docstrings give only types and defaults. A pattern over the name, and its meaning; the first match is used.
_MEANINGS = (
    (r"^candles$", "Candle rows, such as self.candles"),
    (r"candles|compare", "The candle rows to compare with"),
    (r"^sequential$", "True gives the whole series; False the last value, from the last warm_up_candles bars"),
    (r"^source_type$", "close, open, high, low, volume, hl2, hlc3 or ohlc4"),
    (r"matype", "Kind of average: 0 SMA, 1 EMA, 2 WMA, 3 DEMA, 4 TEMA; the notes of 'ma' list all"),
    (r"^devtype$", "Kind of deviation: 0 standard, 1 mean absolute, 2 median absolute"),
    (r"^(devup|devdn|nbdev)$", "Number of deviations"),
    (r"mult|^factor$|^scalar$", "Multiplier"),
    (r"^direction$", "long or short"),
    (r"period|length|lookback|window|len$|_bars$|_range$|^displacement$", "Number of bars"),
)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: Any
    required: bool
    description: str

    @property
    def counts_bars(self) -> bool:
        return self.description == "Number of bars"


@dataclass(frozen=True)
class Indicator:
    name: str
    title: str
    category: str
    parameters: tuple[Parameter, ...]  # in positional order, candles first
    outputs: tuple[str, ...]  # the fields of the named tuple that it returns; none for a plain value
    returns: str
    notes: str


@cache
def indicators() -> dict[str, Indicator]:
    spec = importlib.util.find_spec("jesse")
    if not spec or not spec.origin:
        raise CodedError("execution_failed", "Jesse is not installed beside this server. Install the package again.")
    folder = Path(spec.origin).parent / "indicators"
    found = {}
    for node in parse_python((folder / "__init__.py").read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.level == 1:
            module = parse_python((folder / f"{node.module}.py").read_bytes())
            functions = {each.name: each for each in module.body if isinstance(each, ast.FunctionDef)}
            for alias in node.names:
                if alias.name in functions:
                    name = alias.asname or alias.name
                    found[name] = _describe(name, functions[alias.name], module)
    return dict(sorted(found.items()))


def _describe(name: str, function: ast.FunctionDef, module: ast.Module) -> Indicator:
    lines = [line.strip() for line in (ast.get_docstring(function) or name).replace("\\_", "_").splitlines()]
    title, *notes = [line for line in lines if line and not line.startswith((":", "@"))] or [name]
    arguments = function.args.args
    defaults = [None] * (len(arguments) - len(function.args.defaults)) + function.args.defaults
    parameters = tuple(_parameter(argument, default) for argument, default in zip(arguments, defaults, strict=True))
    outputs = _tuple_fields(function, module)
    plain = ast.unparse(function.returns) if function.returns else "float"
    returns = f"named tuple ({', '.join(outputs)})" if outputs else re.sub(r"Union\[(.*), (.*)\]", r"\1 | \2", plain)
    category = next((category for category, names in _CATEGORIES.items() if name in names.split()), "trend")
    return Indicator(name, title, category, parameters, outputs, returns, "\n".join(notes))


def _parameter(argument: ast.arg, default: ast.expr | None) -> Parameter:
    value = ast.literal_eval(default) if default else None
    kind = (
        ast.unparse(argument.annotation) if argument.annotation else type(value).__name__ if default else "np.ndarray"
    )
    meanings = (meaning for pattern, meaning in _MEANINGS if re.search(pattern, argument.arg))
    return Parameter(argument.arg, kind, value, not default, next(meanings, f"The formula's {argument.arg}"))


def _tuple_fields(function: ast.FunctionDef, module: ast.Module) -> tuple[str, ...]:
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("namedtuple"), [_, fields])) if name in used:
                return tuple(ast.literal_eval(fields))
    return ()
