"""The checks on the open dates. Each says what it measured and what would settle it, so that it can be argued with."""

import math
from dataclasses import dataclass

from fastcore.verdicts._evidence import Evidence
from fastcore.verdicts._performance import FEWEST_DAYS, Performance
from fastcore.verdicts._selection import SIGNIFICANCE, Attempts, chance_of_best, hurdle

FEWEST_TRADES = 30
_LONGEST_WAIT = 20 * 365
_NEARLY_ALL = 0.9  # of its Sharpe ratio: if so much is its own, the market is not what it earns


@dataclass(frozen=True)
class Check:
    """One test of a strategy, with its meaning in that strategy's own numbers."""

    name: str
    value: float | str | None
    passed: bool | None  # None if it could not run
    meaning: str
    required: bool = True  # for `supported`
    remedy: str = ""  # what would settle it, unless it passed

    @property
    def status(self) -> str:
        return "skipped" if self.passed is None else "passed" if self.passed else "failed"


def enough_trades(evidence: Evidence, later: Performance | None) -> Check:
    whole, fewest = evidence.whole, max(FEWEST_TRADES, evidence.fewest_trades)
    shortfall = max(fewest / max(whole.trades, 1), FEWEST_DAYS / max(whole.days, 1))
    meaning = f"{whole.trades:,} trades in {whole.days:,} days; it takes {fewest} trades and {FEWEST_DAYS} days."
    if later:
        shortfall = max(shortfall, evidence.fewest_trades / max(later.trades, 0.5))
        meaning += f" {later.trades:,} were out of sample, where it takes {evidence.fewest_trades}."
    remedy = f"Run it over a longer range: at this pace, about {math.ceil(shortfall * whole.days):,} days."
    if not whole.trades:
        remedy = "Make it trade: the backtest's warnings say why it did not."
    return Check("enough_trades", whole.trades, shortfall <= 1, meaning, remedy=remedy)


def look_ahead(evidence: Evidence) -> Check:
    state, meaning, look = evidence.look_ahead, evidence.look_ahead_reason, evidence.holdout
    remedy = "Make the strategy depend only on candles that have closed, with no random numbers; see strategy_audit."
    if look and look.own and look.look_ahead != "clean" and state != "found" and look.performance:
        state, meaning = look.look_ahead, f"In the holdout, the test for look-ahead answered '{look.look_ahead}'."
    elif state != "found" and evidence.execution and evidence.execution.bars_show_future:
        state = "inconclusive"
        meaning = "These candles show the future: each closes at its open, and its high and low cover the next move."
        remedy = "Import these candles again, which repairs them, or from another source. Then repeat the run."
    return Check("look_ahead", state, {"clean": True, "found": False}.get(state), meaning, remedy=remedy)


def out_of_sample_profit(evidence: Evidence, required: bool) -> Check:
    if (later := evidence.out_of_sample) is None:
        remedy = "Run backtest or walk_forward, or optimize with a testing period that the winner can trade."
        return Check("out_of_sample_profit", None, None, "The result has no out-of-sample run.", required, remedy)
    remedy = (
        "Only a profit on later dates, with the strategy unchanged, would settle it. Tuning it until the testing "
        "period looks good only makes that period training."
    )
    meaning = f"Out of sample, {spoken(later)}."
    return Check("out_of_sample_profit", later.total_return, later.total_return > 0, meaning, remedy=remedy)


def execution(evidence: Evidence) -> Check:
    fills, net = evidence.execution, evidence.whole.total_return
    if fills is None:
        return Check("execution", None, None, "Its costs were not measured.", remedy="Ask for the verdict again.")
    meaning = f"Jesse shows {fills.gross_return:+,.1f}%, and {net:+,.1f}% is left after slippage and funding."
    remedy = "It must earn more than it costs to trade: trade less often, or for larger moves."
    if too_kind := fills.wary_return is not None and fills.wary_return <= 0 < net:
        meaning += f" At the default costs, or the spread that its closes suggest, it makes {fills.wary_return:+,.1f}%."
        remedy = "Import minute candles, which measure the spread, and leave `costs` out. Or trade for larger moves."
    if fills.ambiguous_trades:
        meaning += f" In {fills.ambiguous_trades:,} trades a bar hid the order of its prices, so the worse was taken."
        remedy = "Import finer candles, which show the order of prices inside a bar, or widen the stop and target."
    if fills.ruined:
        meaning += " Equity reached zero, if only inside a bar, so an exchange would have closed the account."
        remedy = "Trade a smaller size, or with a stop, so that no bar can take the account."
    return Check("execution", net, net > 0 and not (fills.ruined or too_kind), meaning, remedy=remedy)


