"""Port a strategy's text to this Jesse. None of its code runs."""

import importlib.util
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, replace
from typing import Any

from fastcore.checks import Floats
from fastcore.errors import CodedError
from jesse_bridge.strategies.bundles import Bundle, unpack
from jesse_bridge.strategies.porting import Change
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

    code, changes = rewrite(bundle.code, exists, bundle.modules.values())
    modules = dict(bundle.modules)
    for path, text in bundle.modules.items():
        with suppress(CodedError):  # loading names a module's syntax error
            ported, found = rewrite(text, exists)
            if path.startswith(f"strategies/{bundle.name}/"):
                modules[path] = ported
                changes += (replace(change, file=path) for change in found)
            elif ported != text:  # other strategies may depend on it
                elsewhere = "Not ported, since it is outside the strategy's folder:"
                changes += (Change(each.line, f"{elsewhere} {each.change}", False, path) for each in found)
    source = code if bundle.code == payload["source"] else Bundle(code, bundle.name, modules).pack()
    return {"source": source if changes else payload["source"], "changes": list(map(astuple, changes))}, {}
