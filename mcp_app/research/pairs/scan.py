"""Rank every pair of an exchange, allowing for how many were tried."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fastcore.candles import CandleView, normalise_symbol
from fastcore.checks import Ints
from fastcore.errors import InvalidInput
from fastcore.pairs import MIN_BARS, Scan, hedge_stability, q_values, rolling_hedge, scan_pairs
from fastcore.progress import Progress
from mcp_app.research.pairs.models import LaterFit, ScanArguments, ScannedPair, ScanResult
from mcp_app.research.pairs.prices import LogPrices, default_lookback, read_prices, reverts_alone, spread_series
from mcp_app.research.planning import checked_range
from mcp_app.research.universes import find_universe, listed_symbols
from mcp_app.workspace.results import Results
from mcp_app.workspace.sightings import Sightings

_SKIPPED_SHOWN = 10
_MOST_PUT_FORWARD = 2_000


def scan(
    args: ScanArguments, view: CandleView, results: Results, sightings: Sightings, progress: Progress
) -> ScanResult:
    start_ms, end_ms, warnings = checked_range(args.start_date, args.end_date, view.cutoff_ms)
    symbols = sorted(map(normalise_symbol, listed_symbols(view, args.symbols or "all", args.exchange)))
    universe = find_universe(view, symbols, args.exchange, args.exchange_type, args.timeframe, start_ms, end_ms)
    if len(universe.found) < 2:
        raise next(iter(universe.missing.values()), None) or InvalidInput(
            f"A scan needs two different symbols and has only {symbols[0]}. Add one with candles_import."
        )
    skipped = [{"symbol": symbol, "reason": error.message} for symbol, error in universe.missing.items()]
    prices = read_prices(view, universe.found, args.timeframe, start_ms, end_ms, progress, args.cpu_cores)
    prices, unusable = _without_unusable(prices)
    names = prices.symbols
    progress.stage("Testing pairs", len(names) * (len(names) - 1) // 2)
    tests = scan_pairs(prices.log_prices, args.cpu_cores, progress)
    skipped += unusable + [{"symbol1": names[i], "symbol2": names[j], "reason": why} for i, j, why in tests.skipped]

    ranking = np.argsort(tests.statistic, kind="stable")  # p-values tie at zero; statistics do not
    table = _table(names, tests, ranking, args)
    survivors = sum(row["survives"] for row in table)
    top = [
        _closer_look(row, prices, tests.first[pair], tests.second[pair])
        for row, pair in zip(table[: args.top], ranking, strict=False)
    ]
    summary = ScanResult(
        exchange=prices.exchange,
        timeframe=args.timeframe,
        symbols_tested=len(names),
        pairs_tested=len(table),
        fdr=args.fdr,
        pairs_surviving=survivors,
        conclusion=_conclusion(tests, survivors, args.fdr),
        pairs=top,
        skipped_count=len(skipped),
        skipped=skipped[:_SKIPPED_SHOWN],
        warnings=warnings + _warnings(top),
    )
    sections = {"pairs": table, "skipped": skipped}
    if table:
        sections["series"] = _series(prices, tests, ranking[0])
    # What it puts forward: the pairs that it shows, and any other that looks cointegrated.
    leading = table[: max(args.top, int((tests.p_value < 0.05).sum()))][:_MOST_PUT_FORWARD]
    pairs = [f"{row['symbol1']},{row['symbol2']}" for row in leading]
    key = f"{args.timeframe} {args.top}"
    sightings.add("pairs_scan", names, prices.start_ms, prices.end_ms, key=key, count=len(table), names=pairs)
    return summary.replace(result_id=results.save("pairs_scan", prices.subject(args), summary, sections))


def _without_unusable(prices: LogPrices) -> tuple[LogPrices, list[dict[str, str]]]:
    """Drop the symbols that no pair could use, so that each is reported once and not once a partner."""
    reasons = {}
    for symbol, row in zip(prices.symbols, prices.log_prices, strict=True):
        observed = row[~np.isnan(row)]
        if len(observed) < MIN_BARS:
            reasons[symbol] = f"too short: it has {len(observed)} bars in the range and the test needs {MIN_BARS}"
        elif observed.min() == observed.max():
            reasons[symbol] = "constant: its price never moves in the range"
    if reasons:
        kept = [row for row, symbol in enumerate(prices.symbols) if symbol not in reasons]
        symbols = [prices.symbols[row] for row in kept]
        prices = replace(prices, symbols=symbols, log_prices=prices.log_prices[kept])
    return prices, [{"symbol": symbol, "reason": reason} for symbol, reason in reasons.items()]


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


def _closer_look(row: dict[str, Any], prices: LogPrices, first: int, second: int) -> ScannedPair:
    _, y, x = prices.pair(first, second)
    later = None
    with suppress(InvalidInput):
        fit = hedge_stability(y, x)
        later = LaterFit(
            holds=fit.holds, later_p_value=round(fit.later_p_value, 4), mean_shift=round(fit.mean_shift, 2)
        )
    return ScannedPair(**row, stability=later, symbol1_reverts_alone=reverts_alone(y))


def _series(prices: LogPrices, tests: Scan, pair: int) -> list[dict[str, Any]]:
    times, y, x = prices.pair(tests.first[pair], tests.second[pair])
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


def _warnings(top: list[ScannedPair]) -> list[str]:
    warnings = []
    if alone := sorted({row.symbol1 for row in top if row.symbol1_reverts_alone}):
        warnings.append(f"These revert by themselves, so they pass with any partner: {', '.join(alone)}.")
    if any(row.stability is None for row in top):
        warnings.append("stability is null where a part of the range is too short or too flat to test.")
    if any(np.isnan(row.half_life) for row in top):
        warnings.append("half_life is null where the spread does not decay.")
    return warnings
