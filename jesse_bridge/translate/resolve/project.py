"""A strategy and the modules that it may import."""

from jesse_bridge.strategies import Bundle
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.resolve import syntax


class Project:
    """A strategy's file and the modules of its project, parsed."""

    def __init__(self, bundle: Bundle) -> None:
        self.name, self.main_path = bundle.name, bundle.main_path
        self.trees = {bundle.main_path: syntax.parse(bundle.code)}
        for path, text in bundle.modules.items():
            try:
                self.trees.setdefault(path, syntax.parse(text))
            except Blocked as blocked:
                raise Blocked(f"In {path}: {blocked.reason}", blocked.rewrite) from None

    def paths(self, module: str) -> list[str]:
        stem = module.replace(".", "/")
        return [path for path in self.trees if path == f"{stem}.py" or path.startswith(f"{stem}/")]
