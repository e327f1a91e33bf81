"""The functions outside a strategy that have translations, by their dotted names."""

from collections.abc import Callable
from typing import TypeVar

from jesse_bridge.translate.values import Value

Translation = TypeVar("Translation", bound=Callable[..., Value])
NATIVES: dict[str, Callable[..., Value]] = {}


def native(*names: str) -> Callable[[Translation], Translation]:
    """Register a translation. It takes the builder and then the call's own arguments, none of them a ``Fork``."""

    def register(translation: Translation) -> Translation:
        NATIVES.update(dict.fromkeys(names, translation))
        return translation

    return register
