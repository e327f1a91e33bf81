"""The report tool and command, on results that the other tools really made."""

import base64
import io
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastcore.synthetic import synthetic_minutes
from fastcore.times import date_ms
from mcp_app.reports.building import KINDS, document_of, render
from mcp_app.reports.source import Source
from mcp_app.research.demo_market import RULES
from mcp_app.tools.app import App
from mcp_app.tools.toolsets.reports import archive_of
from tests.support.browser import NARROW, WIDE, visit
from tests.support.clients import COMMAND, configure, environment, memory_client, stdio_client

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:mcp_app.reports", "error:AutoDateLocator")

MARKET = {"exchange": "Synthetic", "symbol": "SYN-USD", "timeframe": "1h"}
RUN = MARKET | {"strategy": "DemoTrend"}
DATES = {"start_date": "2024-01-11", "end_date": "2024-03-10"}
PERIODS = {"training_start": "2024-01-11", "training_end": "2024-02-10"}
PERIODS |= {"testing_start": "2024-02-15", "testing_end": "2024-03-10"}
SEARCH = {"sampler": "random", "max_trials": 40}

MARKUP = '</pre><script>alert(1)</script><img src="missing.png"> {{ 7 * 7 }} &amp; "'
RUN_NAMES = ["<img src=x onerror=alert(1)>", r"$\frac{1$ 日本", "_under\x1bscore", "W" * 60]
LONG_NAME = "W" * 60
IDLE = f"""
from jesse.strategies import Strategy

class {LONG_NAME}(Strategy):
    def hyperparameters(self):
        return [{{"name": "<i>$x^$", "type": int, "min": 1, "max": 3, "default": 1}}]

    def should_long(self):
        if self.index == 0:
            self.log({MARKUP!r})
            self.log("x" * 400)
        return False

    def go_long(self):
        pass
"""
# What each page must say, beyond its kind.
EXPECTED = {
    "backtest": [
        "Equity",
        "Drawdown",
        "Monthly returns",
        "Trades on SYN-USD",
        "Out of sample",
        "Not judged yet",
        "Gross against net",
        "Return against slippage",
        "By regime",
        "By year",
        "Slippage paid",
    ],
    "routes": ["Trades on price", "Profit by symbol", "By symbol", "Futures, 2× cross"],
    "idle": ["No trades", "Equity", "Log (2 lines)"],
    "backtest_batch": ["Sharpe, out of sample", "Run “lost” failed", "Assumptions"],
    "screen": ["Heat map", "Median", "SYNB-USD"],
    "discover": ["Strategies tried", "Finalists"],
    "optimize": ["Verdict: ", "Parameter landscape", "Sharpe by fast", "Testing return"],
    "walk_forward": ["Folds", "Sharpe by fold", "Each fold"],
    "monte_carlo_trades": ["Equity in the scenarios", "The same in any order", "Risk of ruin"],
    "monte_carlo_candles": ["Equity in the scenarios", "Ended in profit"],
    "pairs_analysis": ["Spread", "Z-score", "Covers fees"],
    "pairs_scan": ["Spread of SYNA-USD / SYNB-USD", "q-value"],
    "verdict": ["Evidence", "Checks", "Significance", "What to do next", "Sharpe among the trials"],
    "edge_test": ["Fitness of each search's winner", "p-value"],
    "strategy_audit": ["No look-ahead found", "What slippage would leave", "Probes"],
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, demo_template, executor):
    folder = shutil.copytree(demo_template, tmp_path_factory.mktemp("reports") / "workspace")
    with closing(App(folder, executor=executor)) as app, memory_client(app) as client:
        yield app, client


