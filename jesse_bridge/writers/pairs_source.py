"""Write the two strategies that trade a pair in plain Jesse.

The leader makes one plan a bar for both legs, at the request of whichever leg Jesse runs first. It alone declares
hyperparameters: Jesse hands every route the same values, so a second list could only disagree with the first.
The legs find each other by name, not by symbol, so the same two files trade any two markets.
"""

import keyword
import re
from dataclasses import dataclass
from string import Template

from fastcore.errors import InvalidInput

MIN_HEDGE = 0.05

_LEG = """\
    def should_long(self) -> bool:
        return self.order_qty > 0

    def should_short(self) -> bool:
        return self.order_qty < 0

    def go_long(self):
        self.buy = self.order_qty, self.price

    def go_short(self):
        self.sell = -self.order_qty, self.price

    def should_cancel_entry(self) -> bool:
        return True

    def update_position(self):
        if self.must_close:
            self.liquidate()

    def other_leg(self):
        for route in self.routes:
            if getattr(route.strategy, "PARTNER", None) == self.LEG:
                return route.strategy
        raise ValueError(f"{self.LEG} trades one leg of a pair. Add a route for {self.PARTNER}.")
"""

_LEADER = Template('''\
import numpy as np
from jesse.strategies import Strategy


class $leader(Strategy):
    """Trades the spread between the log prices of two symbols, and decides for both legs."""

    LEG = "$leader"
    PARTNER = "$follower"
    WRITTEN_FOR = $written_for
    RISK_PERCENT = $risk  # of the balance, lost before fees if the spread closes at its stop
    MARGIN_SHARE = 0.95  # the most of the free margin that both legs may take
    MIN_HEDGE = $min_hedge  # with a lower slope, the second leg hedges nothing

    def __init__(self):
        super().__init__()
        self.order_qty = 0.0
        self.must_close = False
        self.planned_bar = None
        self.held = None  # the fit at entry, kept for the trade because the quantities are
        self.armed = True

    def hyperparameters(self) -> list:
        return [
$hyperparameters
        ]

    def before(self):
        self.plan(self.current_candle[0])

    def plan(self, bar):
        """Set both legs' orders, once a bar, before either leg acts."""
        if bar == self.planned_bar:
            return
        self.planned_bar = bar
        follower = self.other_leg()
        if self.is_spot_trading:
            raise ValueError("One leg of a pair is always short. Run it with exchange_type futures.")
        if follower.timeframe != self.timeframe:
            raise ValueError("Both legs of a pair need the same timeframe.")
        self.order_qty = follower.order_qty = 0.0
        self.must_close = follower.must_close = False

        if self.is_open != follower.is_open:
            self.close_pair(follower, "the other leg is gone")
        elif self.both_legs_run(follower):
            if self.is_open:
                self.consider_exit(follower)
            else:
                self.consider_entry(follower)

    def both_legs_run(self, follower) -> bool:
        """Jesse skips a route whose bar lacks its last minute, and the other leg must not act alone."""
        ours, theirs = (self.get_candles(leg.exchange, leg.symbol, "1m") for leg in (self, follower))
        return len(ours) > 0 and len(theirs) > 0 and ours[-1, 0] == theirs[-1, 0]

    def consider_entry(self, follower):
        lookback = int(self.hp["lookback_period"])
        ours, theirs = self.shared_bars(follower, lookback + 1)
        if len(ours) <= lookback or self.is_stale(ours) or self.is_stale(theirs):
            return
        # The fit sees only the bars before this one.
        y, x = np.log(ours[:-1, 2]), np.log(theirs[:-1, 2])
        dy, dx = y - y.mean(), x - x.mean()
        if dx @ dx < 1e-18:
            return
        hedge = (dx @ dy) / (dx @ dx)
        std = np.sqrt(((dy - hedge * dx) ** 2).sum() / (lookback - 2))
        if std < 1e-9:
            return
        fit = {"alpha": y.mean() - hedge * x.mean(), "hedge": hedge, "std": std}
        z = self.z_score(follower, fit)
        if abs(z) < self.hp["entry_z_score"]:
            self.armed = True
        elif self.armed and hedge >= self.MIN_HEDGE:
            self.open_pair(follower, fit, z)

    def open_pair(self, follower, fit, z):
        at_risk = self.balance * self.RISK_PERCENT / 100
        margin = min(self.available_margin, self.balance * 2 / len(self.routes)) * self.MARGIN_SHARE
        affordable = margin / (1 / self.leverage + self.fee_rate) / (1 + fit["hedge"])
        value = min(at_risk / (self.hp["stop_distance"] * fit["std"]), affordable)
        if value <= 0:
            return
        side = -1 if z > 0 else 1
        self.order_qty = side * value / self.close
        follower.order_qty = -side * value * fit["hedge"] / follower.close
        self.held = {**fit, "side": side, "stretch": abs(z), "bars": 0}

    def consider_exit(self, follower):
        if self.held is None:
            self.close_pair(follower, "these positions were not opened by this run")
            return
        self.held["bars"] += 1
        stretch = -self.held["side"] * self.z_score(follower, self.held)
        if stretch <= self.hp["exit_z_score"]:
            self.close_pair(follower, "the spread reverted")
        elif stretch >= self.held["stretch"] + self.hp["stop_distance"]:
            self.close_pair(follower, "the spread hit its stop")
        elif self.held["bars"] >= self.hp["lookback_period"]:
            self.close_pair(follower, "the fit expired")

    def close_pair(self, follower, reason):
        self.must_close = follower.must_close = True
        self.armed = False  # until the spread is back inside the entry band, so a stop is not re-entered at once
        self.log(f"Closing the pair: {reason}")

    def z_score(self, follower, fit):
        return (np.log(self.close) - fit["alpha"] - fit["hedge"] * np.log(follower.close)) / fit["std"]

    def shared_bars(self, follower, count):
        """The last bars that both symbols have."""
        ours, theirs = self.candles[-count:], follower.candles[-count:]
        if np.array_equal(ours[:, 0], theirs[:, 0]):
            return ours, theirs
        ours, theirs = self.candles[-10 * count :], follower.candles[-10 * count :]
        _, our_rows, their_rows = np.intersect1d(ours[:, 0], theirs[:, 0], assume_unique=True, return_indices=True)
        return ours[our_rows[-count:]], theirs[their_rows[-count:]]

    def is_stale(self, bars) -> bool:
        """A bar that only fills a hole has a price at which nobody could trade."""
        return bars[-1, 5] == 0 and bars[-1, 3] == bars[-1, 4] == bars[-2, 2]

$leg''')

_FOLLOWER = Template('''\
from jesse.strategies import Strategy


class $follower(Strategy):
    """The hedge of a pair. Its leader holds the hyperparameters and sets its orders."""

    LEG = "$follower"
    PARTNER = "$leader"

    def __init__(self):
        super().__init__()
        self.order_qty = 0.0
        self.must_close = False

    def before(self):
        self.other_leg().plan(self.current_candle[0])

$leg''')


@dataclass(frozen=True)
class PairSettings:
    entry_z_score: float = 2.0
    exit_z_score: float = 0.5
    stop_distance: float = 2.0  # standard deviations beyond the entry
    lookback_period: int = 100
    risk_per_trade: float = 2.0  # percent of the balance


def write_pair_sources(name: str, exchange: str, symbols: tuple[str, str], settings: PairSettings) -> dict[str, str]:
    """Return the Python of ``<name>Leader`` and ``<name>Follower``, by class name and in that order."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or keyword.iskeyword(name):
        raise InvalidInput(f"{name[:60]!r} cannot name a class. Use letters, digits and _, such as BtcEthPair.")
    if not 0 <= settings.exit_z_score < settings.entry_z_score:
        raise InvalidInput(
            f"exit_z_score ({settings.exit_z_score}) must be from 0 to below entry_z_score ({settings.entry_z_score})."
        )
    leader, follower = f"{name}Leader", f"{name}Follower"
    fields = {
        "leader": leader,
        "follower": follower,
        "written_for": ascii((exchange, *symbols)),
        "risk": float(settings.risk_per_trade),
        "hyperparameters": _declarations(settings),
        "min_hedge": MIN_HEDGE,
        "leg": _LEG,
    }
    return {leader: _LEADER.substitute(fields), follower: _FOLLOWER.substitute(fields)}


def _declarations(settings: PairSettings) -> str:
    """Ranges about the chosen values. Those of entry and exit never overlap, so every trial makes sense."""
    entry, leave, stop = float(settings.entry_z_score), float(settings.exit_z_score), float(settings.stop_distance)
    lookback, third = int(settings.lookback_period), (entry - leave) / 3
    ranges = [
        ("entry_z_score", "float", entry - third, entry * 1.5, entry),
        ("exit_z_score", "float", 0.0, leave + third, leave),
        ("stop_distance", "float", stop / 2, stop * 2, stop),
        ("lookback_period", "int", max(lookback // 2, 3), lookback * 2, lookback),
    ]
    return "\n".join(
        f'            {{"name": "{name}", "type": {kind}, "min": {min(round(low, 4), default)}, '
        f'"max": {max(round(high, 4), default)}, "default": {default}}},'
        for name, kind, low, high, default in ranges
    )
