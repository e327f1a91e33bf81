"""The requests and results of the tools that read saved results, and of ``delete``."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import Exchange, Objective, Page, ResultId, Symbol
from mcp_app.research.models import Headline, Paged
from mcp_app.workspace.models import Arguments, Data, Result


class ListArguments(Page):
    strategy: str | None = Field(None, max_length=200, description="Only results of this saved strategy")
    kind: str | None = Field(None, max_length=64, description="Only results of this tool, such as optimize")
    symbol: Symbol | None = Field(None, description="Only results that trade this symbol")
    verdict: Literal["supported", "inconclusive", "rejected"] | None = Field(
        None, description="Only results whose newest verdict is this"
    )
    sort: Literal["newest", Objective] = Field("newest", description="Newest first, or best first by this objective")


class Listing(Data):
    """One saved result. A search's ``metrics`` are those out of sample."""

    result_id: str
    kind: str
    created_at: str
    strategy: str | None
    exchange: str
    symbol: str
    timeframe: str
    start_date: str
    end_date: str
    metrics: Headline | None = None
    verdict: str | None = None


class ResultList(Paged):
    results: list[Listing]


class Overview(Data):
    trials: int  # that the ledger holds
    verdicts: dict[str, int]  # how many results have each as their newest
    supported: list[Listing]
    best: list[Listing]  # by Sharpe ratio, which alone is no evidence
    newest: list[Listing]
    notes: list[str]  # the project's newest


class GetArguments(Page):
    result_id: ResultId = Field(description="From any tool, or from results_list")
    section: str | None = Field(None, max_length=64, description="Such as trades, equity_curve, logs or inputs")
    limit: int = Field(50, ge=1, le=5000, description="Most items to return; fewer come if they would not fit")


class ResultPart(Result, extra="allow"):
    """A summary, which also has every field that its own tool answered; or a section's ``value`` or ``items``."""

    result_id: str
    kind: str = ""
    hashes: dict[str, str] | None = None
    sections: dict[str, int] = {}
    section: str = ""
    value: Any = None
    items: list[Any] = []
    next_offset: int | None = None

    def answered(self) -> dict[str, Any]:
        """With every warning, in its order: this is where the folded ones can be read."""
        return self.given()


class DeleteArguments(Arguments):
    kind: Literal["strategy", "result", "candles"] = Field(description="What `name` names")
    name: str = Field(min_length=1, max_length=200, description="The strategy's name, the result_id, or the symbol")
    exchange: Exchange | None = Field(None, description="For candles: the exchange, if the symbol is on several")
    restore: bool = Field(False, description="Bring back what was deleted under this name")


class Deleted(Result):
    kind: str
    name: str
    restored: bool
    items: list[str]
    next_step: str
