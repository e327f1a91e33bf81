"""``delete``: sets things aside, and brings them back. The ledger is never touched."""

import re
from dataclasses import dataclass

from fastcore.candles import CandleStore, noun
from fastcore.errors import InvalidInput
from jesse_bridge.strategies import StrategyFiles
from mcp_app.research.results.models import DeleteArguments, Deleted
from mcp_app.workspace.deleted_strategies import DeletedStrategies
from mcp_app.workspace.downloaded_spans import DownloadedSpans
from mcp_app.workspace.results import EVIDENCE, Results

_Outcome = tuple[list[str], list[str]]  # the items, and warnings


@dataclass(frozen=True)
class Deleter:
    strategies: StrategyFiles
    deleted_strategies: DeletedStrategies
    results: Results
    store: CandleStore
    spans: DownloadedSpans
    cutoff_ms: int | None

    def run(self, args: DeleteArguments) -> Deleted:
        if args.exchange and args.kind != "candles":
            raise InvalidInput(f"exchange is for kind='candles'. Leave it out for a {args.kind}.")
        items, warnings = {"strategy": self._strategy, "result": self._result, "candles": self._candles}[args.kind](
            args
        )
        undo = "The same call with restore=true undoes this, until the operator runs `jesse-mcp prune`."
        next_step = "It can be used again." if args.restore else f"Trial counts are unchanged. {undo}"
        return Deleted(
            kind=args.kind, name=args.name, restored=args.restore, items=items, next_step=next_step, warnings=warnings
        )

    def _strategy(self, args: DeleteArguments) -> _Outcome:
        if args.restore:
            self.deleted_strategies.restore(args.name)
            return [args.name], []
        others = [name for name in self.strategies.names() if name != args.name]
        users = [name for name in others if self._imports(name, args.name)]
        self.deleted_strategies.delete(args.name)
        return [args.name], [f"These import it, and cannot run until it is restored: {', '.join(users[:10])}."] * bool(
            users
        )

    def _imports(self, user: str, name: str) -> bool:
        try:
            code = self.strategies.path(user).read_text(errors="replace")
        except OSError:
            return False
        return bool(re.search(rf"(?m)^\s*(from|import) .*\b{re.escape(name)}\b", code))

    def _result(self, args: DeleteArguments) -> _Outcome:
        result = (self.results.restore if args.restore else self.results.delete)(args.name)
        is_kept = result.kind in EVIDENCE and not args.restore
        return [f"{result.kind} {result.id}"], ["It is only hidden: later verdicts still allow for it."] * is_kept

    def _candles(self, args: DeleteArguments) -> _Outcome:
        if args.restore:
            added = self.store.restore(args.exchange, args.name, self.cutoff_ms)
            differing = [
                f"{one.kept:,} {noun(one.timeframe)}(s) imported since then differ from the restored ones, and stay."
                for one in added
                if one.kept
            ]
            return [f"{one.exchange} {one.symbol} {one.timeframe}" for one in added], differing
        keys = self.store.delete(args.exchange, args.name, self.cutoff_ms)
        for symbol in {key[1] for key in keys}:
            self.spans.clear(symbol)
        warnings = ["Saved results and desks on these candles cannot be run or judged again until they are back."]
        if self.cutoff_ms is not None:
            warnings.append("Any candles in the sealed holdout stay as they are.")
        return [" ".join(key) for key in keys], warnings
