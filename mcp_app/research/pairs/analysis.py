"""One pair in depth, and whether it is worth trading."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

import numpy as np

from fastcore.candles import CandleView
from fastcore.checks import Floats
from fastcore.errors import CodedError, InvalidInput
from fastcore.pairs import (
    Cointegration,
    Stability,
    engle_granger,
    hedge_stability,
    johansen,
    return_correlation,
    rolling_hedge,
)
from fastcore.progress import Progress
from fastcore.times import DAY_MS, iso_date, iso_time, timeframe_minutes
from jesse_bridge.writers.pairs_source import MIN_HEDGE, PairSettings
from mcp_app.research.pairs.models import (
    AnalysisArguments,
    AnalysisResult,
    Correlation,
    EngleGranger,
    HedgeRatio,
    PairCheck,
    Recommendation,
    ScanResult,
    Spread,
)
from mcp_app.research.pairs.prices import LogPrices, default_lookback, read_prices, reverts_alone, spread_series
from mcp_app.research.planning import checked_range
from mcp_app.workspace.results import Results
from mcp_app.workspace.sightings import Sightings

T = TypeVar("T")

_MAX_JOHANSEN_LAGS = 10  # its design matrix is built whole, which minute bars make large
_HALF_LIVES_NEEDED = 20
_SCANS_RECALLED = 20
_FEE_COVER = 2  # not every trade reverts, and there is no slippage in the estimate
_UNITS = {
    "hedge_ratio": "log symbol1 = alpha + log_beta * log symbol2; beta is units of symbol2 per unit of symbol1",
    "mean, std": "of log symbol1 - log_beta * log symbol2 over the whole range; 0.01 is about 1%",
    "half_life": "bars",
    "current_z_score, thresholds": "standard deviations from a fit to the lookback_period bars before",
    "mean_shift": "standard deviations of the earlier spread",
    "correlation": "of log returns: over the whole range, and over its last 30 days",
}


def analyse(
    args: AnalysisArguments,
    view: CandleView,
    results: Results,
    sightings: Sightings,
    default_fee: float,
    progress: Progress,
) -> AnalysisResult:
    start_ms, end_ms, warnings = checked_range(args.start_date, args.end_date, view.cutoff_ms)
    found = [
        view.find(args.exchange, symbol, args.exchange_type, args.timeframe, start_ms, end_ms)
        for symbol in (args.symbol1, args.symbol2)
    ]
    if found[0].symbol == found[1].symbol:
        raise InvalidInput(f"symbol1 and symbol2 are both {found[0].symbol}. Give two different symbols.")
    prices = read_prices(view, found, args.timeframe, start_ms, end_ms, progress)
    for series in found:
        if series.end <= start_ms or series.first >= end_ms:
            wanted = args.model_dump(include={"start_date", "end_date"})
            raise CodedError(
                "candles_missing",
                f"{series.symbol} is cached from {iso_date(series.first)} to {iso_date(series.last)}. "
                "Use those dates, or call candles_import for yours.",
                import_call={"exchange": series.exchange, "symbol": series.symbol, **wanted},
            )
    progress.stage("Testing the pair")
    times, y, x = prices.pair(0, 1)
    test = engle_granger(y, x)
    lookback = args.lookback_period or default_lookback(test.half_life, test.bars)
    if lookback >= test.bars:
        raise InvalidInput(f"lookback_period ({lookback}) must be below the {test.bars} bars that the pair shares.")
    rolling = rolling_hedge(y, x, lookback)

    warnings += _warnings(prices.symbols[0], test, y, len(prices.times), lookback)
    warnings += _failed_scans(results, prices)
    lags = min(max(test.lag, 1), _MAX_JOHANSEN_LAGS)
    second_opinion = _attempt("johansen", lambda: johansen(y, x, lags), warnings)
    stability = _attempt("stability", lambda: hedge_stability(y, x), warnings)
    if stability and not stability.holds:
        why = "its spread moved to another level"
        if not stability.shifted:
            why = f"its spread kept its level but did not clearly revert (p {stability.later_p_value:.2g})"
        warnings.append(f"A hedge fitted on the first 70% of the range did not hold in the rest: {why}.")
    if end_ms - times[-1] > 7 * DAY_MS + timeframe_minutes(args.timeframe) * 120_000:
        warnings.append(f"The shared bars end on {iso_date(times[-1])}, so current_z_score is as of then.")
    passed = test.p_value < args.cointegration_cutoff
    support = bool(second_opinion and second_opinion.is_cointegrated) + bool(stability and stability.holds)
    is_clear = support == 2 and test.p_value < 0.01
    fee = default_fee if args.fee is None else args.fee
    summary = AnalysisResult(
        exchange=prices.exchange,
        symbol1=prices.symbols[0],
        symbol2=prices.symbols[1],
        timeframe=args.timeframe,
        bars=test.bars,
        first_bar=iso_time(times[0]),
        last_bar=iso_time(times[-1]),
        cointegration=EngleGranger(
            is_cointegrated=passed,
            statistic=test.statistic,
            p_value=test.p_value,
            confidence="low" if not (passed and support) else "high" if is_clear else "medium",
            lag=test.lag,
        ),
        johansen=asdict(second_opinion) if second_opinion else None,
        spread_analysis=Spread(
            current_z_score=rolling.z_score[-1],
            mean=test.alpha,
            std=test.spread_std,
            half_life=test.half_life,
            lookback_period=lookback,
        ),
        hedge_ratio=HedgeRatio(alpha=test.alpha, beta=test.beta, log_beta=test.log_beta),
        stability=asdict(stability) if stability else None,
        correlation=Correlation(
            pearson=return_correlation(times, y, x),
            rolling_30d=return_correlation(times, y, x, 30 * DAY_MS),
        ),
        recommendation=_recommendation(
            prices.symbols, test, stability, rolling.spread_std, args.cointegration_cutoff, fee
        ),
        units=_UNITS,
        warnings=warnings,
    )
    sections = {"series": spread_series(times, y - test.log_beta * x, rolling)}
    sightings.add("pairs_analysis", prices.symbols, prices.start_ms, prices.end_ms, key=args.timeframe)
    return summary.replace(result_id=results.save("pairs_analysis", prices.subject(args), summary, sections))


def _attempt(field: str, compute: Callable[[], T], warnings: list[str]) -> T | None:
    try:
        return compute()
    except InvalidInput as error:
        warnings.append(f"{field} is null. {error.message}")
        return None


def _warnings(symbol1: str, test: Cointegration, y: Floats, bars_of_either: int, lookback: int) -> list[str]:
    warnings = []
    if test.bars < bars_of_either:
        warnings.append(f"{bars_of_either - test.bars:,} bars that only one symbol has were left out.")
    if reverts_alone(y):
        warnings.append(f"{symbol1} reverts by itself in this range, so it would pass with any partner.")
    if np.isnan(test.half_life):
        warnings.append("half_life is null because the spread does not decay.")
    elif lookback < 3 * test.half_life:
        warnings.append("lookback_period is under three half-lives, so z-scores follow swings of the spread.")
    return warnings


def _failed_scans(results: Results, prices: LogPrices) -> list[str]:
    """A pair taken from the top of a scan has a small p-value for that reason alone."""
    for scan in results.evidence("pairs_scan", _SCANS_RECALLED):
        about = scan.subject
        if about.exchange == prices.exchange and about.start_ms < prices.end_ms and about.end_ms > prices.start_ms:
            summary = scan.read(ScanResult)
            for row in summary.pairs:
                if {row.symbol1, row.symbol2} == set(prices.symbols) and not row.survives:
                    return [
                        f"This pair did not survive scan {scan.id} (q_value {row.q_value:.2g} among "
                        f"{summary.pairs_tested:,} pairs). If you chose it there, its p-value may be luck."
                    ]
    return []


def _recommendation(
    symbols: list[str], test: Cointegration, stability: Stability | None, rolling_std: Floats, cutoff: float, fee: float
) -> Recommendation:
    rule = PairSettings()
    known = rolling_std[~np.isnan(rolling_std)]
    # The rolling fit is what the strategy sees, and its spread is narrower than the whole range's.
    std = float(np.median(known)) if len(known) else 0.0
    gain, cost = (rule.entry_z_score - rule.exit_z_score) * std, 2 * fee * (1 + abs(test.log_beta))
    slowest = test.bars / _HALF_LIVES_NEEDED
    checks = [
        ("cointegrated", test.p_value < cutoff, f"p is {test.p_value:.3g}; it must be below {cutoff:g}."),
        ("hedged", test.log_beta >= MIN_HEDGE, f"log_beta is {test.log_beta:.3g}; it must be at least {MIN_HEDGE}."),
        (
            "half_life",
            1 <= test.half_life <= slowest,
            f"It must be from 1 bar, to be caught, to {slowest:,.0f}, to recur often enough in this range.",
        ),
        (
            "covers_fees",
            gain > _FEE_COVER * cost,
            f"A trade that reverts earns about {gain:.2%} of the symbol1 leg and its four fills cost {cost:.2%}; "
            f"it must earn {_FEE_COVER} times that.",
        ),
    ]
    if stability:
        moved = f"The later spread's mean moved {stability.mean_shift:.1f} standard deviations; it must stay within 2."
        checks.append(("stable", not stability.shifted, moved))
    sizing = "None: the second leg would hedge nothing."
    if test.log_beta >= MIN_HEDGE and std:
        sizing = (
            f"Against each unit of {symbols[0]}, hold {test.beta:.6g} of {symbols[1]} on the other side. To risk 1% of "
            f"the balance on a stop {rule.stop_distance:g} standard deviations away, the {symbols[0]} leg is "
            f"{0.01 / (rule.stop_distance * std):.0%} of the balance."
        )
    return Recommendation(
        tradeable=all(passed for _, passed, _ in checks),
        entry_threshold=rule.entry_z_score,
        exit_threshold=rule.exit_z_score,
        position_sizing=sizing,
        checks=[PairCheck(name=name, passed=passed, meaning=meaning) for name, passed, meaning in checks],
    )
