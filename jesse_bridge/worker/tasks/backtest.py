"""One Jesse backtest."""

from jesse_bridge.worker.simulation import simulate as run

__all__ = ["run"]