@pytest.fixture(scope="module")
def answers(lab):
    _, client = lab
    made = {}

    def make(tool, key=None, **arguments):
        made[key or tool] = client.ok(tool, **arguments)
        return made[key or tool]["result_id"]

    client.ok("strategy_write", name=LONG_NAME, code=IDLE)
    client.ok("journal_note", strategy=LONG_NAME, text=f"Note: {MARKUP}", tags=["<b>tag</b>"])
    routes = [{"strategy": "DemoTrend", "symbol": symbol, "timeframe": "1h"} for symbol in ("SYNA-USD", "SYNB-USD")]
    runs = [{"name": name, "hyperparameters": {"slow": 30 + index}} for index, name in enumerate(RUN_NAMES)]
    backtest = make("backtest", **RUN, **DATES)
    make("backtest", "routes", exchange="Synthetic", routes=routes, leverage=2, starting_balance=1e9, **DATES)
    make("backtest", "idle", **MARKET, strategy=LONG_NAME, start_date="2024-01-11", end_date="2024-01-11")
    make("backtest_batch", **RUN, **DATES, runs=[*runs, {"name": "lost", "symbol": "NONE-USD"}])
    make("walk_forward", **RUN, **DATES, **SEARCH, training_days=30, testing_days=15)
    make("monte_carlo_trades", result_id=backtest, num_scenarios=100)
    make("monte_carlo_candles", result_id=backtest, num_scenarios=20)
    make("pairs_analysis", exchange="Synthetic", symbol1="SYNA-USD", symbol2="SYNB-USD", **DATES)
    make("screen", **RUN | {"symbol": None}, **DATES)
    make("discover", **MARKET, **PERIODS, max_candidates=100, finalists=1)
    make("pairs_scan", exchange="Synthetic", **DATES)
    make("edge_test", **RUN, **DATES, max_trials=5, num_permutations=19)
    make("strategy_audit", **RUN, **DATES)
    make("verdict", result_id=make("optimize", **RUN, **PERIODS, **SEARCH, top=2))
    return made


@pytest.fixture(scope="module")
def pages(lab, answers):
    return {key: Path(lab[1].ok("report", result_id=one["result_id"])["path"]) for key, one in answers.items()}


@pytest.fixture(scope="module")
def on_a_phone(pages, chromium, node_tools):
    return dict(zip(pages, visit(chromium, node_tools, pages.values(), NARROW), strict=True))


def document(app, answer):
    return document_of(archive_of(app), app.results.get(answer["result_id"]))


def figures(app, answer):
    return {figure.label: figure for figure in document(app, answer).figures}


def as_number(text):
    return float(re.search(r"[-+]?[\d.]+", text.replace("−", "-").replace(",", ""))[0])


def command(app, *arguments, cwd):
    where = environment(app.workspace)
    return subprocess.run([*COMMAND, "report", *arguments], env=where, cwd=cwd, capture_output=True, text=True)


def test_every_kind_that_the_product_saves_has_a_report_and_a_test():
    sources = [file.read_text() for file in (Path(__file__).parents[2] / "mcp_app").rglob("*.py")]
    saving = r'(?:results\.save\(|searcher\()\s*"(\w+)"'
    saved = {kind for source in sources for kind in re.findall(saving, source)}
    assert saved == set(KINDS) <= set(EXPECTED)


@pytest.mark.parametrize("key", EXPECTED)
def test_a_page_is_whole_offline_and_fits_a_phone(lab, pages, on_a_phone, key):
    seen = on_a_phone[key]
    assert pages[key].parent == lab[0].state_dir.resolve() / "reports"
    assert pages[key].stat().st_size < 2_000_000
    assert seen.faults == []
    assert seen.images >= 1
    assert seen.text.startswith("Synthetic market")
    assert [part for part in EXPECTED[key] if part not in seen.text] == []
    assert not re.search(r"\b(nan|inf|None)\b", " ".join([seen.text, *seen.chart_texts]))


@pytest.mark.parametrize("width", [700, WIDE])
def test_pages_fit_wider_windows(pages, chromium, node_tools, width):
    tables = [pages[key] for key in ("backtest", "backtest_batch", "walk_forward", "idle")]
    assert [seen.faults for seen in visit(chromium, node_tools, tables, width)] == [[]] * len(tables)


