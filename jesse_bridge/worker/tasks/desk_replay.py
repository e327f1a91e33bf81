"""A backtest that obeys a desk's commands, and tells how things stood before its end closed the position."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jesse.store import store

from fastcore.checks import Floats
from jesse_bridge.worker.simulation import simulate
from jesse_bridge.writers.commanded_source import Command, with_commands


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    fills: list[tuple[float, float, float]] = []
    seen: dict[str, Any] = {"qty": 0.0}

    def extend(base: Any) -> Any:
        class Watched(base):
            def should_long(self) -> bool:
                return self.time > payload["muted_until"] and super().should_long()

            def should_short(self) -> bool:
                return self.time > payload["muted_until"] and super().should_short()

            def _on_updated_position(self, order: Any) -> None:
                if "orders" not in seen and self.position.qty != seen["qty"]:
                    fills.append((store.app.time, self.position.qty - seen["qty"], order.price))
                    seen["qty"] = self.position.qty
                super()._on_updated_position(order)

            def _terminate(self) -> None:
                seen["orders"] = [
                    [(order.submitted_via or order.side).replace("-", "_"), order.type.lower(), order.qty, order.price]
                    for order in store.orders.get_active_orders(self.exchange, self.symbol)
                    if order.is_active
                ]
                super()._terminate()

        namespace = {"Watched": Watched, "__name__": base.__module__}
        exec(with_commands("", "Watched", [Command(*command) for command in payload["commands"]]), namespace)
        namespace["Watched"].__name__ = base.__name__
        return namespace["Watched"]

    simulate(payload, arrays, extend)
    return {"orders": seen["orders"]}, {"fills": np.array(fills, dtype=np.float64).reshape(-1, 3)}
