"""``results_list`` and ``result_get``."""

import math

from fastcore.candles import symbol_key
from mcp_app.research.models import Headline
from mcp_app.research.results.models import GetArguments, ListArguments, Listing, ResultList, ResultPart
from mcp_app.research.track_records import KINDS, NO_NET
from mcp_app.workspace.encoding import PAGE_BYTES, page_of
from mcp_app.workspace.results import Results, SavedResult

_DEFAULT_PAGE_BYTES = 8000
_MOST_ROWS = 200
_METRIC_OF = {"total_return": "net_profit_percentage", "cagr": "annual_return", "serenity": "serenity_index"}
_METRIC_OF |= {name: f"{name}_ratio" for name in ("sharpe", "sortino", "calmar", "omega")}


def list_results(args: ListArguments, results: Results) -> ResultList:
    verdicts, limit = results.verdicts(), min(args.limit, _MOST_ROWS)
    if args.symbol or args.verdict or args.sort != "newest":
        found = [one for one in results.newest(args.strategy, args.kind) if _is_wanted(args, one, verdicts)]
        if args.sort != "newest":
            found = best_first(found, args.sort)
        total, found = len(found), found[args.offset : args.offset + limit]
    else:
        total, found = (
            results.count(args.strategy, args.kind),
            results.newest(args.strategy, args.kind, args.offset, limit),
        )
    shown, _ = page_of([listing(one, verdicts) for one in found], 0, limit)
    stop = args.offset + len(shown)
    return ResultList(results=shown, total=total, offset=args.offset, next_offset=stop if stop < total else None)


def best_first(found: list[SavedResult], objective: str) -> list[SavedResult]:
    return sorted(found, key=lambda one: -_figure(one, _METRIC_OF.get(objective, objective)))


def listing(result: SavedResult, verdicts: dict[str, str]) -> Listing:
    """``verdicts`` is from ``Results.verdicts``."""
    row = Listing(**result.describe(), verdict=verdicts.get(result.id))
    return row.replace(metrics=Headline.of(dict(result.main_metrics))) if result.main_metrics else row


def get_result(args: GetArguments, results: Results) -> ResultPart:
    result = results.get(args.result_id)
    inputs, sections = result.subject.inputs, results.sections(result)
    if args.section in (None, "summary"):
        about = result.describe() | {"hashes": inputs.get("hashes"), "sections": sections}
        before_costs = {"net": None, "net_note": NO_NET} if result.kind in KINDS and "net" not in result.summary else {}
        return ResultPart(**result.summary | before_costs | about)
    if args.section == "inputs":
        body = inputs.get("recipe", inputs)
    elif args.section in result.summary and args.section not in sections:
        body = result.summary[args.section]
    else:
        body = results.section(result, args.section)
    if not isinstance(body, list):
        return ResultPart(result_id=result.id, section=args.section, value=body)
    room = PAGE_BYTES if "limit" in args.model_fields_set else _DEFAULT_PAGE_BYTES
    items, page = page_of(body, args.offset, args.limit, room)
    return ResultPart(result_id=result.id, section=args.section, items=items, **page)


def _is_wanted(args: ListArguments, result: SavedResult, verdicts: dict[str, str]) -> bool:
    symbols = map(symbol_key, result.subject.symbol.split(","))
    return args.verdict in (None, verdicts.get(result.id)) and (not args.symbol or symbol_key(args.symbol) in symbols)


def _figure(result: SavedResult, metric: str) -> float:
    """A result with no such figure comes last."""
    value = (result.main_metrics or {}).get(metric)
    return -math.inf if value is None or math.isnan(value) else value
