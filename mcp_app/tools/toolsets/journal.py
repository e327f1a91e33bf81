"""What has been tried, and notes on it."""

from typing import Annotated, Any

from pydantic import Field

from mcp_app.research.arguments import Page
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool
from mcp_app.workspace.models import Arguments


class JournalArguments(Page):
    strategy: str | None = Field(None, max_length=200, description="A saved strategy; leave out to list the journals")


@tool("journal", read_only=True)
def journal_get(call: Call, args: JournalArguments) -> dict[str, Any]:
    """Read a strategy's journal, newest first: versions with diffs, runs, notes, iteration loops, and its family's
    trial count. Call it before you resume work on a strategy, so that you repeat nothing; add to it with journal_note.
    """
    from mcp_app.research.journal.notebook import Notebook

    notebook = call.app.service(Notebook)
    if args.strategy:
        return notebook.journal(args.strategy, args.offset, args.limit)
    return notebook.index(args.offset, args.limit)


class NoteArguments(Arguments):
    strategy: str = Field(max_length=200, description="A saved strategy")
    text: str = Field(min_length=1, max_length=4000, description="What you learned, in up to 4,000 characters")
    tags: list[Annotated[str, Field(max_length=40)]] = Field([], max_length=10, description="Short labels")


@tool("journal", read_only=False)
def journal_note(call: Call, args: NoteArguments) -> dict[str, Any]:
    """Add a lasting note to a strategy's journal: a finding, a dead end, an idea for later. journal_get reads it."""
    from mcp_app.research.journal.notebook import Notebook

    return call.app.service(Notebook).add(args.strategy, args.text, args.tags)


class ExplorationArguments(Arguments):
    goal: str | None = Field(None, max_length=500, description="Suggestions that its words name come first")


@tool("journal", read_only=True)
def exploration_status(call: Call, args: ExplorationArguments) -> dict[str, Any]:
    """Show which symbols, timeframes and indicator families have been tried, with how many trials and what outcome, and
    which have not. Call it to choose what to try next, then strategy_write.
    """
    from mcp_app.research.journal.exploration import explore

    return explore(call.app, args.goal)


@resource("journals://list", "journal", like="journal_get")
def journals(call: Call) -> dict[str, Any]:
    """Every strategy's counts of versions, runs, notes and trials."""
    return journal_get(call, JournalArguments.model_validate({"limit": 150}))


@resource("journals://{strategy}", "journal", like="journal_get")
def journal(call: Call, strategy: str) -> dict[str, Any]:
    """One strategy's journal."""
    return journal_get(call, JournalArguments.model_validate({"strategy": strategy[:200]}))


@resource("exploration://status", "journal", like="exploration_status")
def exploration(call: Call) -> dict[str, Any]:
    """What has been tried, and what has not."""
    return exploration_status(call, ExplorationArguments.model_validate({}))
