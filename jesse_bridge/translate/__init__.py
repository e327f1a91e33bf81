"""Translates an ordinary Jesse ``Strategy`` class to the tree, without running it. ``passes`` is the place to start.

Each folder imports only those before it: ``resolve``, ``abstract``, ``lower``, ``data``, ``library``, ``evaluate``.
"""

from jesse_bridge.translate.blockers import Blocker
from jesse_bridge.translate.passes import translate

__all__ = ["Blocker", "translate"]
