"""One run of several routes on one wallet, as a portfolio's backtest has them. The desk follows its positions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fastcore.engine import RestingOrder, Simulator
from fastcore.errors import CodedError
from fastcore.market import TIME, Market
from fastcore.times import iso_date
from jesse_bridge.execution.jobs import Route
from jesse_bridge.execution.replays import Replay, Row, replay
from jesse_bridge.strategies.portfolio_source import write_portfolio_source
from mcp_app.desks.account import Event, Fill
from mcp_app.desks.bound import STRATEGY_FAULTS, BoundStrategy, are_same, is_open, step_event
from mcp_app.desks.feed import Quotes
from mcp_app.desks.instances import muted, rows_of
from mcp_app.desks.models import PositionArguments, PositionResult
from mcp_app.desks.state import DeskState, Refusal
from mcp_app.research.evaluation.compiled import program_of
from mcp_app.research.planning import arguments_of
from mcp_app.research.runs import Run

Rows = Mapping[str, list[Row]]  # by real symbol

_ACCOUNT = {"exchange_type", "leverage", "leverage_mode", "warm_up_candles", "hyperparameters", "max_positions"}


class SharedWallet(BoundStrategy):
    """The compiled engine runs all the candles at once, and its fills are handed out as the clock reaches them."""

    def __init__(self, desk: DeskState) -> None:
        super().__init__(desk)
        self._planned_until = 0
        self._run: Run | None = None
        self._why_idle = ""
        self._compiled: Rows | None = None
        self._replayed: tuple[int, Replay] | None = None  # and up to when
        self._shown: dict[str, list[RestingOrder]] = {}

    @property
    def balance(self) -> float:
        return float(self._desk.account.start["equity"])

    def advance(self, quotes: Quotes, finished: bool, goal: int) -> Event:
        desk, account, names = self._desk, self._desk.account, self._running()
        try:
            rows = self._rows(self._until(quotes), goal - desk.feed.shift if goal else 0) if names else {}
        except CodedError as error:
            if error.code not in STRATEGY_FAULTS:
                raise desk.discreet(error) from None
            closing = [fill for name in names for fill in self._closing(name, quotes)]
            return step_event(closing, stopped=dict.fromkeys(names, desk.discreet(error).message[:300]))
        before = desk.feed.at(account.time, after_close=account.finished or desk.feed.live)
        fills, corrected = [], []
        for name in names:
            tape = desk.feed.tapes[name]
            since, until = self._bounds(tape, before)[0], self._bounds(tape, quotes)[0]
            own = [row for row in rows.get(tape.symbol, ()) if row.time <= until]
            new = self._as_fills(name, [row for row in own if row.time > since], quotes, "strategy")
            if finished:
                new += self._closing(name, quotes, new)
            elif correction := self._correction(name, own, new, quotes):
                new.append(correction)
                corrected.append(name)
            fills += new
        return step_event(fills, corrected=corrected)

    def command(self, action: str, args: PositionArguments) -> PositionResult:
        message = "This desk runs several symbols on one wallet, which takes no commands."
        raise Refusal("invalid_argument", f"{message} buy and sell trade beside it.")

    def confirm(self, names: Sequence[str] | None = None) -> None:
        """Jesse replays every route, since each depends on the others."""
        tapes, until = self._desk.feed.tapes, self._until(self._desk.quotes)
        self.catch_up(())
        if not (running := self._running()) or self._compiled is None:
            return
        agrees: dict[str, bool | None] = {}
        try:
            theirs = self._in_jesse(until)
            for name in running:
                symbol = tapes[name].symbol
                ours = [row for row in self._compiled.get(symbol, ()) if row.time <= until]
                agrees[name] = are_same(ours, [row for row in theirs.get(symbol, ()) if row.time <= until])
        except CodedError as error:
            if error.code == "cancelled":
                raise
            agrees = dict.fromkeys(running, False if error.code == "strategy_error" else None)
        self._record_confirmation(agrees)

    def catch_up(self, names: Sequence[str], in_detail: bool = False) -> None:
        """Only Jesse can tell the orders that rest at the clock, so they are shown only in detail."""
        self._shown, until = {}, self._until(self._desk.quotes)
        try:
            if self._running() and (run := self._plan()) and in_detail and until > run.start_ms:
                self._shown = dict(zip(run.symbols, self._replay(run, until).orders, strict=True))
        except CodedError as error:
            if error.code not in STRATEGY_FAULTS:  # the next step records those
                raise self._desk.discreet(error) from None

    def warnings(self) -> list[str]:
        found = super().warnings()
        if self._why_idle:
            found.append(f"The strategy cannot trade yet. {self._why_idle}")
        if names := ", ".join(sorted(self._desk.account.corrected)[:10]):
            found.append(f"Candles that came later changed the strategy's past, so the desk traded to match: {names}.")
        return found

    def _orders(self, name: str) -> Sequence[RestingOrder]:
        return self._shown.get(self._desk.feed.tapes[name].symbol, ())

    def _engine(self, name: str) -> str:
        return "jesse" if self._compiled is None else "compiled"

    def _has_begun(self, name: str) -> bool:
        return self._run is not None and self._until(self._desk.quotes) > self._run.start_ms

    def _correction(self, name: str, rows: Sequence[Row], new: Sequence[Fill], quotes: Quotes) -> Fill | None:
        """The fill that brings the account to the run's position, if late candles have parted the two."""
        held, scale = self._desk.account.managed.get(name), self._desk.feed.tapes[name].disguise.price
        ours = [*([held.qty] if held else []), *(fill.qty for fill in new)]
        theirs = [row.qty / scale for row in rows]
        missing = math.fsum(theirs) * is_open(theirs) - math.fsum(ours)
        if abs(missing) <= 1e-7 * max(map(abs, ours + theirs[-1:]), default=0):
            return None
        return self._fill(quotes.time, name, missing, quotes.prices[name], "desk")

    def _rows(self, until: int, goal: int) -> Rows:
        """The fills at least as far as ``until``. Jesse gets no candle past ``goal``, where this call will stop."""
        if not self._plan():
            return {}
        if self._compiled is not None:
            return self._compiled
        try:
            return self._in_jesse(self._planned_until if self._desk.feed.live else max(until, goal))
        except CodedError as error:
            if error.code not in STRATEGY_FAULTS:
                raise
            return self._in_jesse(until)  # so that a failure is met at its own step

    def _in_jesse(self, until: int) -> Rows:
        run = self._run
        if run is None or until <= run.start_ms:
            return {}
        return dict(zip(run.symbols, self._replay(run, until).fills, strict=True))

    def _replay(self, run: Run, until: int) -> Replay:
        if self._replayed is None or self._replayed[0] != until:
            markets = [_cut(market, until) for market in run.job.markets]
            job, desk = run.with_markets(markets).job, self._desk
            self._replayed = until, replay(desk.facilities.executor, job, (), self._start, desk.progress)
        return self._replayed[1]

    def _plan(self) -> Run | None:
        """Return the run over every bar that the feed holds, making it again when more have come."""
        desk = self._desk
        horizon = self._until(desk.feed.at(desk.feed.last_time(), after_close=True))
        if horizon != self._planned_until:
            self._run, self._compiled, self._replayed, self._why_idle = None, None, None, ""
            try:
                self._run = self._planned(horizon) if horizon > self._start else None
            except CodedError as error:
                if error.code != "candles_missing":
                    raise
                self._why_idle = desk.discreet(error).message[:300]
            self._compiled = self._simulated(self._run) if self._run else None
            self._planned_until = horizon
        if desk.account.doubted:
            self._compiled = None
        return self._run

    def _planned(self, horizon: int) -> Run:
        desk, account = self._desk, self._desk.account
        assert account.binding is not None
        recipe = account.binding["run"]
        own = desk.settings.model_dump(include=_ACCOUNT, exclude_none=True)
        exchange = next((tape.series.exchange for tape in desk.feed.tapes.values() if tape.series), None)
        own |= {"exchange": exchange, "starting_balance": self.balance, "fee": account.start["fee"], "costs": None}
        args, strategies = arguments_of(recipe | {"settings": recipe["settings"] | own})
        view = desk.facilities.store.view(horizon if desk.feed.live else desk.feed.end)
        dates = iso_date(self._start), iso_date(horizon - 1)
        run = desk.facilities.planner.plan(args, *dates, strategies=strategies, view=view)
        return _without_last_bars(run) if desk.feed.live else run

    def _simulated(self, run: Run) -> Rows | None:
        """None if Jesse must run it. A strategy that fails somewhere ahead goes there too, to fail at its own step."""
        desk = self._desk
        try:
            if not (engine := desk.facilities.engines(desk.progress).choose(run).compiled):
                return None
            simulator = Simulator([muted(program, self._start) for program in program_of(run)])
            done = simulator.run(engine.prepare(run), run.job.hyperparameters)
        except CodedError as error:
            if error.code not in ("not_compilable", "strategy_error"):
                raise
            return None
        fills = done.fills[: len(done.fills) - done.open_trades][["route", "time", "qty", "price", "kind"]].tolist()
        return {
            symbol: rows_of((fill[1:] for fill in fills if fill[0] == route), run.job.account)
            for route, symbol in enumerate(run.symbols)
        }

    @property
    def _start(self) -> int:
        return min(self._desk.account.instance_starts.values())

    def _until(self, quotes: Quotes) -> int:
        return max(self._bounds(tape, quotes)[0] for tape in self._desk.feed.tapes.values())


def _cut(market: Market, until: int) -> Market:
    candles, funding = market.candles, market.funding
    return replace(market, candles=candles[candles[:, TIME] < until], funding=funding[funding[:, TIME] <= until])


def _without_last_bars(run: Run) -> Run:
    """A live symbol whose candles stop is only late, so its position is not closed there as a backtest's would be."""
    if run.portfolio is None:
        return run
    allotments = tuple(replace(one, last_bar=None) for one in run.portfolio.allotments)
    sources = {one: write_portfolio_source(run.strategies[0], one) for one in set(allotments)}
    pairs = zip(run.job.routes, allotments, strict=True)
    routes = tuple(Route(sources[one], route.symbol, route.timeframe) for route, one in pairs)
    return replace(run, job=replace(run.job, routes=routes), portfolio=replace(run.portfolio, allotments=allotments))
