"""Telling an edge from luck: ``verdict``, ``edge_test``, ``strategy_audit`` and the one look at the holdout."""
