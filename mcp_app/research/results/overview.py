"""The state of the research, for an agent that comes back to it."""

from collections import Counter

from mcp_app.research.results.models import Listing, Overview
from mcp_app.research.results.reading import best_first, listing
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.notes import Notes
from mcp_app.workspace.results import IndexEntry, Results

_SHOWN = 3
_LOOKED_AT = 2000  # the newest results, so that status stays quick


def overview(results: Results, ledger: Ledger, notes: Notes, fewest_trades: int) -> Overview:
    verdicts = results.verdicts()
    found = [one for one in results.index(metric="sharpe_ratio", limit=_LOOKED_AT) if one.kind != "verdict"]
    traded = [one for one in found if (one.trades or 0) >= fewest_trades]

    def first(some: list[IndexEntry]) -> list[Listing]:
        return [listing(one, verdicts) for one in results.of_entries(some[:_SHOWN])]

    return Overview(
        trials=sum(context.trial_count for context in ledger.contexts()),
        verdicts=Counter(verdicts[one.id] for one in found if one.id in verdicts),
        supported=first([one for one in found if verdicts.get(one.id) == "supported"]),
        best=first(best_first(traded)),
        newest=first(found),
        notes=[note.text[:300] for note in notes.of(None)[:_SHOWN]],
    )
