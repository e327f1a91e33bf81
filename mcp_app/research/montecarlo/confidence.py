"""Where the original stands among its scenarios: an answer's ``confidence_analysis``."""

import math
from collections.abc import Mapping

import numpy as np

from fastcore.checks import Floats
from mcp_app.research.montecarlo.models import ConfidenceAnalysis, Distribution, Interpretation, Reading

PERCENTILES = {"5th": 5, "25th": 25, "50th": 50, "75th": 75, "95th": 95}
_LEVELS = (2.5, *PERCENTILES.values(), 97.5)
_TIE = 1e-9  # the same trades compounded in another order differ by rounding

# Higher is better for every metric, since drawdowns are negative. Each has a format, and words for the bad side.
_WORDING = {
    "total_return": ("{:.1f}%", "Lower is worse"),
    "max_drawdown": ("{:.1f}%", "More negative is worse"),
    "sharpe_ratio": ("{:.2f}", "Lower is worse"),
    "calmar_ratio": ("{:.2f}", "Lower is worse"),
    "win_rate": ("{:.2f}", "Lower is worse"),
    "total_trades": ("{:.0f}", "Fewer trades are less evidence"),
    "annual_return": ("{:.1f}%", "Lower is worse"),
}


def short(value: float) -> float:
    """Drop the digits that only fill an answer."""
    return float(f"{value:.8g}")


def confidence_analysis(
    original: Mapping[str, float],
    scenarios: Mapping[str, Floats],
    fixed: Mapping[str, str] | None = None,
    caveat: str = "",
) -> tuple[ConfidenceAnalysis, list[str]]:
    """Return the analysis of each metric in ``scenarios``, and warnings. ``fixed`` says why a metric cannot vary.

    A scenario in which a metric is undefined is left out of that metric alone, and ``simulations.count`` shows it.
    """
    metrics, detailed, warnings = {}, [], []
    total = len(next(iter(scenarios.values())))
    reasons = dict(fixed or {})
    if original.get("calmar_ratio", 0) < 0:
        reasons["calmar_ratio"] = "After a loss, a deeper drawdown raises Calmar, so its rank would mislead."
    for name, values in scenarios.items():
        defined = values[np.isfinite(values)]
        metrics[name] = _distribution(original[name], defined, tested=name not in reasons)
        detailed.append(_interpret(name, metrics[name], defined, reasons.get(name)))
        if len(defined) < total or not math.isfinite(original[name]):
            where = f"{total - len(defined):,} of {total:,} scenarios" if len(defined) < total else "the original"
            warnings.append(f"{name} is undefined in {where} (no trades, no drawdown, equal returns or ruin).")
    if untested := [name for name, metric in metrics.items() if metric.p_value is None]:
        warnings.append(f"p_value is null for {', '.join(untested)}: the interpretation of each says why.")

    lucky = [name for name, metric in metrics.items() if metric.is_significant_5pct]
    summary = {
        "num_simulations": total,
        "significant_metrics_5pct": len(lucky),
        "significant_metrics_1pct": sum(metric.is_significant_1pct for metric in metrics.values()),
    }
    unlucky = [entry.metric for entry in detailed if entry.rank == "bottom 5%"]
    overall = f"{_overall(lucky, unlucky, len(metrics) - len(untested), total)} {caveat}".strip()
    interpretation = Interpretation(detailed=detailed, overall=overall)
    return ConfidenceAnalysis(summary=summary, metrics=metrics, interpretation=interpretation), warnings


def _distribution(original: float, values: Floats, tested: bool) -> Distribution:
    p_value = None
    spread, levels = [math.nan] * 4, [math.nan] * len(_LEVELS)
    if len(values):
        tie = _TIE * max(1.0, abs(original))
        lowest, highest = values.min(), values.max()
        with np.errstate(over="ignore"):
            spread = [values.mean(), values.std() if highest - lowest > tie else 0.0, lowest, highest]
        levels = np.percentile(values, _LEVELS).tolist()
        if tested and math.isfinite(original) and max(highest - original, original - lowest) > tie:
            p_value = (1 + int(np.count_nonzero(values >= original - tie))) / (1 + len(values))
    low, *middle, high = map(short, levels)
    simulations = dict(zip(("mean", "std", "min", "max"), map(short, spread), strict=True))
    return Distribution(
        original=original,
        simulations=simulations | {"count": len(values)},
        percentiles=dict(zip(PERCENTILES, middle, strict=True)),
        confidence_intervals={"90%": {"lower": middle[0], "upper": middle[-1]}, "95%": {"lower": low, "upper": high}},
        p_value=p_value,
        is_significant_5pct=p_value is not None and p_value < 0.05,
        is_significant_1pct=p_value is not None and p_value < 0.01,
    )


def _interpret(name: str, metric: Distribution, values: Floats, why_untested: str | None) -> Reading:
    original, p_value = metric.original, metric.p_value
    form, bad_side = _WORDING[name]
    if p_value is None:
        undefined = not (len(values) and math.isfinite(original))
        message = "It is undefined here." if undefined else why_untested or "It is the same in every scenario."
        return Reading(metric=name, significance="not tested", rank=None, message=message)

    tie = _TIE * max(1.0, abs(original))
    beaten = float(np.mean(values < original - tie))
    as_bad = (1 + np.count_nonzero(values <= original + tie)) / (1 + len(values))
    significance = "not significant" if p_value >= 0.05 else f"significant at {1 if p_value < 0.01 else 5}%"
    ranks = {
        "top 5%": p_value < 0.05,
        "bottom 5%": as_bad < 0.05,
        "top 25%": beaten >= 0.75,
        "bottom 25%": as_bad <= 0.25,
    }
    median, poor = (form.format(metric.percentiles[level]) for level in ("50th", "5th"))
    return Reading(
        metric=name,
        significance=significance,
        rank=next((rank for rank, holds in ranks.items() if holds), "middle half"),
        message=f"{bad_side}. The original's {form.format(original)} is above {beaten:.0%} of scenarios. "
        f"The median is {median}; one in twenty is {poor} or below.",
    )


def _overall(lucky: list[str], unlucky: list[str], tested: int, scenarios: int) -> str:
    if not tested:
        return "No metric varies across the scenarios, so they say nothing about luck."
    if scenarios < 20:
        return "Fewer than 20 scenarios cannot show that the original is unusual at 5%."
    sentences = []
    for names, how, count in ((lucky, "favourable in {}: plan for worse", "many"), (unlucky, "poor in {}", "few")):
        if results := [name for name in names if name != "total_trades"]:
            sentences.append(f"The original was unusually {how.format(', '.join(results))}.")
        if "total_trades" in names:
            sentences.append(f"The original made unusually {count} trades.")
    return " ".join(sentences) or "The original is typical of the scenarios."
