"""Watch a strategy from inside a backtest, by inheritance alone: Jesse is not patched and its results do not change."""

import logging
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from jesse import helpers
from jesse.config import config
from jesse.exceptions import RouteNotFound
from jesse.services import logger
from jesse.store import store
from jesse.strategies import Strategy

from fastcore.checks import Floats
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.times import iso_time
from jesse_bridge.worker import parameters
from jesse_bridge.worker.fills import FillLog
from jesse_bridge.worker.hints import no_trade_hints
from jesse_bridge.worker.transcript import TRANSCRIPT

_SILENT = logging.Logger("silent", logging.CRITICAL)


@dataclass
class Run:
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


def observed(strategy_class: Any, run: Run) -> type:
    """Return a subclass with ``_Observer`` between the user's class and Jesse's, so the user's overrides still win."""
    namespace = {"_observed_run": run, "__module__": strategy_class.__module__}
    return type(strategy_class)(strategy_class.__name__, (strategy_class, _Observer), namespace)


class _Observer(Strategy):
    _observed_run: Run

    def _init_objects(self) -> None:
        run = self._observed_run
        self._sightings = Sightings(run, run.user_symbols[self.symbol], store.app)
        run.strategies.append(self)
        run.active = self
        _set_indicator_window(run.window)
        self.hp: dict[str, Any] = parameters.merge(self, run.given)
        self._sightings.hyperparameters = parameters.as_json(self.hp)
        if len(run.strategies) == run.route_count:
            _refuse_unknown_names(run)
        super()._init_objects()

    def _execute(self) -> None:
        if not self.index:
            logger.LOGGERS["backtest"] = _SILENT  # or Jesse opens a log file at the first error-level line
        self._observed_run.active = self
        super()._execute()

    def _execute_long(self) -> None:
        self._sightings.signals += 1
        self._sightings.last_hook = "go_long"
        super()._execute_long()

    def _execute_short(self) -> None:
        self._sightings.signals += 1
        self._sightings.last_hook = "go_short"
        super()._execute_short()

    def _execute_filters(self) -> bool:
        passed: bool = super()._execute_filters()
        self._sightings.filtered += not passed
        return passed

    def _update_position(self) -> None:
        self._sightings.last_hook = "update_position"
        super()._update_position()

    def _on_updated_position(self, order: Any) -> None:
        with self._observed_run.fills.noting(order, self.position.qty):
            super()._on_updated_position(order)

    def _on_open_position(self, order: Any) -> None:
        self._observed_run.active = self
        self._sightings.last_hook = "on_open_position"
        super()._on_open_position(order)

    def _on_close_position(self, order: Any) -> None:
        self._observed_run.active = self
        self._sightings.last_hook = "on_close_position"
        super()._on_close_position(order)

    def _terminate(self) -> None:
        super()._terminate()
        run = self._observed_run
        if self is run.strategies[-1] and not self.trades and not any(each.is_open for each in run.strategies):
            run.hints = no_trade_hints(run.strategies, run.window)

    @property
    def funding_events(self) -> "_Paid":
        """Each symbol's rows of time and rate, as far as they have been paid."""
        return _Paid(self._observed_run.funding)

    def get_candles(self, exchange: str, symbol: str, timeframe: str) -> Any:
        try:
            return super().get_candles(exchange, self._observed_run.jesse_symbols.get(symbol, symbol), timeframe)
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


def _set_indicator_window(bars: int) -> None:
    """Jesse has one setting for this and for the warm-up that it demands of candles with gaps.

    The run starts with it at 0, so that a symbol with less history delays no other, and gets its value here.
    """
    config["env"]["data"]["warmup_candles_num"] = bars
    helpers.CACHED_CONFIG.clear()


def _refuse_unknown_names(run: Run) -> None:
    known = sorted({str(name) for strategy in run.strategies for name in strategy.hp})
    for name in run.given:
        if name not in known:
            declared = f"It declares {', '.join(known)}." if known else "It declares none: add hyperparameters()."
            raise InvalidInput(
                f"The strategy has no hyperparameter '{name[:60]}'.{did_you_mean(name, known)} {declared}"
            )
