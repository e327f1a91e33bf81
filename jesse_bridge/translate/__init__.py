"""Translates an ordinary Jesse ``Strategy`` class to the tree, by evaluating its syntax symbolically.

``program`` drives it. ``statements``, ``expressions`` and ``calls`` walk the syntax, ``builder`` and ``flow`` turn
branches into pure choices, and ``memory`` finds the state. What has no exact translation becomes a ``Blocker``.
"""

from jesse_bridge.translate import clock, numerics  # noqa: F401  (they register their translations)
from jesse_bridge.translate.blockers import Blocker
from jesse_bridge.translate.program import translate

__all__ = ["Blocker", "translate"]