def test_the_price_chart_holds_the_real_candles_and_trades_and_zooms(lab, answers, pages, on_a_phone):
    app, seen = lab[0], on_a_phone["backtest"].price_chart
    bars = app.candles.bars(
        app.candles.find("Synthetic", "SYN-USD"), "1h", date_ms("2024-01-11"), date_ms("2024-03-11")
    )
    [market] = json.loads(re.search(r'id="price-data">(.*?)</script>', pages["backtest"].read_text())[1])
    closes = np.cumsum([row[1] for row in market["rows"]]) / 10 ** market["decimals"]
    assert closes == pytest.approx(bars[:, 2], rel=1e-4)
    trades = app.results.section(app.results.get(answers["backtest"]["result_id"]), "trades")
    assert [closes[one[0]] for one in market["trades"]] == pytest.approx(
        [one["entry_price"] for one in trades], rel=1e-4
    )
    assert seen["readout"].startswith(f"Trade 1: {trades[0]['type']} from {trades[0]['entry_price']:.7g}")
    assert seen["views"] == 4, "the first view, a trade, the whole run and a turn of the wheel must all differ"


def test_names_notes_and_logs_stay_text(on_a_phone):
    idle, batch = on_a_phone["idle"], on_a_phone["backtest_batch"]
    assert idle.title == f"Backtest: {LONG_NAME}"
    assert idle.text.count(MARKUP) == 2
    assert "<b>tag</b>" in idle.text and "<i>$x^$" in idle.text
    assert not {"script", "b", "i"} & {*idle.tags, *batch.tags}
    assert RUN_NAMES[0] in batch.text and RUN_NAMES[1] in batch.text
    assert {RUN_NAMES[0], RUN_NAMES[1], " _under score"} <= set(batch.chart_texts)


def test_the_policy_stops_markup_that_got_into_a_page_and_the_browser_check_notices(
    pages, chromium, node_tools, tmp_path
):
    planted = '<script>document.title = "ran"</script><img src="dot.png"><p style="width: 900px">wide</p></main>'
    Image.new("RGB", (1, 1)).save(tmp_path / "dot.png")
    (page := tmp_path / "planted.html").write_text(pages["edge_test"].read_text().replace("</main>", planted))
    [seen] = visit(chromium, node_tools, [page])
    assert seen.title != "ran"
    assert seen.broken_images == 1
    assert sum("Content Security Policy" in complaint for complaint in seen.complaints) == 2
    assert seen.overflowing


@pytest.mark.parametrize("key", EXPECTED)
def test_a_picture_is_an_image_block_of_modest_size(lab, answers, key):
    text, image = lab[1].raw("report", result_id=answers[key]["result_id"], format="png").content
    assert (image.type, image.mimeType) == ("image", "image/png")
    content = base64.b64decode(image.data)
    assert Path(json.loads(text.text)["data"]["path"]).read_bytes() == content
    picture = Image.open(io.BytesIO(content))
    assert len(content) < 200_000 and max(picture.size) <= 1568
    red, _, blue = np.array(picture.convert("RGB"), int).T
    assert np.count_nonzero(blue - red > 50) > 500, "nothing was drawn in the charts' blue"


@pytest.mark.parametrize("key", ["backtest", "routes"])
def test_the_drawn_buy_and_hold_ends_where_the_backtest_says(lab, answers, key):
    app, answer = lab[0], answers[key]
    history = Source(archive_of(app), app.results.get(answer["result_id"])).history()
    assert 100 * (history.held[-1] / history.held[0] - 1) == pytest.approx(answer["buy_and_hold"]["total_return"])
    assert history.equity[-1] == pytest.approx(answer["metrics"]["finishing_balance"])


def test_a_search_leads_with_its_testing_period(lab, answers):
    app, answer = lab[0], answers["optimize"]
    shown = figures(app, answer)
    assert as_number(shown["Testing Sharpe"].value) == round(answer["testing_metrics"]["sharpe_ratio"], 2)
    assert as_number(shown["Trials counted"].value) == answers["verdict"]["trials_counted"]
    days = [datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp() * 1000 for day in ("2024-02-15", "2024-03-11")]
    minutes = app.candles.read(app.candles.find("Synthetic", "SYN-USD"), *map(int, days))
    held = 100 * (minutes[-1, 2] / minutes[0, 1] - 1)
    assert as_number(shown["Testing return"].note) == round(held, 1)


def test_reports_drawn_at_once_equal_one_drawn_alone_and_count_no_trial(lab, answers):
    app = lab[0]
    before = app.ledger.contexts(), app.results.count()

    def drawn(file_format):
        return render(document(app, answers["edge_test"]), file_format)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(drawn, ["png", "html"] * 2)) == [drawn("png"), drawn("html")] * 2
    assert (app.ledger.contexts(), app.results.count()) == before


