"""What has been tried, and notes on it."""

from typing import TYPE_CHECKING

from mcp_app.research.journal.models import (
    ExplorationArguments,
    ExplorationResult,
    JournalArguments,
    JournalResult,
    NoteArguments,
    NoteResult,
)
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool

if TYPE_CHECKING:
    from mcp_app.research.journal.notebook import Notebook


@tool("journal", read_only=True)
def journal_get(call: Call, args: JournalArguments) -> JournalResult:
    """Read a strategy's journal, newest first: versions with diffs, runs, verdicts, notes, iteration loops, and its
    family's trial count. With no strategy, list the journals and read the project's notes. Call it before you resume
    work, so that you repeat nothing; add to it with journal_note.
    """
    return _notebook(call).read(args)


@tool("journal", read_only=False)
def journal_note(call: Call, args: NoteArguments) -> NoteResult:
    """Add a lasting note to a strategy's journal, or the project's: a finding, a dead end, an idea for later.
    journal_get reads it.
    """
    return _notebook(call).add(args)


@tool("journal", read_only=True)
def exploration_status(call: Call, args: ExplorationArguments) -> ExplorationResult:
    """Show which symbols, timeframes and indicator families have been tried, with how many trials and what outcome, and
    which have not. Call it to choose what to try next, then strategy_write.
    """
    from mcp_app.research.journal.exploration import explore

    return explore(args, call.app.candles, call.app.ledger, call.app.settings.safety.min_trades_warning)


@resource("journals://list", "journal", like="journal_get")
def journals(call: Call) -> JournalResult:
    """Every strategy's counts of versions, runs, notes and trials."""
    return journal_get(call, JournalArguments.model_validate({"limit": 150}))


@resource("journals://{strategy}", "journal", like="journal_get")
def journal(call: Call, strategy: str) -> JournalResult:
    """One strategy's journal."""
    return journal_get(call, JournalArguments.model_validate({"strategy": strategy[:200]}))


@resource("exploration://status", "journal", like="exploration_status")
def exploration(call: Call) -> ExplorationResult:
    """What has been tried, and what has not."""
    return exploration_status(call, ExplorationArguments.model_validate({}))


def _notebook(call: Call) -> "Notebook":
    from mcp_app.research.journal.notebook import Notebook

    app = call.app
    return Notebook(app.strategies, app.notes, app.results, app.ledger, app.iterations)
