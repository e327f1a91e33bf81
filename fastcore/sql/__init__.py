"""SQL over candles, in a confined process that can reach nothing but the rows it was given."""

from fastcore.sql._catalog import Catalog
from fastcore.sql._runner import QueryResult, run_query

__all__ = ["Catalog", "QueryResult", "run_query"]
