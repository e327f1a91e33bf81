"""Requests and results of the desk's tools. Times are ISO text on the desk's clock, and money is its currency."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fastcore.errors import InvalidInput
from fastcore.times import DAY_MS
from mcp_app.research.arguments import Symbol
from mcp_app.workspace.models import Arguments, Data, Result, Timeframe

MAX_BARS = 100_000  # in one call of next_step


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("It must be a number.")
    return value


def span_of(date: str) -> tuple[int, int]:
    """Return the first and last ms of a day, or a moment twice."""
    try:
        moment = datetime.fromisoformat(date.strip())
    except ValueError:
        raise InvalidInput(f"{date!r} is not a date. Write YYYY-MM-DD or YYYY-MM-DDTHH:MM, in UTC.") from None
    ms = round((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)).total_seconds() * 1000)
    return ms, ms + (DAY_MS - 1 if len(date.strip()) <= len("YYYY-MM-DD") else 0)


Note = Annotated[str, Field(min_length=1, max_length=4000)]
RequestId = Annotated[
    str, Field(min_length=1, max_length=200), BeforeValidator(lambda id: str(id) if isinstance(id, int) else id)
]
Side = Literal["long", "short"]
Standing = Literal["long", "short", "flat", "stopped"]
_SYMBOL = "One of the symbols that get_status lists"


class Repeatable(Arguments):
    request_id: RequestId | None = Field(None, description="Any new text. Sent again, the call is not done twice")


class StatusArguments(Arguments):
    symbol: Symbol | None = Field(None, description="Only this symbol, with its instance's orders and latest trades")
    offset: int = Field(0, ge=0, le=10**6, description="Symbols to skip")
    limit: int = Field(100, ge=1, le=100, description="Most symbols to describe; next_offset gives the rest")
    confirm: bool = Field(False, description="Have Jesse re-run the bound strategy's trades so far; slower")


class PriceArguments(Arguments):
    symbol: Symbol = Field(description=_SYMBOL)
    date: str | None = Field(None, max_length=40, description="YYYY-MM-DD or YYYY-MM-DDTHH:MM, UTC. Default: now")
    bars: int = Field(1, ge=1, le=150, description="Closed bars, ending at the date; candles_query reaches further")
    timeframe: Timeframe | None = Field(None, description="A multiple of the desk's timeframe, which is the default")


class NewsArguments(Arguments):
    query: str = Field(min_length=1, max_length=500, description="Plain words; items that match more rank higher")
    limit: int = Field(5, ge=1, le=20, description="Most items to return")


class CalculateArguments(Arguments):
    expression: str = Field(min_length=1, max_length=2000, description="Arithmetic, such as floor(2500 / 187.3)")


class TradeArguments(Repeatable):
    symbol: Symbol = Field(description=_SYMBOL)
    amount: Annotated[float, Field(gt=0, le=1e18), BeforeValidator(_not_boolean)] = Field(
        description="In base units: whole shares, or any fraction of a coin"
    )
    note: Note | None = Field(None, description="The reason for the order, for the log")


class PositionArguments(Repeatable):
    symbol: Symbol = Field(description=_SYMBOL)
    side: Side | None = Field(None, description="The position's side. Default: long to open, else its own")
    note: Note = Field(description="The reason for the order, for the log and the operator")


class NotifyArguments(Repeatable):
    symbol: Symbol | None = Field(None, description="The symbol that the note concerns")
    note: Note = Field(description="What the operator should know")


class StepArguments(Repeatable):
    bars: Annotated[int, Field(ge=1, le=MAX_BARS), BeforeValidator(_not_boolean)] = Field(
        1, description="Bars to move. With until, the most to move, if given"
    )
    until: str | None = Field(
        None,
        max_length=40,
        description='Move to the first bar from YYYY-MM-DD[THH:MM] on, or with "event" to the next fill or signal',
    )
    note: Note | None = Field(None, description="Your reasoning for the step that ends, for the log")
    wait_seconds: float = Field(20, ge=0, le=3600, description="The longest wait for live bars, or for an event")


class Summary(Result):
    time: str
    step: int
    finished: bool
    cash: float
    equity: float
    stale: bool = False  # on a live desk


class FillRow(Data):
    time: str
    symbol: str
    action: Literal["buy", "sell"]
    amount: float
    price: float  # after slippage
    fee: float
    by: str


class Position(Data):
    qty: float
    entry_price: float
    pnl: float
    opened_at: str
    age_minutes: int
    minute_estimated_time: float | None


class Order(Data):
    role: str
    type: str
    qty: float
    price: float


class RoundTrip(Data):
    symbol: str
    type: Side
    qty: float
    entry_price: float
    exit_price: float
    opened_at: str
    closed_at: str
    fee: float
    PNL: float


class InstanceRow(Data):
    """The fields with defaults are there when one symbol is asked about."""

    symbol: str
    side: Standing
    closed_trades: int
    engine: str | None = None
    position: Position | None = None
    orders: list[Order] = []
    trades: list[RoundTrip] = []


class Confirmation(Data):
    """Jesse's replay of compiled instances."""

    time: str
    checked: int
    matched: int
    differing: list[str]
    could_not_run: list[str]


class CostsPaid(Data):
    slippage_paid: float
    funding_paid: float


class DeskStatus(Summary):
    main_fields = ("time", "cash", "equity", "positions", "prices")

    timeframe: str
    fee: float
    last_step_profit: float
    total_profit: float
    positions: dict[str, float]
    prices: dict[str, float]
    messages: list[str]
    next_offset: int | None
    costs: CostsPaid | None = None
    strategy: str | None = None
    instance_balance: float = 0.0
    instances: list[InstanceRow] = []
    verification: Confirmation | None = None
    images: list[bytes] = []


class Bar(Data):
    time: str
    open: float
    high: float
    low: float
    close: float
    volume: float


class FormingBar(Data):
    time: str
    open: float


class Prices(Result):
    time: str
    symbol: str
    timeframe: str
    price: float | None
    current: FormingBar | None
    bars: list[Bar]


class NewsItem(Data):
    published_at: str
    title: str
    text: str
    url: str = ""
    source: str = ""
    symbols: str = ""


class News(Result):
    time: str
    items: list[NewsItem]


class Calculation(Result):
    result: float


class Filled(Summary):
    symbol: str
    amount: float
    price: float
    fee: float


class TradeResult(Filled):
    action: Literal["buy", "sell"]
    position: float


class PositionResult(Filled):
    side: Side
    instance: InstanceRow


class NoteResult(Result):
    time: str
    step: int
    symbol: str | None
    recorded: bool
    sent: bool = False


class StepResult(Summary):
    main_fields = ("time", "finished", "equity")

    advanced: bool
    last_step_profit: float
    bars_moved: int = 0
    events: list[str] = []  # those that ended a move with until="event"
    fills: list[FillRow] = []
    fill_count: int = 0
