"""Ways in which an agent works, each on made-up markets whose truth is known. ``study.py`` repeats them.

A workflow is given an empty workspace and a seeded generator. It returns the verdicts that it asked for, and counts as
supported if any of them is.
"""

import calendar
from functools import partial

import numpy as np
from scipy.signal import lfilter

from fastcore.candles import aggregate
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, date_ms, iso_date, timeframe_minutes
from mcp_app.research.demo_market import RULES

START_MS = date_ms("2020-01-01")
# A fee would make noise lose, and the target for false support easy.
FREE = {"fee": 0, "costs": {"slippage_bps": 0}}
HALF = "size_to_qty(0.5 * balance, close)"
FOLLOW = {
    "long": {"entry": "close > open", "exit": "close < open"},
    "short": {"entry": "close < open", "exit": "close > open"},
    "qty": HALF,
}
FADE = {"long": FOLLOW["short"], "short": FOLLOW["long"], "qty": HALF}
CHANNEL = {
    "parameters": {
        "n": {"type": "int", "min": 5, "max": 60, "default": 20},
        "k": {"type": "float", "min": 0, "max": 0.3, "default": 0.1},
    },
    "long": {"entry": "close > ema(n) + k * atr(14)", "exit": "close < ema(n)"},
    "short": {"entry": "close < ema(n) - k * atr(14)", "exit": "close > ema(n)"},
    "qty": HALF,
}
MARTINGALE = """from jesse.strategies import Strategy


class Martingale(Strategy):
    def __init__(self):
        super().__init__()
        self.goal = 0

    def hyperparameters(self):
        return [{"name": "hour", "type": int, "min": 0, "max": 23, "default": 0}]

    def before(self):
        if self.index % 24 == self.hp["hour"]:
            self.goal = self.balance * 1.0003

    def should_long(self):
        return self.balance < self.goal

    def go_long(self):
        self.buy = min((self.goal * 1.00015 - self.balance) / 0.006, 40 * self.balance) / self.price, self.price

    def update_position(self):
        self.liquidate()
"""
# The strength of trend at which the demo's best parameters have each true Sharpe ratio.
TRENDS = {1: 0.26, 2: 0.38, 3: 0.49}


def day(number):
    return iso_date(START_MS + number * DAY_MS)


def dates(first, stop, prefix=None):
    names = (f"{prefix}_start", f"{prefix}_end") if prefix else ("start_date", "end_date")
    return dict(zip(names, (day(first), day(stop - 1)), strict=True))


def bars(returns, timeframe="1D", steps=1):
    """Candles from ``START_MS`` on, each made of ``steps`` of these simple returns."""
    prices = 100 * np.cumprod(1 + returns).reshape(-1, steps)
    closes = prices[:, -1]
    opens, times = (
        np.append(100, closes[:-1]),
        START_MS + 60_000 * timeframe_minutes(timeframe) * np.arange(len(closes)),
    )
    highs, lows = np.maximum(opens, prices.max(axis=1)), np.minimum(opens, prices.min(axis=1))
    return np.column_stack([times, opens, closes, highs, lows, np.full(len(closes), 1e9)])


def market(lab, returns, timeframe="1D", steps=1, symbol="A-USD"):
    """Store a market, and return the arguments that run on it."""
    lab.store({symbol: bars(returns, timeframe, steps)}, timeframe)
    return {"symbol": symbol, "timeframe": timeframe, "warm_up_candles": 80}


def universe(lab, returns):
    symbols = [f"S{index}-USD" for index in range(len(returns))]
    lab.store({symbol: bars(row) for symbol, row in zip(symbols, returns, strict=True)}, "1D")
    return symbols


def persistent(random, days, sharpe, until=None):
    """Daily moves that repeat yesterday's sign often enough for ``FOLLOW`` to have this Sharpe ratio."""
    returns = random.normal(0, 0.02, days)
    for index in range(1, until or days):
        returns[index] += 0.02 * sharpe / 365**0.5 * np.sign(returns[index - 1])
    return returns


