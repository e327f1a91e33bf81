"""``apply_optimization``: save a search's winner as a strategy of its own, in the same family."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastcore.errors import InvalidInput
from jesse_bridge.execution.jobs import Executor
from jesse_bridge.strategies import Strategy, StrategyFiles, declared_hyperparameters
from jesse_bridge.strategies.bundles import unpack
from jesse_bridge.strategies.defaults import dna_of, with_defaults
from mcp_app.research.planning import arguments_of
from mcp_app.research.search.models import AppliedResult, ApplyArguments
from mcp_app.workspace.families import Families
from mcp_app.workspace.results import Results


def apply_optimization(
    request: ApplyArguments, results: Results, files: StrategyFiles, families: Families, executor: Executor
) -> AppliedResult:
    result_id, name, overwrite = request.result_id, request.name, request.overwrite
    result = results.get(result_id, ("optimize", "walk_forward"))
    best = result.summary.get("best_parameters") or result.summary.get("recommended_parameters")
    if not best:
        raise InvalidInput(f"No fold of '{result_id}' found parameters, so there is nothing to apply.")
    # The code is the one that was searched, whatever has been written under its name since.
    args, strategies = arguments_of(result.subject.inputs["recipe"])
    originals = {strategy.source: strategy for strategy in strategies}
    copies: dict[str, Strategy] = {}
    for source, strategy in originals.items():
        own = {entry["name"] for entry in declared_hyperparameters(strategy, executor)}
        if parameters := {key: value for key, value in best.items() if key in own}:
            first = not copies
            new_name = name if name and first else f"{strategy.name or f'Strategy_{result_id}_{len(copies)}'}_optimized"
            files.check_writable(new_name, overwrite)
            copies[source] = _with_parameters(strategy, parameters, new_name)
    versions = []
    for source, applied in copies.items():
        versions.append(files.write(str(applied.name), applied, overwrite))
        families.link(originals[source], files.read(str(applied.name)))
    applied_name = str(next(iter(copies.values())).name)
    routes = [
        {"strategy": copies.get(strategy.source, strategy).name, "symbol": route.symbol, "timeframe": route.timeframe}
        for strategy, route in zip(strategies, args.routes or (), strict=False)
    ]
    # As routes, a portfolio would lose its equal shares and its limit.
    portfolio = args.model_dump(include={"symbols", "max_positions", "timeframe"}) if args.symbols else {}
    return AppliedResult(
        **portfolio,
        applied_strategy=applied_name,
        path=str(files.path(applied_name)),
        version=versions[0],
        parameters=best,
        dna=dna_of(best),
        routes=routes,
        next_step="It keeps its family's trial count. Judge it with verdict on the search's result_id.",
    )


def _with_parameters(strategy: Strategy, parameters: Mapping[str, Any], name: str) -> Strategy:
    if strategy.rules is not None:
        rules = copy.deepcopy(strategy.rules)
        for key, value in parameters.items():
            declared = rules["parameters"][key]
            declared["default"] = value
            if "min" in declared:  # a value that was held may lie outside the range
                declared["min"], declared["max"] = min(declared["min"], value), max(declared["max"], value)
        return Strategy(name, strategy.source, rules)
    bundle = unpack(strategy.source)
    code = with_defaults(bundle.code, parameters, strategy.name, name)
    old, new = f"strategies/{bundle.name}/", f"strategies/{name}/"
    modules = {path.replace(old, new, 1): text for path, text in bundle.modules.items()}
    return Strategy(name, replace(bundle, code=code, name=name, modules=modules).pack())
