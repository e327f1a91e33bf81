"""What a run's figures may hide, as warnings."""

import math

from mcp_app.research.models import Figures, Metrics


def overfitting_warning(
    threshold: float, training: Figures, testing: Figures, places: tuple[str, str] = ("in training", "in testing")
) -> str | None:
    """Say so if a positive training Sharpe falls in testing by more than the operator's threshold."""
    before, after = training.sharpe_ratio, testing.sharpe_ratio
    if not 0 < before < math.inf:
        return None
    if math.isnan(after):
        why = "and nothing was left" if testing.max_drawdown <= -100 else "with too little trading for one"
        return f"Possible overfitting: Sharpe is {before:.2f} {places[0]}, {why} {places[1]}."
    if (fall := 1 - after / before) > threshold:
        by = f" {fall:.0%}," * (after >= 0)
        return f"Possible overfitting: Sharpe falls{by} from {before:.2f} {places[0]} to {after:.2f} {places[1]}."
    return None


def drawdown_doubts(metrics: Metrics, where: str = "") -> list[str]:
    """Say what a run's daily figures hide. ``where`` names its period, as in " in testing"."""
    daily, intrabar = metrics.max_drawdown, metrics.max_drawdown_intrabar
    if intrabar <= -100:
        ruin = f"Equity fell to zero or below{where}."
        return [f"{ruin} An exchange would have liquidated the account, but Jesse trades on."]
    if hides_dips(daily, intrabar):
        sampled = f"Jesse's max_drawdown{where} ({daily:.1f}%) samples once a day."
        return [f"{sampled} Minute by minute it was {intrabar:.1f}%."]
    return []


def hides_dips(sampled: float, intrabar: float) -> bool:
    return intrabar < 1.5 * sampled - 5