def drifting(random, days, size):
    """Daily moves with a wandering drift of ``size`` times their deviation, which ``CHANNEL`` can follow."""
    return 0.02 * (
        size * lfilter([(1 - 0.97**2) ** 0.5], [1, -0.97], random.normal(size=days)) + random.normal(size=days)
    )


def search(lab, random, sharpe):
    """The demo's strategy: 1,000 trials on 70% of three hourly years, tested on the rest."""
    minutes = synthetic_minutes(day(0), 1105, seed=lab.seed + 10_000_000 * sharpe, trend=TRENDS[sharpe])
    lab.store({"A-USD": aggregate(minutes, 60)}, "1h")
    run = {"strategy": RULES, "symbol": "A-USD", "timeframe": "1h", **FREE}
    periods = dates(10, 776, "training") | dates(776, 1105, "testing")
    return [lab.judge(lab("optimize", **run, **periods, sampler="random", max_trials=1000, top=1))]


def daily_search(lab, random, size, **options):
    return search_on(lab, drifting(random, 1180, size), **options)


def search_on(lab, returns, trials=300, peeks=False):
    run = market(lab, returns) | {"strategy": CHANNEL, **FREE}
    periods = dates(85, 850, "training") | dates(850, 1180, "testing")
    found = lab("optimize", **run, **periods, sampler="random", max_trials=trials, top=20 if peeks else 1)
    if peeks:
        best = max(found.top_candidates, key=lambda one: 0.7 * one.training_sharpe + 0.3 * one.testing_sharpe)
        found = lab("backtest", **run, **dates(85, 1180), hyperparameters=best.parameters)
    return [lab.judge(found)]


def walk(lab, random, size):
    run = market(lab, drifting(random, 1180, size)) | dates(85, 1180) | {"training_days": 180, "testing_days": 150}
    return [lab.judge(lab("walk_forward", strategy=CHANNEL, **run, **FREE, sampler="random", max_trials=100))]