def test_a_verdict_that_events_have_overtaken_says_so(demo_client, app):
    configure(app.workspace, safety={"holdout_start": "2024-04-01"})
    first = demo_client.ok("backtest", **RUN, **DATES)
    demo_client.ok("verdict", result_id=first["result_id"])
    assert not [one for one in document(app, first).warnings if "verdict" in one]

    second = demo_client.ok("backtest", **RUN, **DATES, hyperparameters={"slow": 40})
    looked = demo_client.ok("verdict", result_id=second["result_id"], use_holdout=True)
    warnings = " ".join(document(app, first).warnings)
    assert "older than the family's look at the holdout" in warnings
    assert re.search(r"does not allow for \d later trial", warnings)
    assert as_number(figures(app, looked)["Holdout"].value) == round(looked["periods"]["holdout"]["sharpe"], 2)
    assert not [one for one in document(app, looked).warnings if "The verdict does not allow" in one]

    configure(app.workspace, safety={"holdout_start": "2024-03-01"})
    assert demo_client.fails("report", result_id=first["result_id"])["code"] == "not_found"


def test_a_real_market_is_not_called_synthetic_and_changed_candles_are_noticed(client, app):
    minutes = synthetic_minutes("2024-01-01", 14, seed=3)
    app.store.add("Own", "OWN-USD", "1m", np.delete(minutes, slice(17_000, 17_030), axis=0))
    dates = {"start_date": "2024-01-11", "end_date": "2024-01-14"}
    answer = client.ok(
        "backtest", strategy=json.dumps(RULES), exchange="Own", symbol="OWN-USD", timeframe="1h", **dates
    )
    assert document(app, answer).notice == ""
    assert "have changed" not in str(client.ok("report", result_id=answer["result_id"]))
    app.store.add("Own", "OWN-USD", "1m", minutes)
    assert "have changed" in str(client.ok("report", result_id=answer["result_id"])["warnings"])


def test_a_search_of_one_parameter_with_no_testing_says_nothing_is_out_of_sample(demo_client, app):
    configure(app.workspace, safety={"require_oos_testing": False})
    training = {name: day for name, day in PERIODS.items() if "training" in name}
    answer = demo_client.ok("optimize", **RUN, **training, hyperparameters={"slow": 60}, max_trials=3, top=1)
    assert figures(app, answer)["Testing Sharpe"].note == "Nothing is out of sample"
    assert "Sharpe by fast" in Path(demo_client.ok("report", result_id=answer["result_id"])["path"]).read_text()


def test_bad_arguments_are_refused(client):
    assert client.fails("report", result_id="../../etc")["code"] == "not_found"
    assert client.fails("report", result_id="x", format="pdf")["code"] == "invalid_argument"


def test_a_picture_crosses_stdio(lab, answers):
    with stdio_client(lab[0].workspace) as client:
        _, image = client.raw("report", result_id=answers["pairs_scan"]["result_id"], format="png").content
    assert base64.b64decode(image.data) == render(document(lab[0], answers["pairs_scan"]), "png")


def test_the_command_writes_the_latest_result_or_a_named_one(lab, answers, tmp_path):
    app = lab[0]
    latest = command(app, "latest", cwd=tmp_path)
    assert Path(latest.stdout.strip()).name == f"{answers['verdict']['result_id']}.html", latest.stderr
    named = command(app, answers["pairs_scan"]["result_id"], "--output", "scan.png", cwd=tmp_path)
    assert named.stdout.strip() == str(tmp_path / "scan.png"), named.stderr
    assert Image.open(tmp_path / "scan.png").format == "PNG"
    refused = command(app, answers["pairs_scan"]["result_id"], "--output", "absent/scan.html", cwd=tmp_path)
    assert refused.returncode == 1 and "Cannot write" in refused.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["scan.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no saved result yet"),
        (["b_0"], "no result 'b_0'"),
        (["--format", "pdf"], "html or png"),
        (["--format", "png", "--output", "a.html"], "ends in .html"),
        (["--output", "."], "is not a file"),
    ],
)
def test_the_command_explains_a_mistake(app, tmp_path, arguments, message):
    done = command(app, *arguments, cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr
