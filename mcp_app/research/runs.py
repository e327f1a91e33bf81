"""One checked, hashed piece of work that either engine can run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from fastcore.candles import symbol_key
from fastcore.costs import Costs
from fastcore.market import Market
from fastcore.times import iso_date
from jesse_bridge.execution.backtests import reads_funding
from jesse_bridge.execution.jobs import BacktestJob
from jesse_bridge.strategies import Strategy
from jesse_bridge.strategies.fingerprints import behaviour_hash
from mcp_app.research.cost_terms import CostTerms
from mcp_app.research.models import Assumptions
from mcp_app.research.portfolios import Portfolio
from mcp_app.workspace.families import nodes_of
from mcp_app.workspace.results import Subject

FREE = Costs()  # charges nothing, but doubts bars and ends at ruin


@cache
def jesse_version() -> str:
    return version("jesse")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Run:
    job: BacktestJob
    strategies: tuple[Strategy, ...]  # one for each of the job's routes
    start_ms: int  # after any move for warm-up
    end_ms: int
    dates: tuple[str, str]  # as they were asked for
    warnings: tuple[str, ...]
    portfolio: Portfolio | None = None  # if ``symbols`` was given; the job's sources then wrap the strategy's own
    warm_up_by_need: bool = True  # False replays a result that moved its start for the whole warm-up
    cost_terms: CostTerms = CostTerms()  # noqa: RUF009 (it is frozen)

    def with_parameters(self, parameters: Mapping[str, Any] | None) -> "Run":
        return replace(self, job=replace(self.job, hyperparameters=parameters))

    def with_markets(self, markets: Sequence[Market]) -> "Run":
        return replace(self, job=replace(self.job, markets=tuple(markets)))

    @property
    def timeframe(self) -> str:
        return self.job.routes[0].timeframe

    @property
    def symbols(self) -> list[str]:
        """Those that are traded, in the routes' order."""
        return [route.symbol for route in self.job.routes]

    @property
    def distinct_strategies(self) -> list[Strategy]:
        return list({(strategy.name, strategy.source): strategy for strategy in self.strategies}.values())

    @property
    def traded_markets(self) -> list[Market]:
        """One for each route, in their order."""
        markets = {market.symbol: market for market in self.job.markets}
        return [markets[route.symbol] for route in self.job.routes]

    @property
    def costs(self) -> Costs:
        """What ``net`` is charged. Costs change no fill, so they are no part of ``hashes`` or ``trial_key``."""
        return self.cost_terms.costs

    @property
    def ranking_costs(self) -> Costs | None:
        """What a search charges before it ranks: the costs if any were given, and else only for bars that hide their
        order. None ranks by Jesse's own figures."""
        if self.cost_terms.asked:
            return self.costs
        return FREE if any(market.base_minutes > 1 for market in self.traded_markets) else None

    @property
    def costs_hash(self) -> str:
        costs = self.costs
        funding = [
            hashlib.sha256(one.times.tobytes() + one.rates.tobytes()).hexdigest() for one in costs.funding.values()
        ]
        return digest(costs.slippage_bps, costs.maker_fee, funding, bool(self.cost_terms.asked))

    @cached_property
    def hashes(self) -> dict[str, str]:
        job = self.job
        funding = [market.funding_digest for market in job.markets] if reads_funding(job) else []
        return {
            "code": digest([route.source for route in job.routes]),
            "data": digest([market.digest for market in job.markets] + funding),
            "settings": digest(self._settings, job.exchange, job.hyperparameters or {}),
            "jesse": jesse_version(),
        }

    @cached_property
    def trial_key(self) -> str:
        """Equal for runs that differ only in parameters, names and comments."""
        return digest([behaviour_hash(route.source) for route in self.job.routes], self.hashes["data"], self._settings)

    @property
    def _settings(self) -> list[Any]:
        job = self.job
        account = {
            name: value if isinstance(value, str) else float(value) for name, value in asdict(job.account).items()
        }
        return [account, [(route.symbol, route.timeframe) for route in job.routes], sorted(job.data_routes)]

    @property
    def nodes(self) -> list[str]:
        return sorted({node for strategy in self.distinct_strategies for node in nodes_of(strategy)})

    @property
    def market_names(self) -> list[str]:
        """A market is its symbol on any exchange, at any timeframe: importing it again resets no count."""
        return sorted({symbol_key(route.symbol) for route in self.job.routes})

    @property
    def recipe(self) -> dict[str, Any]:
        """All that ``replay`` needs, as JSON values. It holds the code, so later edits do not change it."""
        job = self.job
        settings = {name: value for name, value in asdict(job.account).items() if name != "annualization"}
        if asked := self.cost_terms.asked:
            settings["costs"] = asked.model_dump(exclude_none=True)
        routes = [
            {"name": strategy.name}
            | ({} if self.portfolio and index else {"source": strategy.source, "rules": strategy.rules})
            | {"symbol": route.symbol, "timeframe": route.timeframe}
            for index, (strategy, route) in enumerate(zip(self.strategies, job.routes, strict=True))
        ]
        return {
            "routes": routes,
            "settings": settings
            | {
                "exchange": job.exchange,
                "hyperparameters": dict(job.hyperparameters or {}),
                "data_routes": [{"symbol": symbol, "timeframe": timeframe} for symbol, timeframe in job.data_routes],
            }
            | (self.portfolio.arguments if self.portfolio else {}),
            "warm_up_by_need": self.warm_up_by_need,
            "start_date": self.dates[0],
            "end_date": self.dates[1],
            "data_hash": self.hashes["data"],
        }

    @property
    def subject(self) -> Subject:
        routes = self.job.routes
        return Subject(
            ",".join(dict.fromkeys(strategy.name for strategy in self.strategies if strategy.name)) or None,
            self.job.exchange,
            ",".join(route.symbol for route in routes),
            routes[0].timeframe,
            self.start_ms,
            self.end_ms,
            {"hashes": self.hashes, "nodes": self.nodes, "recipe": self.recipe},
        )

    @property
    def assumptions(self) -> Assumptions:
        account = self.job.account
        costs = "slippage, spread or funding" if account.exchange_type == "futures" else "slippage or spread"
        notes = [
            f"Market orders fill at the signal bar's close, with no {costs}. `net` charges for them.",
            "The last position is closed at the end.",
        ]
        if account.exchange_type == "futures" and account.leverage_mode == "cross":
            notes.append("Cross margin is never liquidated.")
        return Assumptions(
            exchange=self.job.exchange,
            start_date=iso_date(self.start_ms),
            end_date=iso_date(self.end_ms - 1),
            **asdict(account),
            filled_candles=sum(market.filled for market in self.job.markets),
            notes=notes,
        )
