"""A strategy with the project modules that it imports, as one text.

The modules travel in a last comment line. So line numbers hold, one hash covers all the code, and a worker on any
machine can run the strategy without seeing the workspace.
"""

import json
import re
from dataclasses import dataclass, field

from fastcore.errors import CodedError
from jesse_bridge.strategies.imports import is_project_name

_MARK = "# jesse-mcp bundle: "
_TRAILER = re.compile(rf"\n{_MARK}(.*)\n?")
_MODULE_PATH = re.compile(r"\w+(/\w[\w-]*)*\.py")
INLINE_NAME = "_inline"


@dataclass(frozen=True)
class Bundle:
    code: str  # the strategy's own __init__.py
    name: str = INLINE_NAME  # its folder, which is also the class to prefer
    modules: dict[str, str] = field(default_factory=dict)  # by path from the project's root

    @property
    def main_path(self) -> str:
        return f"strategies/{self.name}/__init__.py"

    @property
    def packages(self) -> set[str]:
        """The names at the project's root under which its modules lie."""
        return set(map(top_of, self.modules))

    def pack(self) -> str:
        return f"{self.code}\n{_MARK}{json.dumps([self.name, self.modules], sort_keys=True)}\n"


def unpack(source: str) -> Bundle:
    trailer = _TRAILER.search(source)
    if not trailer:
        return Bundle(source)
    rest = source[trailer.end() :]
    try:
        name, modules = json.loads(trailer[1])
        bundle = Bundle(source[: trailer.start()] + (f"\n\n{rest}" if rest else ""), name, modules)
        paths_are_safe = all(_MODULE_PATH.fullmatch(path) for path in (bundle.main_path, *modules))
        paths_are_safe &= all(map(is_project_name, bundle.packages))
        if paths_are_safe and all(isinstance(text, str) for text in (name, *modules.values())):
            return bundle
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise CodedError("invalid_strategy", f"The line that starts with '{_MARK.strip()}' is damaged. Remove it.")


def package_of(path: str) -> str:
    """Return the package against which relative imports in a project file resolve."""
    return path.rpartition("/")[0].replace("/", ".")


def top_of(path: str) -> str:
    return path.partition("/")[0].removesuffix(".py")
