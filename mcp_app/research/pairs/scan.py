"""Rank every pair of an exchange, allowing for how many were tried."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fastcore.candles import Series, normalise_symbol, resolve_exchange
from fastcore.checks import Ints
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.pairs import MIN_BARS, Scan, hedge_stability, q_values, rolling_hedge, scan_pairs
from mcp_app.research.pairs.universe import Universe, default_lookback, load_universe, reverts_alone, spread_series
from mcp_app.research.planning import checked_range
from mcp_app.tools.call import Call
from mcp_app.tools.toolsets.pairs import ScanArguments

_MAX_SYMBOLS = 1000
_SKIPPED_SHOWN = 10


def scan(call: Call, args: ScanArguments) -> dict[str, Any]:
    start_ms, end_ms, warnings = checked_range(args.start_date, args.end_date, call.app.cutoff_ms)
    found, skipped = _find_series(call, args, start_ms, end_ms)
    universe = load_universe(call, found, args.timeframe, start_ms, end_ms, args.cpu_cores)
    universe, unusable = _without_unusable(universe)
    names = universe.symbols
    call.progress.stage("Testing pairs", len(names) * (len(names) - 1) // 2)
    tests = scan_pairs(universe.log_prices, args.cpu_cores, call.progress)
    skipped += unusable + [{"symbol1": names[i], "symbol2": names[j], "reason": why} for i, j, why in tests.skipped]

    ranking = np.argsort(tests.statistic, kind="stable")  # p-values tie at zero; statistics do not
    table = _table(names, tests, ranking, args)
    survivors = sum(row["survives"] for row in table)
    top = [
        row | _closer_look(universe, tests.first[pair], tests.second[pair])
        for row, pair in zip(table[: args.top], ranking, strict=False)
    ]
    summary = {
        "exchange": universe.exchange,
        "timeframe": args.timeframe,
        "symbols_tested": len(names),
        "pairs_tested": len(table),
        "fdr": args.fdr,
        "pairs_surviving": survivors,
        "conclusion": _conclusion(tests, survivors, args.fdr),
        "pairs": top,
        "skipped_count": len(skipped),
        "skipped": skipped[:_SKIPPED_SHOWN],
        "warnings": warnings + _warnings(top),
    }
    sections = {"pairs": table, "skipped": skipped}
    if table:
        sections["series"] = _series(universe, tests, ranking[0])
    return {"result_id": call.app.results.save("pairs_scan", universe.subject(args), summary, sections), **summary}


def _find_series(
    call: Call, args: ScanArguments, start_ms: int, end_ms: int
) -> tuple[list[Series], list[dict[str, str]]]:
    """Return one series a symbol in alphabetical order, and the symbols that have none."""
    view = call.app.candles
    symbols = {normalise_symbol(symbol) for symbol in args.symbols or ()}
    symbols = symbols or {series.symbol for series in view.series(args.exchange)}
    if not symbols:
        cached = ", ".join(sorted({series.exchange for series in view.series()})[:10]) or "none"
        raise CodedError(
            "candles_missing",
            f"No candles of {args.exchange} are cached (cached exchanges: {cached}). "
            "Call candles_import for each symbol, or once for a folder of files.",
        )
    if len(symbols) > _MAX_SYMBOLS:
        raise LimitExceeded(f"{len(symbols):,} symbols are cached and a scan takes {_MAX_SYMBOLS:,}. Pass symbols.")
    found: dict[str, Series] = {}
    missing: dict[str, CodedError] = {}
    for symbol in sorted(symbols):
        try:
            series = view.find(args.exchange, symbol, args.exchange_type, args.timeframe, start_ms, end_ms)
            found[series.symbol] = series
        except CodedError as error:
            if error.code != "candles_missing":
                raise
            missing[symbol] = error
    if len(found) < 2:
        raise next(iter(missing.values()), None) or InvalidInput(
            f"A scan needs two different symbols and has only {next(iter(found))}. Add one with candles_import."
        )
    skipped = [{"symbol": symbol, "reason": error.message} for symbol, error in missing.items()]
    # A brand can stand for a spot and a perpetual market, and a pair cannot straddle them.
    market = _one_market(list(found.values()), args.exchange, args.exchange_type)
    skipped += [
        {"symbol": symbol, "reason": f"cached on {series.exchange}, not on {market}"}
        for symbol, series in found.items()
        if series.exchange != market
    ]
    return [found[symbol] for symbol in sorted(found) if found[symbol].exchange == market], skipped


def _one_market(found: list[Series], exchange: str, exchange_type: str) -> str:
    labels = [series.exchange for series in found]
    meant = resolve_exchange(exchange, exchange_type)
    return meant if meant in labels else max(labels, key=labels.count)


def _without_unusable(universe: Universe) -> tuple[Universe, list[dict[str, str]]]:
    """Drop the symbols that no pair could use, so that each is reported once and not once a partner."""
    reasons = {}
    for symbol, row in zip(universe.symbols, universe.log_prices, strict=True):
        observed = row[~np.isnan(row)]
        if len(observed) < MIN_BARS:
            reasons[symbol] = f"too short: it has {len(observed)} bars in the range and the test needs {MIN_BARS}"
        elif observed.min() == observed.max():
            reasons[symbol] = "constant: its price never moves in the range"
    if reasons:
        kept = [row for row, symbol in enumerate(universe.symbols) if symbol not in reasons]
        symbols = [universe.symbols[row] for row in kept]
        universe = replace(universe, symbols=symbols, log_prices=universe.log_prices[kept])
    return universe, [{"symbol": symbol, "reason": reason} for symbol, reason in reasons.items()]


def _table(names: list[str], tests: Scan, ranking: Ints, args: ScanArguments) -> list[dict[str, Any]]:
    q = q_values(tests.p_value, args.fdr_method)
    columns = {
        "symbol1": np.array(names, dtype=object)[tests.first],
        "symbol2": np.array(names, dtype=object)[tests.second],
        "statistic": tests.statistic,
        "p_value": tests.p_value,
        "q_value": q,
        "survives": q <= args.fdr,
        "beta": tests.beta,
        "log_beta": tests.log_beta,
        "half_life": tests.half_life,
        "bars": tests.bars,
        "lag": tests.lag,
    }
    rows = zip(*(column[ranking].tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _closer_look(universe: Universe, first: int, second: int) -> dict[str, Any]:
    _, y, x = universe.pair(first, second)
    look: dict[str, Any] = {"stability": None, "symbol1_reverts_alone": reverts_alone(y)}
    with suppress(InvalidInput):
        stability = hedge_stability(y, x)
        look["stability"] = {
            "holds": stability.holds,
            "later_p_value": round(stability.later_p_value, 4),
            "mean_shift": round(stability.mean_shift, 2),
        }
    return look


def _series(universe: Universe, tests: Scan, pair: int) -> list[dict[str, Any]]:
    times, y, x = universe.pair(tests.first[pair], tests.second[pair])
    rolling = rolling_hedge(y, x, default_lookback(tests.half_life[pair], len(y)))
    return spread_series(times, y - tests.log_beta[pair] * x, rolling)


def _conclusion(tests: Scan, survivors: int, fdr: float) -> str:
    count = len(tests.p_value)
    if not count:
        return "No pair could be tested; skipped says why. Check the range against candles_available."
    chance = f"{(tests.p_value < 0.05).sum():,} have p < 0.05, where chance alone gives about {count * 0.05:,.1f}."
    if not survivors:
        return (
            f"None of the {count:,} pairs survives a false discovery rate of {fdr:g}. {chance} "
            "The pairs listed are only the closest, and are no evidence of cointegration."
        )
    return (
        f"{survivors:,} of {count:,} pairs survived a false discovery rate of {fdr:g}. {chance} "
        "They were chosen on this range, so backtest them on later dates."
    )


def _warnings(top: list[dict[str, Any]]) -> list[str]:
    warnings = []
    if alone := sorted({row["symbol1"] for row in top if row["symbol1_reverts_alone"]}):
        warnings.append(f"These revert by themselves, so they pass with any partner: {', '.join(alone)}.")
    if any(row["stability"] is None for row in top):
        warnings.append("stability is null where a part of the range is too short or too flat to test.")
    if any(np.isnan(row["half_life"]) for row in top):
        warnings.append("half_life is null where the spread does not decay.")
    return warnings