def whole_ledger(evidence: Evidence, required: bool) -> list[Check]:
    if not evidence.ledger_lost:
        return []
    meaning = "The ledger was lost with no backup, so what was tried on these dates before that cannot be counted."
    remedy = "Test it unchanged on dates after the loss, or on a sealed holdout that was never used."
    return [Check("whole_ledger", None, False, meaning, required, remedy)]


def unseen_dates(evidence: Evidence, required: bool) -> list[Check]:
    whole, unseen = evidence.whole, evidence.unseen
    if unseen is None:
        return []
    meaning = (
        f"The prices of {whole.days - unseen.days:,} of its {whole.days:,} days were explored before it was written, "
        f"and one query can try a million ideas. That leaves {unseen.days:,} days and {unseen.trades:,} trades to test "
        f"it on; it takes {FEWEST_DAYS} and {evidence.fewest_trades}."
    )
    remedy = (
        "Run it unchanged on dates that no query has read: candles imported later, or a sealed holdout. Next time, "
        "explore with candles_query(end_date=…) and keep the dates after it for the test."
    )
    passed = unseen.days >= FEWEST_DAYS and unseen.trades >= evidence.fewest_trades
    return [Check("unseen_dates", unseen.days, passed, meaning, required, remedy)]


def significance(evidence: Evidence, required: bool) -> list[Check]:
    """The days are tested as the best of all tries, which holds even if the testing period helped to choose.

    Each check after the first allows for one more kind of try, and is there only if the workspace holds any.
    """
    tested, family, others, workspace = evidence.tested, evidence.family, evidence.others, evidence.other_families
    if math.isnan(tested.sharpe):
        flat, remedy = "Its daily returns do not vary: it has no Sharpe ratio.", "Run it on dates where it trades."
        return [Check("significance", None, None, flat, required, remedy)]

    def allowing(name: str, tries: float, counted: str) -> Check:
        p_value = chance_of_best(tested.p_value, tries)
        meaning = (
            f"Allowing for {counted}, luck gives a Sharpe of {tested.sharpe:.2f} over these {tested.days:,} days with "
            f"probability {p_value:.2g}. Passing takes {SIGNIFICANCE:g} or less: a Sharpe of about "
            f"{tested.sharpe_error * hurdle(tries):.2f}."
        )
        remedy = f"More trials only raise the bar. {_wait(tested, evidence.tries * workspace.factor)}"
        if not evidence.holdout:
            remedy += " A sealed holdout can settle it too, with use_holdout."
        return Check(name, p_value, p_value <= SIGNIFICANCE, meaning, required, remedy)

    checks = [allowing("significance", family.independent, f"the family's {_counted(family)}")]
    if others:
        also = f"other families' {_counted(others)} on this market as well"
        checks.append(allowing("other_strategies", family.independent + others.independent, also))
    if evidence.pair_choices > 1:
        also = f"these symbols' choice among {evidence.pairs_scanned:,} pairs scanned on these dates as well"
        checks.append(allowing("pair_selection", evidence.tries, also))
    elif evidence.pairs_scanned > 1:
        free = f"{evidence.pairs_scanned:,} pairs were scanned, but no scan chose this pair on these dates: no charge."
        checks.append(Check("pair_selection", None, True, free, required=False))
    if workspace.factor > 1:
        also = (
            f"the workspace's other ideas as well ({workspace.elsewhere:,} came to nothing on other markets, "
            f"{workspace.supported:,} were supported, and {workspace.refused_versions:,} other versions of this one "
            "were judged and were not)"
        )
        checks.append(allowing("false_discoveries", evidence.tries * workspace.factor, also))
    return checks


