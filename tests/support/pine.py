"""Runs Pine in PineTS, in a Node process of its own, on candles that the test supplies."""

import json
import subprocess

import numpy as np

HOUR_MS = 3_600_000


def run_pine(node_tools, scripts, hours, tick=1e-6):
    """Return, for each script, its ``trades`` and ``plots``, or its ``error``."""
    request = json.dumps({"bars": hours.tolist(), "minutes": 60, "tick": tick, "scripts": scripts})
    done = subprocess.run(["node", "run_pine.mjs"], cwd=node_tools, input=request, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def starting_at(code, time):
    assert "input.time(0," in code
    return code.replace("input.time(0,", f"input.time({int(time)},")


def without_gaps(minutes):
    """Open each minute at the last close, as Jesse does, so that both sides see the same bars."""
    rows = np.array(minutes)
    rows[1:, 1] = rows[:-1, 2]
    rows[:, 3], rows[:, 4] = rows[:, [1, 3]].max(axis=1), rows[:, [1, 4]].min(axis=1)
    return rows


def hourly(minutes):
    rows = minutes.reshape(-1, 60, 6)
    columns = rows[:, -1, 2], rows[:, :, 3].max(axis=1), rows[:, :, 4].min(axis=1), rows[:, :, 5].sum(axis=1)
    return np.column_stack((rows[:, 0, :2], *columns))


def pine_positions(trades):
    """(entry bar, side, exit bar, quantity) of each position. Pine lists every partial fill as a trade."""
    positions = []
    for trade in sorted(trades, key=lambda trade: (trade["entry_time"], int(trade["entry_id"].partition(" ")[2] or 0))):
        opened, closed = trade["entry_time"] // HOUR_MS, trade.get("exit_time", np.inf) / HOUR_MS
        last = positions[-1] if positions else None
        if last and (opened == last[0] or opened < last[2]) and (trade["size"] > 0) == (last[1] == "long"):
            last[2:] = max(last[2], closed), last[3] + abs(trade["size"])
        else:
            positions.append([opened, "long" if trade["size"] > 0 else "short", closed, abs(trade["size"])])
    return [tuple(position) for position in positions]


def jesse_positions(trades):
    """The same for Jesse, which stamps a fill with the end of its minute."""
    return [
        (int(trade["opened_at"] - 1) // HOUR_MS, trade["type"], int(trade["closed_at"] - 1) // HOUR_MS, trade["qty"])
        for trade in trades
    ]
