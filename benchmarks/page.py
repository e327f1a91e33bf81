"""Writes docs/performance.md from the figures that the last benchmark run recorded."""

import json
import platform
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from cpuinfo import get_cpu_info

from benchmarks.conftest import FIGURES
from fastcore.threads import available_cores

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEAD = """\
# Performance

`make bench` regenerates this page; it needs the real candles that [contributing](contributing.md) describes. Each
figure is measured beside its peer in the same run, after a check that their answers agree. Unless a row says
otherwise, the work is a year of real Bitfinex BTC-USD minutes, traded at 1h by two EMAs with an ATR stop and target.

A ratio with a target of "≥" is a speed-up over the peer that its method names. One with "≤" is a cost, as a multiple
of the peer's. Cold is the first call in a process, with kernels cached on disk; the first ever use also compiles them.

Measured on {cpu} with {cores} cores, Python {python}, Jesse {jesse} and Numba {numba}. On a shared virtual machine
times can drift by half between runs, and ratios by a quarter.

The estimates for 100 cores are the lesser of what warm nodes could deliver and what the server's one thread can feed
them, and leave out the rest of a call.

Where the time goes in the rows that miss, as far as it has been profiled:

- **The slowest indicators** have no kernel, so Jesse computes each period's column in a worker.
- **Gaussian noise:** 65% is one arithmetic loop over every minute, at about 6 ns a row.
- **A second core on candle scenarios:** 12% of a bootstrap scenario is Python, and a whole call also waits for Jesse.
- **A pair:** the engine takes 2.2 ms of CPU for a trial of its Python, which runs on every bar, against 0.2 ms for two
  EMAs. Each look-back's fit adds about 50 ms, once.
- **Net searches:** each trial's fills are recorded and re-priced, which makes the engine 1.2 to 1.5 times slower.
- **`backtest`:** the server's own part is 5% of the CPU time, with no hot spot. The ratio drifts from 1.08 to 1.22.
- **Memory for ten times the trials:** batches grow to 256 trials, and no further.
"""
COLUMNS = "| Work | Result | Target | Cold | Warm | Peer | Method |\n|---|--:|--:|--:|--:|--:|---|"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds):
    if seconds is None:
        return ""
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "µs"))
    return f"{number(seconds / scale)} {unit}"


def row(figure):
    unit = figure["unit"] if figure["unit"] in ("×", "%", "") else f" {figure['unit']}"
    bounds = (("≥", figure["at_least"]), ("≤", figure["at_most"]))
    target = ", ".join(f"{sign} {number(bound)}{unit}" for sign, bound in bounds if bound is not None)
    result = f"**{number(figure['value'])}{unit}**{'' if figure['met'] else ' (missed)'}"
    times = (duration(figure[name]) for name in ("cold", "warm", "peer"))
    return f"| {' | '.join([figure['work'], result, target, *times, figure['method']])} |"


def main():
    about = {"cpu": get_cpu_info()["brand_raw"], "cores": available_cores(), "python": platform.python_version()}
    lines = [HEAD.format(**about, jesse=version("jesse"), numba=version("numba"))]
    files = sorted(FIGURES.glob("*.json"))
    if not files:
        raise SystemExit("No benchmark recorded a figure, so the page is left as it was.")
    for topic, paths in groupby(files, lambda path: path.name.split(".")[0]):
        rows = [row(figure) for path in paths for figure in json.loads(path.read_text())]
        lines += [f"## {topic.replace('_', ' ').title()}\n", COLUMNS, *rows, ""]
    PAGE.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
