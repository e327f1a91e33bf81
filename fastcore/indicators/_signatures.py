"""The parameters and outputs of every indicator of the pinned Jesse. A test keeps the file equal to Jesse."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from fastcore.errors import InvalidInput, did_you_mean
from fastcore.indicators import _ta_lib


@dataclass(frozen=True)
class Signature:
    """How one of Jesse's indicators is called, and what it answers.

    >>> SIGNATURES["macd"].outputs
    ('macd', 'signal', 'hist')
    """

    parameters: Mapping[str, Any]  # defaults in positional order, without the candles and ``sequential``
    outputs: tuple[str, ...] = ("value",)  # the fields of a named tuple, or "value" for a plain number
    sequential: bool | None = False  # the default of Jesse's last parameter; None where there is no such parameter
    series: int = 1  # how many candle arrays it takes
    text_outputs: tuple[str, ...] = ()  # outputs that are words, and so have no column
    whole_outputs: tuple[str, ...] = ()  # those of TA-Lib that are arrays of integers
    at_least_two: tuple[str, ...] = ()  # the periods for which TA-Lib refuses 1


def _signature(facts: dict[str, Any]) -> Signature:
    frozen: dict[str, Any] = {key: tuple(fact) if isinstance(fact, list) else fact for key, fact in facts.items()}
    return Signature(**frozen)


SIGNATURES: Mapping[str, Signature] = {
    name: _signature(facts)
    for name, facts in json.loads(files(__package__).joinpath("_signatures.json").read_text()).items()
}


def signature_of(name: str) -> Signature:
    """Return the signature of one of Jesse's indicators or, under a name such as ``talib.RSI``, of TA-Lib's.

    >>> signature_of("ema").parameters["period"]
    5
    """
    if _ta_lib.is_ta_lib(name):
        return Signature(**_ta_lib.facts(name))
    if name not in SIGNATURES:
        raise InvalidInput(f"Jesse has no indicator '{name}'.{did_you_mean(name, SIGNATURES)}")
    return SIGNATURES[name]


def bind_arguments(name: str, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Name the arguments that follow the candles in a call. Defaults are not filled in.

    Args:
        name: Jesse's name for an indicator.
        positional, keywords: What it is called with.

    >>> bind_arguments("ema", [20], {"source_type": "high"})
    {'period': 20, 'source_type': 'high'}
    """
    parameters = signature_of(name).parameters
    if len(positional) > len(parameters):
        raise InvalidInput(f"{name} takes at most {len(parameters)} arguments ({', '.join(parameters)}).")
    bound = dict(zip(parameters, positional, strict=False))
    for key, value in keywords.items():
        if key not in parameters:
            known = ", ".join(parameters) or "none"
            raise InvalidInput(f"{name} has no parameter '{key}'; it has {known}.{did_you_mean(key, parameters)}")
        if key in bound:
            raise InvalidInput(f"{name} was given '{key}' twice. Pass it by position or by name.")
        bound[key] = value
    return bound
