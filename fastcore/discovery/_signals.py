"""Where each condition holds, as bits. A candidate's signals are then a few ANDs, and need no compilation."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Floats
from fastcore.discovery._candidates import SIGNAL, Candidate, Grammar
from fastcore.discovery._promise import Promise
from fastcore.engine import PreparedMarket
from fastcore.errors import CodedError
from fastcore.progress import Progress
from fastcore.rules import parse_expression

Bits = NDArray[np.uint8]
_CONDITIONS_A_CACHE = 40


class Signals:
    """Row ``2 * n`` of the table is condition ``n`` on every route's traded bars, and the next row is its mirror.

    The engine works the rows out, so they equal what the same text gives in a strategy.
    """

    def __init__(self, grammar: Grammar, market: PreparedMarket, progress: Progress) -> None:
        self._places: dict[str, tuple[slice, int, int]] = {}  # by symbol: its bytes, its warm-up and its bars
        self._has_base, offset = bool(grammar.base), 0
        closes = market._evaluate(parse_expression("close"))
        self.promise = Promise([column for column, _ in closes])
        for (symbol, _), (column, first) in zip(market.routes, closes, strict=True):
            size = -(-len(column) // 8)
            self._places[symbol], offset = (slice(offset, offset + size), first, len(column)), offset + size
        self._table: Bits = np.zeros((0, offset), np.uint8)
        self.extend(grammar, market, progress.advance)

    def extend(self, grammar: Grammar, market: PreparedMarket, after_each: Callable[[], None]) -> None:
        """Work out the conditions that the grammar has gained."""
        known = len(self._table) // 2
        self._table = np.pad(self._table, ((0, 2 * (len(grammar.conditions) - known)), (0, 0)))
        for place, condition in enumerate(grammar.conditions[known:], known):
            if (place - known) % _CONDITIONS_A_CACHE == 0:
                market = market._afresh()
            for row, text in enumerate((condition.rule, condition.mirror), 2 * place):
                if text:
                    self._fill(row, condition.filled(text), grammar, market)
            after_each()

    def _fill(self, row: int, text: str, grammar: Grammar, market: PreparedMarket) -> None:
        rules = grammar.base.rules if grammar.base else {}
        defaults = {
            name: one.get("default", one.get("options", [0])[0])
            for name, one in (rules.get("parameters") or {}).items()
        }
        try:
            columns = market._evaluate(parse_expression(text, rules, "condition"), defaults)
        except CodedError as error:  # Jesse refuses some periods of some indicators: such a condition never holds
            if error.code not in ("strategy_error", "invalid_argument"):
                raise
            return
        for route, ((part, _, _), (column, first)) in enumerate(zip(self._places.values(), columns, strict=True)):
            holds = column != 0
            holds[:first] = False
            self._table[row, part] = np.packbits(holds)
            self.promise.add(row, route, holds)

    def __call__(self, symbol: str, key: str) -> Floats:
        """Return the column of one of ``keys``, for the engine."""
        part, _, bars = self._places[symbol]
        return np.unpackbits(self._bits(key, part), count=bars).astype(np.float64)

    def keys(self, candidate: Candidate) -> dict[str, str]:
        """The values of a template's signal parameters: the rows that must all hold, after a ! if they must not."""
        keys = {}
        for side, mirrored in candidate.sides.items():
            keys[f"{SIGNAL}{side}"] = _key(candidate.conditions, mirrored)
            if signal := candidate.exit.signal:
                first = candidate.conditions[:1]
                keys[f"{SIGNAL}{side}_exit"] = (
                    f"!{_key(first, mirrored)}" if signal == "ends" else _key(first, not mirrored)
                )
        return keys

    def fingerprint(self, candidate: Candidate, fewest: int) -> bytes | None:
        """Equal for candidates that trade alike. None if it has too few signals, or a condition that does nothing."""
        signals = [self._bits(key) for key in self.keys(candidate).values()]
        entries = signals[:: 1 + bool(candidate.exit.signal)]
        if len(entries) == 2 and not self._has_base and (entries[0] & entries[1]).any():
            return None  # when both sides signal, neither enters, so the rule would not do what it says
        if sum(map(_count, entries)) < fewest:
            return None
        conditions, whole = candidate.conditions, signals[0].tobytes()
        for place in range(bool(candidate.exit.signal), len(conditions)) if len(conditions) > 1 else ():
            if self._bits(_key(conditions[:place] + conditions[place + 1 :], False)).tobytes() == whole:
                return None
        rest = repr((candidate.side, *candidate.exit[1:])).encode()
        return hashlib.blake2b(b"".join([rest, *(bits.data for bits in signals)]), digest_size=12).digest()

    def _bits(self, key: str, part: slice = slice(None)) -> Bits:
        rows = [self._table[int(row), part] for row in key.lstrip("!").split()]
        bits: Any = rows[0] if rows else np.full_like(self._table[0, part], 255)
        for row in rows[1:]:
            bits = bits & row
        return ~bits if key.startswith("!") else bits


def _key(conditions: Sequence[int], mirrored: bool) -> str:
    return " ".join([str(2 * place + mirrored) for place in conditions])


def _count(bits: Bits) -> int:
    return int.from_bytes(bits.data).bit_count()