def beyond_the_market(evidence: Evidence, required: bool) -> Check:
    rest, tries = evidence.beyond_market, evidence.tries
    if rest is None or math.isnan(rest.sharpe):
        flat, remedy = "It has no returns beyond the market's.", "Give it a rule for when to be in the market."
        return Check("beyond_the_market", None, None, flat, required, remedy)
    p_value = chance_of_best(rest.p_value, tries)
    meaning = (
        f"Less what a steady holding of its markets would have earned, its Sharpe is {rest.sharpe:.2f}, from "
        f"{evidence.tested.sharpe:.2f}. Luck gives that with probability {p_value:.2g}. Passing takes {SIGNIFICANCE:g},"
        f" or {_NEARLY_ALL:.0%} of a significant Sharpe."
    )
    remedy, passed = "", p_value <= SIGNIFICANCE  # unless the market made the difference, `significance` has said it
    if chance_of_best(evidence.tested.p_value, tries) <= SIGNIFICANCE:
        remedy = f"The market's own drift may be what it earns: compare it with buy_and_hold. {_wait(rest, tries)}"
        passed |= rest.sharpe >= _NEARLY_ALL * evidence.tested.sharpe
    return Check("beyond_the_market", p_value, passed, meaning, required, remedy)


def decay(evidence: Evidence, required: bool) -> Check:
    if (split := evidence.decay) is None:
        return Check("decay", None, None, f"It takes {FEWEST_DAYS} days and a Sharpe ratio to look for it.", required)
    meaning = (
        f"Its Sharpe was {split.earlier_sharpe:.2f}, and {split.recent_sharpe:.2f} in the last {split.recent_days:,} "
        f"days. That {'fits an edge that has died' if split.died else 'is no clear sign of a dead edge'}. The server "
        "sets this split, whatever split_date is."
    )
    if lost := bool(evidence.recent and evidence.recent.total_return <= 0):
        meaning += f" It made no profit in the last {evidence.recent and evidence.recent.days:,} days."
    remedy = "Only later dates on which it earns again, unchanged, would settle it. Import them and run it again."
    return Check("decay", split.recent_sharpe, not (split.died or lost), meaning, required, remedy)


def permutation(evidence: Evidence, confirmed: bool) -> Check:
    found = evidence.permutations
    if found is None:
        meaning = "It needs Jesse for each permuted market, so they are run only if that could change the verdict."
        remedy = "Write it so that it compiles (see strategy_validate), or raise max_jesse_runs to 50."
        return Check("permutation", None, None, meaning, remedy=remedy)
    if not found.enough:
        meaning = f"It failed on nearly every market with these bars in another order: only {found.finished} finished."
        remedy = "Size its orders from the balance, with a cap, so that other prices cannot break it."
        return Check("permutation", None, False, meaning, remedy=remedy)
    p_value = found.p_value(1 if confirmed else evidence.tries)
    meaning = (
        f"On {found.finished} markets with these bars in random order, where nothing can be predicted, it reached "
        f"this Sharpe {found.as_good} times, and its worst return was {found.worst_return:+.1f}%. With the tries "
        f"allowed for, p is {p_value:.2g}; passing takes {SIGNIFICANCE:g}."
    )
    remedy = "A longer range would show whether it does better than on markets with nothing to predict."
    if not found.ordinary:
        remedy = (
            "It can look good with nothing to predict: on the market's drift, on how bars are filled, or as a "
            "martingale does before its loss. Run it over a range long enough to hold its large losses, or cap them."
        )
    # Where its luck is of the ordinary kind, the holdout's own test can be trusted.
    return Check("permutation", p_value, p_value <= SIGNIFICANCE, meaning, not (confirmed and found.ordinary), remedy)


def spoken(period: Performance) -> str:
    sharpe = "" if math.isnan(period.sharpe) else f", Sharpe {period.sharpe:.2f} ± {period.sharpe_error:.2f}"
    return f"{period.total_return:+.2f}% after costs in {period.days:,} days and {period.trades:,} trades{sharpe}"


def _wait(period: Performance, tries: float) -> str:
    more = period.days_for(hurdle(tries)) - period.days
    if more > _LONGEST_WAIT:
        return f"At a Sharpe of {period.sharpe:.2f} no usual range would settle it: it takes a stronger idea."
    return f"At this Sharpe, about {max(math.ceil(more), 1):,} more days that no query has read would settle it."


def _counted(attempts: Attempts) -> str:
    if attempts.raw == 1 and attempts.independent == 1:
        return "1 trial"
    worth = f"{attempts.independent:,.1f}" if attempts.independent < 1e7 else f"{attempts.independent:.1e}"
    choices = ", with the choices of markets, dates or finalists" * (attempts.independent > attempts.raw)
    return f"{attempts.raw:,} trials (worth {worth} independent ones{choices})"
