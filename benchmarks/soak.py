"""A bounded soak: 8 clients make 2,000 mixed calls to 2 servers on one workspace, while workers and one server are
killed at random. Then copies of the workspace are damaged and repaired. Run ``python -m benchmarks.soak [calls]``; it
exits with 1 if a write is lost, a call hangs, damage goes untold or the surviving server's memory keeps growing.
"""

import contextlib
import os
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import polars as pl
import psutil

from fastcore.synthetic import synthetic_minutes
from mcp_app.research import demo_market
from mcp_app.research.candles.upkeep import repair_workspace
from mcp_app.tools.app import App
from tests.support.clients import memory_client
from tests.support.servers import HttpServer

CLIENTS = 8
HANG_SECONDS = 120
MOST_GROWTH_MB = 60
RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
DATES = {"start_date": "2024-01-12", "end_date": "2024-01-25"}
PERIODS = {"training_start": "2024-01-12", "training_end": "2024-01-25"}
PERIODS |= {"testing_start": "2024-01-26", "testing_end": "2024-01-30"}

COUNTS = "SELECT symbol, count(*) FROM candles GROUP BY 1 ORDER BY 1"
DAMAGE = {
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "removed": Path.unlink,
    "overwritten": lambda path: path.write_bytes(random.Random(0).randbytes(4096) + path.read_bytes()[4096:]),
}


@dataclass
class Tally:
    remaining: int
    outcomes: Counter = field(default_factory=Counter)
    acknowledged: list = field(default_factory=list)  # (tool, arguments, data)
    problems: list = field(default_factory=list)
    memory_mb: list = field(default_factory=list)
    slowest: float = 0.0


def next_call(draw, number):
    tuned = RUN | DATES | {"hyperparameters": {"fast": draw.randint(5, 50), "slow": draw.randint(20, 200)}}
    menu = [
        (20, "backtest", tuned),
        (4, "optimize", RUN | PERIODS | {"sampler": "random", "max_trials": 200, "top": 1, "seed": number}),
        (6, "monte_carlo_trades", tuned | {"seed": number}),
        (3, "monte_carlo_candles", tuned | {"num_scenarios": 50, "seed": number}),
        (5, "strategy_write", {"name": f"Soak{number}", "rules": demo_market.RULES}),
        (8, "candles_import", {"exchange": "Soak", "symbol": f"S{number}-USD", "path": "day.parquet"}),
        (4, "candles_query", {"sql": "SELECT count(*) FROM candles WHERE symbol = 'SYN-USD'"}),
        (20, "journal_note", {"strategy": "DemoTrend", "text": f"note {number}"}),
        (10, "results_list", {}),
        (10, "journal_get", {"strategy": "DemoTrend"}),
        (10, "status", {}),
    ]
    return draw.choices(menu, [weight for weight, *_ in menu])[0][1:]


async def work(server, tally, seed):
    draw = random.Random(seed)
    while tally.remaining > 0:
        life = server.process

        async def notice_death(scope, life=life):
            while life.poll() is None:
                await anyio.sleep(0.1)
            scope.cancel()

        try:
            async with anyio.create_task_group() as watching:
                watching.start_soon(notice_death, watching.cancel_scope)
                async with server.session() as session:
                    while tally.remaining > 0:
                        await call_once(session, tally, draw)
                watching.cancel_scope.cancel()
        except Exception:
            tally.outcomes["lost connection"] += 1
        await anyio.sleep(0.3)


async def call_once(session, tally, draw):
    tally.remaining -= 1
    tool, arguments = next_call(draw, tally.remaining)
    started = time.monotonic()
    with anyio.move_on_after(HANG_SECONDS) as waiting:
        envelope = (await session.call_tool(tool, arguments)).structuredContent
    tally.slowest = max(tally.slowest, time.monotonic() - started)
    if waiting.cancelled_caught:
        tally.problems.append(f"{tool} hung")
    elif envelope["ok"]:
        tally.outcomes["ok"] += 1
        tally.acknowledged.append((tool, arguments, envelope["data"]))
    else:
        error = envelope["error"]
        tally.outcomes[f"{error['code']}: {error['message'][:70]}"] += 1
        if error["detail"].get("unexpected"):
            tally.problems.append(f"{tool} crashed: {error['message']}")


