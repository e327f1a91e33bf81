"""Jesse's replay of a desk: a backtest that takes commands, and stops short of closing its positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fastcore.engine import RestingOrder
from fastcore.errors import CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.backtests import backtest_task
from jesse_bridge.execution.jobs import BacktestJob, Executor


class Command(NamedTuple):
    time: float  # ms at which a bar of the route closed; the command follows the strategy's own turn
    action: Literal["long", "short", "average", "close"]
    qty: float = 0.0


class Row(NamedTuple):
    """A fill of one route."""

    time: float
    qty: float  # the change in the position
    price: float
    kind: float  # as in ``fastcore.fills``


@dataclass(frozen=True)
class Replay:
    """Each list has one item for each route."""

    fills: list[list[Row]]
    orders: list[list[RestingOrder]]


def replay(
    executor: Executor,
    job: BacktestJob,
    commands: Sequence[Command] = (),
    muted_until: int = 0,
    progress: Progress | None = None,
) -> Replay:
    """Run a job whose strategies make no entry of their own on bars that close by ``muted_until``."""
    task = backtest_task(job, "desk_replay", commands=list(map(list, commands)), muted_until=muted_until)
    reply = executor.run(task, progress)
    try:  # the reply came from a process that ran strategy code
        orders = [
            [RestingOrder(str(role)[:20], str(kind)[:20], float(qty), float(price)) for role, kind, qty, price in own]
            for own, _ in zip(reply.payload["orders"], job.routes, strict=True)
        ]
        table = reply.arrays["fills"].reshape(-1, 5)
        if not ((abs(table[:, 1:4]) > 0) & (abs(table[:, 1:4]) < 1e30)).all():
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise CodedError("strategy_error", "The worker's answer is not a strategy's fills.") from None
    return Replay([list(map(Row._make, table[table[:, 0] == n, 1:].tolist())) for n in range(len(orders))], orders)