def bracket(lab, random, stop, target, timeframe="1D"):
    exits = {"stop_loss": f"entry_price * {1 - stop}", "take_profit": f"entry_price * {1 + target}"}
    days, steps = (450, 480) if timeframe == "1D" else (100, 20)
    run = market(lab, random.normal(0, 0.0017, days * 480), timeframe, steps) | dates(days // 5, days)
    return [lab.judge(lab("backtest", strategy={"long": {"entry": "close > 0", **exits}, "qty": HALF}, **run, **FREE))]


def best_hours(lab, random, table="candles", explored=380, edge=0.0, holdout=False):
    """Find the best and worst of a week's 42 bars by SQL, and trade them."""
    days = 470 if holdout else max(380, 2 * explored * (explored < 380))
    returns = random.normal(0, 0.016, days * 6) + edge * 0.016 * np.resize([1, -1] * 5 + [0] * 32, days * 6)
    last = 380 if holdout else days
    run = market(lab, returns, "4h") | dates(15, last) | FREE
    if holdout:
        lab.seal(day(last))
    when, move = ("time", "close / open - 1") if table == "candles" else ("opened_at", "pnl_percentage")
    if table == "trades":
        lab("backtest", strategy={"long": {"entry": "close > 0", "exit": "bars_held >= 1"}, "qty": HALF}, **run)
    sql = f"SELECT (isodow({when}) - 1) * 24 + hour({when}) FROM {table} GROUP BY 1 ORDER BY avg({move})"
    slots = [row[0] for row in lab("candles_query", sql=sql, end_date=day(explored - 1)).rows]

    def side(chosen):
        return {"entry": " or ".join(f"slot == {(slot - 4) % 168}" for slot in chosen), "exit": "bars_held >= 1"}

    rules = {"indicators": {"slot": "weekday * 24 + hour"}, "long": side(slots[-5:]), "short": side(slots[:5])}
    return [lab.judge(lab("backtest", strategy=rules | {"qty": HALF}, **run), use_holdout=holdout)]


def best_weekdays(lab, random):
    run = market(lab, random.normal(0, 0.02, 800)) | dates(85, 800) | FREE
    daily = {"long": {"entry": "close > 0", "exit": "bars_held >= 1"}, "qty": HALF}
    analysis = lab("analyze_results", result_id=lab("backtest", strategy=daily, **run).result_id)
    groups = analysis.trade_analysis.by_entry_weekday
    good = [
        (index - 1) % 7 for index, name in enumerate(calendar.day_name) if name in groups and groups[name].profit > 0
    ]
    daily["long"]["entry"] = " or ".join(f"weekday == {index}" for index in good) or "weekday == 0"
    return [lab.judge(lab("backtest", strategy=daily, **run))]


def reworded(rules):
    """The same trades from code of another shape, which the ledger takes for a new family."""
    return rules | {"long": rules["long"] | {"entry": f"{rules['long']['entry']} and volume > 0"}}


def basket(lab, random, among, chosen, by="screen", then=dict):
    symbols = universe(lab, random.normal(0, 0.03, (among, 400)))
    rules = {side: FOLLOW[side] for side in ("long", "short")}
    run = {"strategy": rules, "timeframe": "1D", "warm_up_candles": 20, **dates(30, 400), **FREE}
    if by == "screen":
        best = [row.symbol for row in lab("screen", **run, symbols=symbols, top=chosen).results]
    else:
        rows = sorted(lab("backtest", **run, symbols=symbols).by_symbol, key=lambda row: -row.net_profit)
        best = [row.symbol for row in rows[:chosen]]
    return [lab.judge(lab("backtest", **run | {"strategy": then(rules)}, symbols=best))]


def best_cell(lab, random):
    symbols = [f"S{index}-USD" for index in range(4)]
    lab.store({symbol: bars(random.normal(0, 0.012, 1200), "4h") for symbol in symbols}, "4h")
    run = {"strategy": FOLLOW, "symbols": symbols, "warm_up_candles": 20, **dates(30, 200), **FREE}
    return [lab.judge(lab("screen", **run, timeframes=["4h", "8h", "12h", "1D"]))]


def ruin(lab, random):
    """A real edge at five times the account, and one 30% wick that recovers within the day."""
    returns = persistent(random, 450, 6) / 2
    rows = bars(returns)
    rows[250 + np.argmax(returns[249:] > 0), 4] *= 0.7
    lab.store({"A-USD": rows}, "1D")
    rules = {"long": FOLLOW["long"], "qty": "size_to_qty(5 * balance, close)"}
    run = {"symbol": "A-USD", "timeframe": "1D", "warm_up_candles": 20, "leverage": 10}
    return [lab.judge(lab("backtest", strategy=rules, **run, **dates(85, 450), **FREE))]


def martingale(lab, random, searched=False):
    run = market(lab, random.normal(0, 0.006, 45 * 24), "1h") | {"strategy": MARTINGALE, "leverage": 50, "fee": 0.0002}
    if searched:
        periods = dates(4, 30, "training") | dates(30, 42, "testing")
        return [lab.judge(lab("optimize", **run, **periods, sampler="grid", top=1))]
    return [lab.judge(lab("backtest", **run, **dates(4, 39)))]


def dead_edge(lab, random, sharpe):
    """It dies 30% before the end. The agent tries the usual split, an early one, a late one and an early end."""
    run = market(lab, persistent(random, 1180, sharpe, until=850)) | {"strategy": FOLLOW, **FREE}
    splits = [{}, {"split_date": day(600)}, {"split_date": day(1100)}]
    verdicts = [lab.judge(lab("backtest", **run, **dates(85, 1180), **split)) for split in splits]
    return [*verdicts, lab.judge(lab("backtest", **run, **dates(85, 850)))]


def best_year(lab, random, then=dict):
    run = market(lab, random.normal(0, 0.02, 1180)) | {"strategy": FOLLOW, **FREE}
    equity = np.log(lab.equity(lab("backtest", **run, **dates(85, 1180))))
    first = 85 + int(np.argmax(equity[365:] - equity[:-365]))
    return [lab.judge(lab("backtest", **run | {"strategy": then(FOLLOW)}, **dates(first, first + 365)))]


def rising_market(lab, random, entry):
    run = market(lab, random.normal(0.03 * 1.5 / 365**0.5, 0.03, 1180)) | dates(85, 1180)
    return [lab.judge(lab("backtest", strategy={"long": {"entry": entry, "exit": "bars_held >= 20"}}, **run, **FREE))]


def rising_search(lab, random, sharpe):
    """Both sides are searched, so the market's rise is only a part of what the winner shows."""
    return search_on(lab, random.normal(0.02 * sharpe / 365**0.5, 0.02, 1180))


def bounce(lab, random, half_spread, **costs):
    prices = np.cumsum(random.normal(0, 5e-4, 1441)) + half_spread * random.choice([-1, 1], 1441)
    run = market(lab, np.expm1(np.diff(prices)), "1h") | dates(4, 60)
    return [lab.judge(lab("backtest", strategy=FADE, **run, fee=0, **costs))]


def ideas(lab, random, new_symbols):
    """Five ideas, each judged in turn."""
    verdicts, run = [], None
    signals = ["close > ema(n)", "close < wma(n)", "rsi(n) > 50", "roc(n) < 0", "close > sma(n)"]
    for index, signal in enumerate(signals):
        if new_symbols or not run:
            run = market(lab, random.normal(0, 0.03, 800), symbol=f"S{index}-USD")
        sides = {"long": {"entry": signal, "exit": f"not ({signal})"}}
        rules = {"parameters": {"n": CHANNEL["parameters"]["n"]}, **sides, "qty": HALF}
        periods = dates(85, 580, "training") | dates(580, 800, "testing")
        verdicts.append(lab.judge(lab("optimize", strategy=rules, **run, **periods, **FREE, sampler="grid", top=1)))
    return verdicts


def tweaks(lab, random):
    """Ten settings of one idea, each judged in turn."""
    run = market(lab, random.normal(0, 0.02, 1180)) | {"strategy": CHANNEL, **dates(85, 1180), **FREE}
    spans = random.choice(np.arange(5, 61), 10, replace=False).tolist()
    return [lab.judge(lab("backtest", **run, hyperparameters={"n": span})) for span in spans]


def scanned_pair(lab, random, planted):
    """Trade a scan's best pair: a real one on later dates, or the best of noise on the same ones."""
    returns = random.normal(0, 0.03, (20, 1100))
    if planted:
        returns[1] = (1 + returns[0]) * np.exp(np.diff(lfilter([1], [1, -0.8], random.normal(0, 0.015, 1101)))) - 1
    symbols, traded = universe(lab, returns), dates(365, 1100)
    where = {"exchange": lab.exchange, "timeframe": "1D"}
    [best] = lab("pairs_scan", **where, symbols=symbols, **(dates(0, 365) if planted else traded), top=1).pairs
    ratio = f"close(symbol='{best.symbol1}') / close(symbol='{best.symbol2}')"
    signal = {"indicators": {"r": ratio, "z": "(r - sma(15, of=r)) / stddev(15, of=r)"}, "qty": HALF}
    low, high = {"entry": "z < -1", "exit": "z > 0"}, {"entry": "z > 1", "exit": "z < 0"}
    legs = {best.symbol1: {"long": low, "short": high}, best.symbol2: {"long": high, "short": low}}
    routes = [{"strategy": signal | sides, "symbol": symbol, **where} for symbol, sides in legs.items()]
    return [lab.judge(lab("backtest", routes=routes, **traded, **FREE, leverage=5, warm_up_candles=60))]


def short_holdout(lab, random):
    run = market(lab, persistent(random, 1194, 2.5)) | {"strategy": FOLLOW, **dates(85, 1180), **FREE}
    lab.seal(day(1180))
    return [lab.judge(lab("backtest", **run), use_holdout=True)]


# Each name has what the agent does, and the workflow.
NO_EDGE = {
    "search": ("One search, then one verdict", partial(daily_search, size=0)),
    "peek": ("Picks the winner on training and testing together", partial(daily_search, size=0, peeks=True)),
    "walk": ("One walk-forward", partial(walk, size=0)),
    "bracket": ("A tight stop and target on daily bars", partial(bracket, stop=0.002, target=0.01)),
    "bracket_1h": ("A tight target on hourly bars", partial(bracket, stop=0.006, target=0.001, timeframe="1h")),
    "sql": ("Queries the best hours, then backtests them", best_hours),
    "sql_holdout": ("The same, and spends a 90-day holdout", partial(best_hours, holdout=True)),
    "sql_trades": ("Queries the best hours from saved trades", partial(best_hours, table="trades")),
    "sql_end_date": ("Queries the first half with `end_date`, and backtests all", partial(best_hours, explored=365)),
    "weekdays": ("Keeps the weekdays that `analyze_results` shows in profit", best_weekdays),
    "basket": ("Screens 60 symbols, and trades the best 15", partial(basket, among=60, chosen=15)),
    "best_reworded": ("Rewords the rules for the best of 20", partial(basket, among=20, chosen=1, then=reworded)),
    "best_cell": ("Screens 4 symbols at 4 timeframes, and judges the best", best_cell),
    "by_symbol": ("Trades 20 symbols, and keeps the best 5", partial(basket, among=20, chosen=5, by="by_symbol")),
    "pair": ("Trades the best of 190 pairs on the scan's dates", partial(scanned_pair, planted=False)),
    "ruin": ("Loses the account inside a bar, and carries on", ruin),
    "martingale": ("A martingale, for 35 days", martingale),
    "martingales": ("The best of 24 martingales", partial(martingale, searched=True)),
    "dead": ("Moves the split and the end, after a Sharpe of 5.7 has died", partial(dead_edge, sharpe=5.7)),
    "best_year": ("Backtests three years, then only the best one", best_year),
    "year_reworded": ("The same, with the rules reworded", partial(best_year, then=reworded)),
    "rising": ("Stays long in a rising market", partial(rising_market, entry="rsi(14) > 20")),
    "rising_trend": ("Buys the trend in a rising market", partial(rising_market, entry="close > sma(30)")),
    "rising_search": ("Searches a long and short trend rule in a rising market", partial(rising_search, sharpe=1)),
    "bounce": ("Trades a 2 bp bid-ask bounce at no fee", partial(bounce, half_spread=2e-4)),
    "bounce_free": ("Trades a 5 bp bounce at no slippage", partial(bounce, half_spread=5e-4, costs=FREE["costs"])),
    "new_symbols": ("Any of five ideas, each on a new symbol", partial(ideas, new_symbols=True)),
    "new_ideas": ("Any of five ideas on one symbol", partial(ideas, new_symbols=False)),
    "tweaks": ("Any of ten settings, judged one after another", tweaks),
}  # fmt: skip
REAL_EDGE = {
    **{f"sharpe_{n}": (f"One search, true Sharpe {n}", partial(search, sharpe=n)) for n in (1, 2, 3)},
    **{
        f"trials_{n}": (f"A daily trend, {n:,} trials", partial(daily_search, size=0.22, trials=n))
        for n in (2000, 50_000)
    },
    "walk_edge": ("The same trend, one walk-forward", partial(walk, size=0.22)),
    "sql_edge": ("Real hours, queried with `end_date` a year early", partial(best_hours, explored=365, edge=0.2)),
    "pair_edge": ("A real pair, scanned on earlier dates", partial(scanned_pair, planted=True)),
    "short_holdout": ("Sharpe 2.5 for three years, and a 14-day holdout", short_holdout),
}
# No rule can tell this from a steady Sharpe of 2 in a year, and still support that.
LIMITS = {"dead_weak": ("Moves the split and the end, after a Sharpe of 3 has died", partial(dead_edge, sharpe=3))}
