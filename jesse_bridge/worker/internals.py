"""Every private member of Jesse that we touch. The other modules use what is offered here.

Before moving to another release of Jesse, run ``tests/jesse_bridge/test_internals.py``, which holds each to its
signature and its place in a backtest.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Any

from jesse import helpers
from jesse.config import config
from jesse.modes import backtest_mode
from jesse.services import candle_service, logger
from jesse.strategies import Strategy

from fastcore.checks import Floats
from fastcore.market import TIME

_SILENT = logging.Logger("silent", logging.CRITICAL)


class Listener:
    """Is told what Jesse does with each route's strategy."""

    def starting(self, strategy: Any) -> None:
        """Its hyperparameters are about to be set."""

    def entering(self, strategy: Any, hook: str) -> None:
        """Jesse is about to call one of the hooks that can place orders."""

    def deciding(self, strategy: Any) -> None:
        """A bar has closed, and its turn begins."""

    def filtered(self, strategy: Any, passed: bool) -> None: ...

    def decided(self, strategy: Any) -> None: ...

    def filling(self, strategy: Any, order: Any) -> AbstractContextManager[None]:
        """Surrounds the hooks that answer a fill, which the position already shows."""
        return nullcontext()

    def ending(self, strategy: Any) -> None:
        """The candles are used up, and its position is about to be closed."""

    def ended(self, strategy: Any) -> None: ...


class Heard(Strategy):
    """Tells its listeners of Jesse's steps, by inheritance alone, so that its results stay the same."""

    _listeners: Sequence[Listener]

    def _init_objects(self) -> None:
        for listener in self._listeners:
            listener.starting(self)
        super()._init_objects()

    def _execute(self) -> None:
        if not self.index:
            logger.LOGGERS["backtest"] = _SILENT  # or Jesse opens a log file at the first error-level line
        for listener in self._listeners:
            listener.deciding(self)
        super()._execute()
        for listener in self._listeners:
            listener.decided(self)

    def _execute_long(self) -> None:
        _tell_of(self, "go_long")
        super()._execute_long()

    def _execute_short(self) -> None:
        _tell_of(self, "go_short")
        super()._execute_short()

    def _execute_filters(self) -> bool:
        passed: bool = super()._execute_filters()
        for listener in self._listeners:
            listener.filtered(self, passed)
        return passed

    def _update_position(self) -> None:
        _tell_of(self, "update_position")
        super()._update_position()

    def _on_updated_position(self, order: Any) -> None:
        with ExitStack() as stack:
            for listener in self._listeners:
                stack.enter_context(listener.filling(self, order))
            super()._on_updated_position(order)

    def _on_open_position(self, order: Any) -> None:
        _tell_of(self, "on_open_position")
        super()._on_open_position(order)

    def _on_close_position(self, order: Any) -> None:
        _tell_of(self, "on_close_position")
        super()._on_close_position(order)

    def _terminate(self) -> None:
        for listener in self._listeners:
            listener.ending(self)
        super()._terminate()
        for listener in self._listeners:
            listener.ended(self)


def _tell_of(strategy: Heard, hook: str) -> None:
    for listener in strategy._listeners:
        listener.entering(strategy, hook)


def set_indicator_window(bars: int) -> None:
    """Jesse has one setting for this and for the warm-up that it demands of candles with gaps.

    A run starts with it at 0, so that a symbol with less history delays no other, and gets its value here.
    """
    config["env"]["data"]["warmup_candles_num"] = bars
    helpers.CACHED_CONFIG.clear()


def allow_short_histories() -> None:
    """After a fill on a coarse bar, Jesse looks among its last 20 bars for one to update, and mostly finds none.

    With fewer bars than that it runs off their start. This ends the search there, and changes no run that it finishes.
    """
    add_candle, update_forming_bars = candle_service.add_candle, backtest_mode._update_all_routes_a_partial_candle

    def add_if_found(*arguments: Any, **named: Any) -> None:
        with suppress(IndexError):
            add_candle(*arguments, **named)

    def update(*arguments: Any) -> None:
        try:
            update_forming_bars(*arguments)
        except IndexError:
            candle_service.add_candle = add_if_found
            update_forming_bars(*arguments)
            candle_service.add_candle = add_candle

    backtest_mode._update_all_routes_a_partial_candle = update


