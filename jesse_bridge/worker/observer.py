"""Watch a strategy from inside a backtest: its hyperparameters, signals, fills and log."""

from bisect import bisect_right
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from jesse.exceptions import RouteNotFound
from jesse.store import store
from jesse.strategies import Strategy

from fastcore.checks import Floats
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.times import iso_time
from jesse_bridge.execution.symbols import jesse_exchange
from jesse_bridge.worker import parameters
from jesse_bridge.worker.fills import FillLog
from jesse_bridge.worker.hints import no_trade_hints
from jesse_bridge.worker.internals import Heard, Listener, set_indicator_window
from jesse_bridge.worker.transcript import TRANSCRIPT


@dataclass
class Run(Listener):
    """What the routes of one backtest share."""

    jesse_symbols: dict[str, str]
    given: dict[str, Any]
    route_count: int
    window: int
    fills: FillLog
    strategies: list[Any] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    funding: dict[str, Floats] = field(default_factory=dict)  # by symbol, as the user and as Jesse spell it
    active: Any = None  # the strategy whose code ran last

    @property
    def user_symbols(self) -> dict[str, str]:
        return {legal: symbol for symbol, legal in self.jesse_symbols.items()}

    def starting(self, strategy: Any) -> None:
        strategy._sightings = Sightings(self, self.user_symbols[strategy.symbol], store.app)
        self.strategies.append(strategy)
        self.active = strategy
        set_indicator_window(self.window)
        strategy.hp = parameters.merge(strategy, self.given)
        strategy._sightings.hyperparameters = parameters.as_json(strategy.hp)
        if len(self.strategies) == self.route_count:
            _refuse_unknown_names(self)

    def deciding(self, strategy: Any) -> None:
        self.active = strategy

    def entering(self, strategy: Any, hook: str) -> None:
        self.active, strategy._sightings.last_hook = strategy, hook
        strategy._sightings.signals += hook in ("go_long", "go_short")

    def filtered(self, strategy: Any, passed: bool) -> None:
        strategy._sightings.filtered += not passed

    def filling(self, strategy: Any, order: Any) -> AbstractContextManager[None]:
        return self.fills.noting(order, strategy.position.qty)

    def ended(self, strategy: Any) -> None:
        everyone = self.strategies
        if strategy is everyone[-1] and not strategy.trades and not any(each.is_open for each in everyone):
            self.hints = no_trade_hints(everyone, self.window)


@dataclass
class Sightings:
    """What was seen of one route. It is one attribute of the strategy, so as not to collide with the user's own."""

    run: Run
    symbol: str
    app: Any  # Jesse's clock and daily balances, which it lets go of when the run ends
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    last_hook: str = ""
    signals: int = 0
    filtered: int = 0


def observed(strategy_class: Any, run: Run, *others: Listener) -> type:
    """Return a subclass with ``_Observer`` between the user's class and Jesse's, so the user's overrides still win."""
    namespace = {"_observed_run": run, "_listeners": (run, *others), "__module__": strategy_class.__module__}
    return type(strategy_class)(strategy_class.__name__, (strategy_class, _Observer), namespace)


class _Observer(Heard):
    _observed_run: Run

    @property
    def funding_events(self) -> "_Paid":
        """Each symbol's rows of time and rate, as far as they have been paid."""
        return _Paid(self._observed_run.funding)

    def get_candles(self, exchange: str, symbol: str, timeframe: str) -> Any:
        legal = self._observed_run.jesse_symbols.get(symbol, symbol)
        try:
            return super().get_candles(jesse_exchange(exchange), legal, timeframe)
        except RouteNotFound:
            raise RouteNotFound(symbol, timeframe) from None  # for an unknown symbol Jesse names 1m, whatever was asked

    @staticmethod
    def log(msg: str, log_type: str = "info", send_notification: bool = False, webhook: str | None = None) -> None:
        TRANSCRIPT.add(f"{iso_time(store.app.time)} {'ERROR ' if log_type == 'error' else ''}{msg}")
        Strategy.log(msg, log_type)


@dataclass(frozen=True)
class _Paid:
    """Cuts a symbol's events at Jesse's clock as they are read, so that no strategy sees a later rate."""

    _events: dict[str, Floats]

    def __getitem__(self, symbol: str) -> Floats:
        events = self._events[symbol]
        return events[: bisect_right(events[:, 0], store.app.time)]


def _refuse_unknown_names(run: Run) -> None:
    known = sorted({str(name) for strategy in run.strategies for name in strategy.hp})
    for name in run.given:
        if name not in known:
            declared = f"It declares {', '.join(known)}." if known else "It declares none: add hyperparameters()."
            raise InvalidInput(
                f"The strategy has no hyperparameter '{name[:60]}'.{did_you_mean(name, known)} {declared}"
            )
