"""Port a strategy's text to this Jesse. None of its code runs."""

import importlib.util
import pkgutil
from collections.abc import Mapping
from typing import Any

from fastcore.checks import Floats
from jesse_bridge.strategies.bundles import unpack
from jesse_bridge.strategies.porting.rewriting import rewrite


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    bundle = unpack(payload["source"])

    def exists(name: str) -> bool:
        top = name.partition(".")[0]
        if top != "jesse":
            return top in ("strategies", *bundle.packages) or importlib.util.find_spec(top) is not None
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError):
            return False
        return True

    code, changes = rewrite(bundle.code, exists)
    for path, text in bundle.modules.items():
        if any(map(text.__contains__, ("jesse", "self."))) and (found := rewrite(text, exists))[0] != text:
            changes.append(
                (1, f"Not ported: {path} needs {len(found[1])} change(s) too. Line {found[1][0][0]}: {found[1][0][1]}")
            )
    return {"code": code, "changes": changes}, {}
