"""Brief answers: a sentence, then the few figures that decide, each where the full answer has it."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcp_app.workspace.encoding import size_of

MAX_BYTES = 1400  # the envelope keeps it under 1,500
_EXACT = ("best_parameters", "recommended_parameters", "rules")  # these are passed on to other tools
_ABOUT_THE_FULL_ANSWER = re.compile(r"^Null where|^Shortened to fit| pages (through|that|them)")
_FIGURES = "net_profit_percentage sharpe_ratio max_drawdown"
_HEADLINE = f"total {_FIGURES} win_rate"


@dataclass(frozen=True)
class Brief:
    """``sentence`` reads the answer by dotted paths. ``keeps`` names its fields, each with the members to keep."""

    sentence: str
    keeps: Mapping[str, str]


def _brief(sentence: str, whole: str = "", **parts: str) -> Brief:
    return Brief(sentence, dict.fromkeys(whole.split(), "") | parts)


_SCENARIOS = _brief(
    "Of {num_scenarios:,} scenarios, {profitable_share:.0%} made money and {risk_of_ruin:.1%} were ruined."
    " {confidence_analysis.interpretation.overall}",
    "num_scenarios profitable_share risk_of_ruin drawdown_risk engine",
)
BRIEFS = {
    "candles_import": _brief(
        "Stored {candles_imported:,} new rows in {series_count} series, from {date_range.start} to {date_range.end}.",
        "exchange symbol timeframe candles_imported date_range series_count",
    ),
    "backtest": _brief(
        "{metrics.total} trades returned {metrics.net_profit_percentage:+.1f}%, or {net.net_profit_percentage:+.1f}%"
        " after costs, against {buy_and_hold.total_return:+.1f}% for holding. Sharpe was {metrics.sharpe_ratio:.2f},"
        " and {out_of_sample.sharpe_ratio:.2f} out of sample.",
        "overfitting_warning",
        metrics=_HEADLINE,
        net=_FIGURES,
        out_of_sample=f"total {_FIGURES}",
    ),
    "backtest_batch": _brief(
        "{succeeded} runs succeeded and {failed} failed.",
        "succeeded failed comparison",
        results="name result_id metrics.net_profit_percentage metrics.sharpe_ratio error.message",
    ),
    "screen": _brief(
        "Of {cells:,} cells, {results.0.symbol} at {results.0.timeframe} had the best {objective}, {best:.2f}."
        " The median was {median:.2f}, and {share_profitable:.0%} made money.",
        "median share_profitable best_result_id",
        results="symbol timeframe score metrics.total metrics.net_profit_percentage",
    ),
    "discover": _brief(
        "{conclusion}",
        "candidates_tried stopped",
        finalists="name result_id verdict p_value testing_net.sharpe_ratio",
    ),
    "optimize": _brief(
        "The best of {distinct_trials:,} trials had a Sharpe of {training_metrics.sharpe_ratio:.2f} in training and"
        " {testing_metrics.sharpe_ratio:.2f} in testing.",
        "best_parameters overfitting_warning ranked_by engine",
        training_metrics=f"total {_FIGURES}",
        testing_metrics=f"total {_FIGURES}",
        testing_net=_FIGURES,
    ),
    "walk_forward": _brief(
        "Over {folds} folds, testing returned {out_of_sample_metrics.net_profit_percentage:+.1f}% with a Sharpe of"
        " {out_of_sample_metrics.sharpe_ratio:.2f}; {aggregate_metrics.consistency_score:.0%} of them made money.",
        "recommended_parameters aggregate_metrics overfitting_warning",
        out_of_sample_metrics=_HEADLINE,
        net=_FIGURES,
    ),
    "monte_carlo_trades": _SCENARIOS,
    "monte_carlo_candles": _SCENARIOS,
    "edge_test": _brief("{conclusion}", "p_value significant best_parameters", metrics=_FIGURES),
    "strategy_audit": _brief(
        "{look_ahead_reason} {warm_up.meaning} {break_even.meaning}",
        "look_ahead backtest_id",
        warm_up="sensitive",
        break_even="extra_cost_per_fill",
    ),
    "verdict": _brief("The verdict is {verdict}. {reason}", "verdict evidence p_value trials_counted next_steps"),
    "pairs_scan": _brief(
        "{conclusion}", "pairs_tested pairs_surviving", pairs="symbol1 symbol2 q_value survives half_life"
    ),
    "pairs_analysis": _brief(
        "{symbol1} and {symbol2} have a cointegration p-value of {cointegration.p_value:.3g}, and a half-life of"
        " {spread_analysis.half_life:.0f} bars.",
        "hedge_ratio",
        cointegration="is_cointegrated p_value",
        spread_analysis="current_z_score half_life",
        recommendation="tradeable entry_threshold exit_threshold",
    ),
    "iteration_start": _brief(
        "The baseline's Sharpe is {baseline.training_metrics.sharpe_ratio:.2f} in training. {next_step}",
        "iteration_id targets_met steps_left",
        baseline="result_ids",
    ),
    "iteration_step": _brief(
        "Step {step}: {reason}",
        "iteration_id kept result_ids steps_left stop_reason",
        training_metrics=_FIGURES,
        validation_metrics=_FIGURES,
        verdict="verdict result_id",
    ),
}


def brief(tool: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten the data of an answer. Its warnings are ranked, so the first are the ones to keep."""
    form = BRIEFS[tool]
    short: dict[str, Any] = {"summary": _Sentence().vformat(form.sentence, (), data)[:450]}
    short |= {name: data[name] for name in ("result_id",) if name in data}
    for name, members in form.keeps.items():
        if name in data:
            short[name] = data[name] if name in _EXACT else _picked(data[name], members.split())
    warnings = [one for one in data.get("warnings", ()) if not _ABOUT_THE_FULL_ANSWER.search(one)]
    short["warnings"] = warnings[:3]
    lists = [one for one in short.values() if isinstance(one, list)]
    while size_of(short) > MAX_BYTES - 30 and (longer := [one for one in lists if len(one) > 1]):
        max(longer, key=lambda one: (len(one) > 5, size_of(one[1:]))).pop()
    while size_of(short) > MAX_BYTES - 30:
        del short[
            max(short.keys() - {"summary", "result_id"}, key=lambda name: (name != "warnings", size_of(short[name])))
        ]
    if more := len(warnings) - len(short.get("warnings", ())):
        short["more_warnings"] = more
    return short


def _picked(value: Any, paths: list[str]) -> Any:
    if isinstance(value, list):
        return [_picked(item, paths) for item in value[:10]]
    if isinstance(value, dict):
        names = dict.fromkeys(path.partition(".")[0] for path in paths) or value
        inner = {name: [path.partition(".")[2] for path in paths if path.startswith(f"{name}.")] for name in names}
        return {name: _picked(value[name], inner[name]) for name in names if name in value}
    return float(f"{value:.4g}") if isinstance(value, float) else value


class _Sentence(string.Formatter):
    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[Any, str]:
        value = kwargs
        for name in field_name.split("."):
            value = value and (value[int(name)] if name.isdigit() else value.get(name))
        return value, field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        return "undefined" if value in (None, []) else format(value, format_spec)
