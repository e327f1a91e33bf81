"""Searches over a strategy's parameters, on either engine, with Jesse confirming what is reported."""