def obey(strategy: Any, action: str, qty: float) -> None:
    """Do what ``fastcore.engine.Stepper`` does on a command. One that does not apply is skipped."""
    strategy._simulate_market_order_execution()
    broker = strategy.broker
    if action in ("long", "short") and strategy.is_close:
        _open(strategy, action, qty)
    elif action == "average" and strategy.is_open:
        (broker.buy_at_market if strategy.is_long else broker.sell_at_market)(qty)
        strategy._simulate_market_order_execution()
        _cover_with_exits(strategy, abs(strategy.position.qty), 1.0)
        strategy._detect_and_handle_entry_and_exit_modifications()
    elif action == "close" and strategy.is_open:
        if strategy.is_spot_trading:
            broker.cancel_all_orders()
        broker.reduce_position_at(strategy.position.qty, strategy.price, strategy.price)


def _open(strategy: Any, side: str, qty: float) -> None:
    """Enter at the market, past the filters, with the exits that the strategy plans for an entry of its own."""
    strategy._execute_cancel()
    hook, entry = f"go_{side}", "buy" if side == "long" else "sell"
    plan = getattr(strategy, hook)

    def resized_plan() -> None:
        plan()
        planned = sum(abs(level[0]) for level in strategy._get_formatted_order(getattr(strategy, entry)))
        _cover_with_exits(strategy, qty, qty / planned if planned else 1.0)
        setattr(strategy, entry, (qty, strategy.price))

    vars(strategy).update({hook: resized_plan, "filters": list})
    (strategy._execute_long if side == "long" else strategy._execute_short)()
    del vars(strategy)[hook], vars(strategy)["filters"]


def _cover_with_exits(strategy: Any, qty: float, share: float) -> None:
    for kind in ("stop_loss", "take_profit"):
        levels = strategy._get_formatted_order(getattr(strategy, kind))
        if len(levels):
            setattr(strategy, kind, [(qty if len(levels) == 1 else size * share, price) for size, price in levels])


def is_crypto(provider: Any, symbol: str) -> bool:
    """Whether one of Jesse's Massive providers takes a symbol for a coin, whose market never closes."""
    return bool(provider._provider_symbol(symbol, "").startswith("X:"))


def unveil_just_in_time(real: Mapping[str, Floats]) -> None:
    """Write real rows over the decoys in each of Jesse's copies just before it reads them, in both of its engines."""
    new_candles = backtest_mode._simulate_new_candles
    apply_event = backtest_mode._apply_timestamp_replay_event
    prepare_warmup = backtest_mode._prepare_timestamp_replay_warmup
    offsets: dict[str, int] = {}

    def dense_step(candles: Any, pipelines: Any, first: int, count: int, pairs: list[Any], *more: Any) -> None:
        for rows, _, _, symbol, storage in pairs:
            rows[first : first + count] = due = real[symbol][first : first + count]
            if storage is not None:
                start = offsets.setdefault(symbol, storage.index + 1) + first
                storage.array[start : start + len(due)] = due
        new_candles(candles, pipelines, first, count, pairs, *more)

    def sparse_step(event: dict[str, Any], candles: Any, *more: Any, **named: Any) -> Any:
        for key, index in event["sources"]:
            rows = candles[key]["candles"]
            rows[index] = real[candles[key]["symbol"]][index - len(rows)]  # from the end: warm-up may come first
        return apply_event(event, candles, *more, **named)

    def sparse_start(candles: Any, start_ms: int) -> None:
        for entry in candles.values():
            own = real[entry["symbol"]]
            early = own[:, TIME] < start_ms
            entry["candles"][-len(own) :][early] = own[early]
        prepare_warmup(candles, start_ms)

    backtest_mode._simulate_new_candles = dense_step
    backtest_mode._apply_timestamp_replay_event = sparse_step
    backtest_mode._prepare_timestamp_replay_warmup = sparse_start