def disturb(steady, doomed, tally, stop):
    """Kill only what the two servers started."""
    draw, total = random.Random(0), tally.remaining
    kills_at = sorted(draw.sample(range(total // 10, total), 3))
    while not stop.wait(0.5):
        tally.memory_mb.append(psutil.Process(steady.process.pid).memory_info().rss / 2**20)
        if kills_at and tally.remaining < kills_at[-1]:
            kills_at.pop()
            doomed.process.kill()
            doomed.process.wait()
            doomed.start()
            tally.outcomes["servers killed"] += 1
        elif draw.random() < 0.3:
            server = psutil.Process(draw.choice([steady, doomed]).process.pid)
            with contextlib.suppress(psutil.NoSuchProcess):
                # Mostly a worker; now and then the process that forks them, which takes seconds to start again.
                children = server.children(recursive=True)
                victims = [child for child in children if child.ppid() != server.pid or draw.random() < 0.1]
                if victims:
                    draw.choice(victims).kill()
                    tally.outcomes["workers killed"] += 1


def lost_writes(app, acknowledged):
    notes = {row[0] for row in app.records.read("SELECT text FROM journal_notes")}
    results = {result.id for result in app.results.newest()}
    tried = {str(trial.parameters) for context in app.ledger.contexts() for trial in app.ledger.trials(context)}
    checks = {
        "journal_note": lambda arguments: arguments["text"] in notes,
        "strategy_write": lambda arguments: app.strategies.read(arguments["name"]).rules == demo_market.RULES,
        "candles_import": lambda arguments: (
            len(app.candles.read(app.candles.find("Soak", arguments["symbol"]))) == 1440
        ),
        "backtest": lambda arguments: str(arguments["hyperparameters"]) in tried,
    }
    return [
        f"lost: {tool} {arguments}"
        for tool, arguments, data in acknowledged
        if "job_id" not in data
        and (
            not checks.get(tool, lambda _: True)(arguments)
            or ("result_id" in data and data["result_id"] not in results)
        )
    ]


def soak(workspace, calls):
    with contextlib.closing(App(workspace)) as app:
        demo_market.add_demo_market(app.store, days=30)
        app.strategies.write("DemoTrend", app.strategies.from_rules(demo_market.RULES))
        day = pl.DataFrame(synthetic_minutes("2024-01-01", 1), ["timestamp", "open", "close", "high", "low", "volume"])
        day.cast({"timestamp": pl.Int64}).write_parquet(workspace / "day.parquet")
        tally, stop = Tally(calls), threading.Event()
        with contextlib.closing(HttpServer(workspace)) as steady, contextlib.closing(HttpServer(workspace)) as doomed:
            disturber = threading.Thread(target=disturb, args=(steady, doomed, tally, stop))
            disturber.start()

            async def clients():
                with anyio.fail_after(120 + calls):
                    async with anyio.create_task_group() as group:
                        for index in range(CLIENTS):
                            group.start_soon(work, (steady, doomed)[index % 2], tally, index)

            try:
                anyio.run(clients)
            finally:
                stop.set()
                disturber.join()
        tally.problems += lost_writes(app, tally.acknowledged)
        if app.records.read("PRAGMA integrity_check")[0][0] != "ok":
            tally.problems.append("the records are damaged")
    return tally


@contextlib.contextmanager
def opened(workspace):
    with contextlib.closing(App(workspace)) as app, memory_client(app) as client:
        yield app, client


def damage_records(workspace, damage, acknowledged):
    """Damage must be refused, and a repair must lose nothing or else say that it has."""
    damage(workspace / ".jesse-mcp/records.sqlite")
    with opened(workspace) as (_, client):
        if "jesse-mcp repair" not in str(client.call("results_list")["error"]):
            yield "it was not refused"
    repair_workspace(workspace / ".jesse-mcp")
    with opened(workspace) as (app, _):
        admits_loss = bool(app.losses.all())
        yield from lost_writes(app, [one for one in acknowledged if not admits_loss or one[0] == "candles_import"])


def damage_backups_too(workspace, damage, acknowledged):
    for backup in list(workspace.glob(".jesse-mcp/backups/*.sqlite")):
        damage(backup)
    yield from damage_records(workspace, damage, acknowledged)
    with opened(workspace) as (_, client):
        if "may be lost" not in str(client.ok("status")["warnings"]):
            yield "status is silent on the lost ledger"


def damage_candles(workspace, damage, acknowledged):
    """One symbol's file must spoil no other's, and be named."""
    with opened(workspace) as (app, client):
        before = client.ok("candles_query", sql=COUNTS, max_rows=1000)["rows"]
        damage(app.candles.files(app.candles.find(None, "SYN-USD"))[0][0])
        after = client.call("candles_query", sql=COUNTS, max_rows=1000)
        if not after["ok"] or after["data"]["rows"] != [row for row in before if row[0] != "SYN-USD"]:
            yield f"SQL answered {str(after)[:200]}"
        if "SYN-USD" not in str(client.ok("status")["warnings"]):
            yield "status is silent on it"


def survive_damage(workspace, tally):
    for case in (damage_records, damage_backups_too, damage_candles):
        for name, damage in DAMAGE.items():
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(shutil.copytree(workspace, Path(folder).resolve() / "copy"))
                tally.problems += [f"{case.__name__}, {name}: {one}" for one in case(copy, damage, tally.acknowledged)]
                tally.outcomes["files damaged"] += 1


def main():
    calls = int(sys.argv[1]) if sys.argv[1:] else 2000
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        tally = soak(Path(folder), calls)
        survive_damage(Path(folder), tally)
    quarter = len(tally.memory_mb) // 4
    memory = [round(statistics.median(tally.memory_mb[quarter * n : quarter * (n + 1)])) for n in range(4)]
    if memory[3] - memory[1] > MOST_GROWTH_MB:
        tally.problems.append("memory kept growing")
    print(f"{calls} calls in {time.monotonic() - started:.0f} s, the slowest {tally.slowest:.1f} s")
    print(dict(tally.outcomes))
    print(f"The surviving server's median memory by quarter: {memory} MB")
    print("\n".join(tally.problems) or f"No call hung, and all {len(tally.acknowledged)} acknowledged calls hold.")
    sys.exit(bool(tally.problems))


if __name__ == "__main__":
    main()
