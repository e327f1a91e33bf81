"""Empty workspaces for the study, in which the compiled engine answers in Jesse's place.

That engine makes Jesse's very trades, which the differential tests hold it to, in a thousandth of the time. All else is
the product: the tools, the ledger, the counting and the decision.
"""

import json
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from fastcore.candles import Batch
from fastcore.engine import prepare_routes
from fastcore.errors import CodedError
from fastcore.market import Market
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Reply
from mcp_app.research.evaluation.compiled import simulator_of
from mcp_app.research.planning import Planner
from mcp_app.research.track_records import track_record
from mcp_app.tools.app import App
from mcp_app.tools.dispatch import Dispatcher
from mcp_app.workspace.encoding import plain
from tests.support.clients import configure

_TRADE_KEYS = {name: name for name in ("symbol", "qty", "entry_price", "exit_price", "opened_at", "closed_at", "fee")}
_TRADE_KEYS["PNL"] = "pnl"


class StandIn:
    """An executor that runs planned backtests on the compiled engine, and hands other tasks to real workers."""

    slots = 1

    def __init__(self, workers):
        self._workers, self.planned = workers, {}

    def run(self, task, progress=None):
        payload, arrays = task.payload, task.arrays
        run = task.handler == "backtest" and self.planned.get(tuple(tuple(one.values()) for one in payload["routes"]))
        if not (simulator := run and _simulator(run)):
            return self._workers.run(task, progress)
        routes = [(route["symbol"], route["timeframe"]) for route in payload["routes"]]
        markets = [Market(name, arrays[f"candles:{name}"], arrays[f"warmup:{name}"]) for name in payload["symbols"]]
        prepared = prepare_routes(markets, routes, run.job.account, payload["data_routes"])
        return _reply(simulator.run(prepared, payload["hyperparameters"]), routes[0][0])

    def map(self, tasks, progress=None, cores=None):
        for task in tasks:
            try:
                yield self.run(task, progress)
            except CodedError as error:
                yield error

    def warm_up(self):
        pass


def _simulator(run):
    with suppress(CodedError):  # it does not compile
        return simulator_of(run)


def _reply(simulation, first_symbol):
    trades = simulation.trades
    size = trades.qty * trades.entry_price
    columns = {key: getattr(trades, name) for key, name in _TRADE_KEYS.items()}
    columns |= {"type": np.where(trades.side > 0, "long", "short"), "size": size}
    columns |= {
        "PNL_percentage": 100 * trades.pnl / size,
        "holding_period": (trades.closed_at - trades.opened_at) / 1e3,
    }
    if trades.symbol is None:
        columns["symbol"] = np.full(len(trades), first_symbol)
    rows = [[*row, []] for row in zip(*(column.tolist() for column in columns.values()), strict=True)]
    payload = {"trade_keys": [*columns, "orders"], "order_keys": [], "trades": rows, "logs": [], "hints": []}
    payload |= {"metrics": simulation.metrics, "hyperparameters": simulation.parameters}
    payload |= dict.fromkeys(("seconds", "entries_scaled", "entries_skipped"), 0)
    equity = np.array([simulation.equity, simulation.equity_times])
    return Reply(payload, {"equity": equity, "fills": simulation.fills.view(np.float64)})


class _NotingApp(App):
    """Tells its stand-in of each planned run, since a worker's task has the strategy's source but not its rules."""

    @property
    def planner(self):
        planned = self.executor.planned

        class Noting(Planner):
            def plan(self, *args, **options):
                run = super().plan(*args, **options)
                planned[tuple(tuple(vars(route).values()) for route in run.job.routes)] = run
                return run

        return Noting(**vars(super().planner))


class Lab:
    """One workspace, whose tools are called by name."""

    exchange = "Synthetic"

    def __init__(self, app, seed):
        self.app, self.seed, self._dispatcher = app, seed, Dispatcher(app)

    def __call__(self, tool, **arguments):
        return self._dispatcher.run(tool, json.loads(json.dumps(arguments, default=plain)), Progress())

    def store(self, candles, timeframe):
        self.app.store.add_all(Batch(self.exchange, symbol, timeframe, rows) for symbol, rows in candles.items())

    def seal(self, day):
        configure(self.app.workspace, safety={"holdout_start": day})

    def equity(self, result):
        return track_record(self.app.results, self.app.results.get(result.result_id)).equity

    def judge(self, result, **options):
        return self("verdict", result_id=result.result_id, **options)


@contextmanager
def open_lab(workers, seed, in_jesse=False):
    with tempfile.TemporaryDirectory() as folder:
        app = App(Path(folder), executor=workers) if in_jesse else _NotingApp(Path(folder), executor=StandIn(workers))
        with closing(app):
            yield Lab(app, seed)
