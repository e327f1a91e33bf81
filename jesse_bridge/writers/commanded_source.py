"""Makes Jesse replay the commands that a ``fastcore.engine.Stepper`` takes, so that it can confirm the trades."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fastcore.errors import InvalidInput


@dataclass(frozen=True)
class Command:
    time: float  # ms at which a bar of the route closed; the command follows the strategy's own turn
    action: Literal["long", "short", "average", "close"]
    qty: float = 0.0


_SUBCLASS = """

class {name}({name}):
    _commands = {commands!r}

    def _execute(self):
        super()._execute()
        for action, qty in self._commands.get(int(self.time), ()):
            self._simulate_market_order_execution()
            if action in ('long', 'short') and self.is_close:
                self._open_by_command(action, qty)
            elif action == 'average' and self.is_open:
                (self.broker.buy_at_market if self.is_long else self.broker.sell_at_market)(qty)
                self._simulate_market_order_execution()
                self._cover_with_exits(abs(self.position.qty), 1.0)
                self._detect_and_handle_entry_and_exit_modifications()
            elif action == 'close' and self.is_open:
                if self.is_spot_trading:
                    self.broker.cancel_all_orders()
                self.broker.reduce_position_at(self.position.qty, self.price, self.price)

    def _open_by_command(self, side, qty):
        self._execute_cancel()
        plan, entry = getattr(self, 'go_' + side), 'buy' if side == 'long' else 'sell'

        def resized_plan():
            plan()
            planned = sum(abs(level[0]) for level in self._get_formatted_order(getattr(self, entry)))
            self._cover_with_exits(qty, qty / planned if planned else 1.0)
            setattr(self, entry, (qty, self.price))

        vars(self).update({{'go_' + side: resized_plan, 'filters': list}})
        getattr(self, '_execute_' + side)()
        del vars(self)['go_' + side], vars(self)['filters']

    def _cover_with_exits(self, qty, share):
        for kind in ('stop_loss', 'take_profit'):
            levels = self._get_formatted_order(getattr(self, kind))
            if len(levels):
                setattr(self, kind, [(qty if len(levels) == 1 else size * share, price) for size, price in levels])
"""


def with_commands(source: str, class_name: str, commands: Iterable[Command]) -> str:
    """Return a strategy's text with its class extended to obey commands. One that does not apply is skipped."""
    if not class_name.isidentifier():
        raise InvalidInput(f"{class_name[:60]!r} is not the name of a class.")
    by_time: dict[int, list[tuple[str, float]]] = {}
    for command in commands:
        by_time.setdefault(int(command.time), []).append((command.action, float(command.qty)))
    return source + _SUBCLASS.format(name=class_name, commands=by_time)
