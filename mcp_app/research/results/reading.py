"""``results_list`` and ``result_get``."""

import math
from collections.abc import Iterable

from fastcore.candles import symbol_key
from mcp_app.research.models import Headline
from mcp_app.research.results.models import GetArguments, ListArguments, Listing, ResultList, ResultPart
from mcp_app.research.track_records import KINDS, NO_NET
from mcp_app.workspace.encoding import PAGE_BYTES, page_of
from mcp_app.workspace.results import IndexEntry, Results, SavedResult

_DEFAULT_PAGE_BYTES = 8000
_MOST_ROWS = 200
_METRIC_OF = {"total_return": "net_profit_percentage", "cagr": "annual_return", "serenity": "serenity_index"}
_METRIC_OF |= {name: f"{name}_ratio" for name in ("sharpe", "sortino", "calmar", "omega")}


def list_results(args: ListArguments, results: Results) -> ResultList:
    verdicts, metric = results.verdicts(), None if args.sort == "newest" else _METRIC_OF.get(args.sort, args.sort)
    found = best_first(
        one for one in results.index(args.strategy, args.kind, metric) if _is_wanted(args, one, verdicts)
    )
    wanted = results.of_entries(found[args.offset : args.offset + min(args.limit, _MOST_ROWS)])
    shown, _ = page_of([listing(one, verdicts) for one in wanted], 0, len(wanted))
    stop, total = args.offset + len(shown), len(found)
    return ResultList(results=shown, total=total, offset=args.offset, next_offset=stop if stop < total else None)


def best_first(entries: Iterable[IndexEntry]) -> list[IndexEntry]:
    """Those with no figure come last, in the order given."""
    return sorted(entries, key=lambda one: math.inf if one.figure is None else -one.figure)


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


def _is_wanted(args: ListArguments, entry: IndexEntry, verdicts: dict[str, str]) -> bool:
    symbols = map(symbol_key, entry.symbol.split(","))
    return args.verdict in (None, verdicts.get(entry.id)) and (not args.symbol or symbol_key(args.symbol) in symbols)
