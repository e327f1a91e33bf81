"""Compiles the kernels before their first use, which would otherwise wait a minute for them after an install."""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

__all__ = ["compile_kernels", "start_compiling"]

_RULES = {
    "parameters": {"n": {"type": "int", "min": 5, "max": 50, "default": 12}},
    "long": {"entry": "close > ema(n)", "stop_loss": "entry_price - 2 * atr(14)", "exit": "close < lowest(low, n)[1]"},
}


def compile_kernels(all_uses: bool = True) -> None:
    """Run a tiny job on the engine, so that Numba compiles its kernels, by far the largest, and keeps them on disk."""
    from fastcore.costs import Costs
    from fastcore.engine import Simulator, Stepper, prepare_market
    from fastcore.market import Market
    from fastcore.rules import parse_rules
    from fastcore.synthetic import synthetic_minutes

    rows, simulator = synthetic_minutes("2024-01-01", 4), Simulator(parse_rules(_RULES))
    market = prepare_market(Market("SYN-USD", rows[1440:], rows[:1440]), "15m")
    simulator.run(market)
    if all_uses:
        simulator.run_batch(market, [{}], returns=True, costs=Costs())
        Stepper(simulator, market).advance(market.bars[1, 0])


def start_compiling() -> subprocess.Popen[bytes] | None:
    """Start ``compile_kernels`` at low priority, unless it has run since the install. It may outlive this process.

    Not in a thread: Numba has one lock, and a call that needs a small kernel would wait for the largest.
    """
    if _stamp().exists():
        return None
    quiet = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)


def _stamp() -> Path:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    install = [sys.executable, version("numba"), *(source.stat().st_mtime_ns for source in sources)]
    return user_cache_path("jesse-mcp") / f"compiled-{hashlib.sha256(repr(install).encode()).hexdigest()[:16]}"


if __name__ == "__main__":
    os.nice(10)
    with suppress(Timeout), FileLock(_stamp().with_name("compiling.lock"), timeout=0):
        compile_kernels()
        _stamp().touch()
