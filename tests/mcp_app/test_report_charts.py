"""The arithmetic behind reports' charts, and their layout at awkward sizes."""

from datetime import UTC, datetime
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from fastcore.times import DAY_MS, date_ms
from mcp_app.reports import canvas, charts, formats
from mcp_app.reports.landscape import best_in_cells, landscape_charts
from mcp_app.reports.trading import History, drawdown_of, history_charts, monthly_returns
from mcp_app.research.analysis.holding import growth

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning", "error::DeprecationWarning")

START = date_ms("2023-11-20")


def walk(days, drift=0.0, seed=0):
    steps = np.random.default_rng(seed).normal(drift, 0.02, days)
    return START + DAY_MS * np.arange(days + 1.0), 10_000 * np.exp(np.r_[0, steps.cumsum()])


def layout_faults(chart, width):
    """Texts that leave the chart or lie on one another."""
    with canvas.drawing(width, chart.height) as figure:
        canvas.place(figure, chart, 0, 0, width)
        FigureCanvasAgg(figure).draw()
        ax, texts = figure.axes[0], []
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            texts += [axis.label, *(tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high)]
        texts += [*ax.texts, *(ax.get_legend().texts if ax.get_legend() else ())]
        boxes = [(one.get_text(), one.get_window_extent()) for one in texts if one.get_text() and one.get_visible()]
    outside = [text for text, box in boxes if min(box.x0, box.y0, width - box.x1, chart.height - box.y1) < -1]
    return outside + [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]


def test_monthly_returns_equal_each_months_days_compounded():
    times, equity = walk(400)
    expected = {}
    for began, before, after in zip(times, equity, equity[1:], strict=False):
        month = f"{datetime.fromtimestamp(began / 1000, UTC):%Y-%m}"
        expected[month] = expected.get(month, 1) * after / before
    months, returns = monthly_returns(times, equity)
    assert dict(zip(map(str, months), 1 + returns / 100, strict=True)) == pytest.approx(expected)


def test_drawdown_counts_the_starting_balance_as_a_peak():
    assert drawdown_of(np.array([100.0, 80, 120, 90])).tolist() == pytest.approx([0, -20, 0, -25])


def test_buy_and_hold_uses_only_daily_bars_that_have_closed():
    candles = np.array([[START + day * DAY_MS, 10 + day, 11 + day, 0, 0, 0] for day in range(3)], float)
    assert growth(candles, 1440, START + DAY_MS * np.arange(4.0)).tolist() == [1, 1.1, 1.2, 1.3]


def test_a_testing_account_compounds_onto_the_training_one():
    training, testing = History(*np.array([[0, 1], [100, 150]])), History(*np.array([[5, 6], [100, 90]]))
    joined = training.then(testing)
    assert (joined.equity.tolist(), joined.split_ms) == ([100, 150, 150, 135], 5)


@pytest.mark.parametrize("length", [1, 1200, 1201, 54_321])
def test_a_thinned_line_keeps_its_ends_and_extremes(length):
    values = np.random.default_rng(length).normal(size=length)
    kept = canvas.outline(values)
    assert {0, length - 1, values.argmin(), values.argmax()} <= set(kept)
    assert len(kept) <= 1202 and kept.max() < length


def test_a_cell_of_the_landscape_holds_its_best_trial():
    x, y, values = np.array([[0, 0.2, 2, 2], [0, 0.1, 0, 2], [1, 3, np.nan, -2]])
    best = best_in_cells(x, y, values, np.arange(3.0), np.arange(3.0))
    np.testing.assert_array_equal(best, [[3, np.nan], [np.nan, -2]])


@pytest.mark.parametrize("width", [340, 1040])
@pytest.mark.parametrize(("days", "drift"), [(1, 0), (3, 0), (12, 0), (59, 0), (200, -0.05), (700, 0.03), (3650, 0)])
def test_no_label_of_a_history_is_cut_off_or_covered(days, drift, width):
    times, equity = walk(days, drift)
    for chart in history_charts(History(times, equity, walk(days, seed=1)[1], times[days // 2])):
        assert layout_faults(chart, width) == [], chart.title


def test_a_ruined_account_is_drawn_and_has_no_later_monthly_return():
    times, equity = walk(90)
    equity[30:] = -500
    assert np.isnan(monthly_returns(times, equity)[1][-1])
    assert [layout_faults(chart, 490) for chart in history_charts(History(times, equity, None))] == [[], [], []]


@pytest.mark.parametrize("width", [340, 490])
def test_long_names_options_and_undefined_values_fit(width):
    options = ["exponential", "simple", None, True, "$weighted^$"]
    trials = [
        {"parameters": {"kind": options[index % 5], "risk": 1e-5 * index, "same": 3}, "sharpe": index % 7 or None}
        for index in range(1, 60)
    ]
    names = ["a rather long name for a run", "WWWWWWWWWWWWWWWWWWWWWWWWWWWWWW", "b"]
    drawn = [
        *landscape_charts(trials, ["risk", "kind", "same"], 59),
        charts.ranking("", list(zip(names, [12.5, -11.25, None], strict=True))),
        charts.lines("", {name: walk(30, seed=seed) for seed, name in enumerate(names)}),
    ]
    assert [layout_faults(chart, width) for chart in drawn] == [[]] * 6


@pytest.mark.parametrize("width", [340, 490])
@pytest.mark.parametrize(
    ("name", "count", "title"),
    [
        ("RENDER-USDT", 32, "Sharpe"),
        ("RENDER-USDT", 64, "Sharpe (the best 35 of 64)"),
        ("1000SHIB-USDT, slow trend, 4h", 32, "Sharpe (the best 16 of 32)"),
    ],
)
def test_a_ranking_cuts_no_name_and_says_what_it_leaves_out(name, count, title, width):
    chart = charts.ranking("Sharpe", [(f"{name} {index}", 2 - index / 10) for index in range(count)])
    with canvas.drawing(width, chart.height) as figure:
        canvas.place(figure, chart, 0, 0, width)
        texts = [one.get_text() for one in (*figure.axes[0].get_yticklabels(), *figure.axes[0].texts)]
    assert chart.title == title and f"{name} 15" in texts and layout_faults(chart, width) == []


def test_an_undefined_figure_is_a_dash_and_a_small_risk_is_not_zero():
    shows = formats.number, formats.change, formats.share, formats.probability, formats.precise
    assert {show(value) for show in shows for value in (None, np.nan, np.inf)} == {"–"}
    assert [formats.share(value) for value in (0, 0.0002, 0.9996, 1)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
    assert [formats.number(value) for value in (-0.001, -1234.5, 3e15)] == ["0.00", "−1,234.50", "3.00e+15"]
    assert [formats.change(value) for value in (0, 12.34, -4321.5, 1_234_567)] == [
        "0.0%",
        "+12.3%",
        "−4,322%",
        "+1.23M%",
    ]
