"""Translates ordinary Jesse ``Strategy`` classes to the tree, without running them. ``passes`` is the place to start.

Each folder imports only those before it: ``resolve``, ``abstract``, ``lower``, ``data``, ``library``, ``evaluate``.
"""

from jesse_bridge.translate.blockers import Blocker
from jesse_bridge.translate.passes import Compilation, translate
from jesse_bridge.translate.resolve.routing import Route, Routing

__all__ = ["Blocker", "Compilation", "Route", "Routing", "translate"]
