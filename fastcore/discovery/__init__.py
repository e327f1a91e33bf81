"""A search over strategies, not only their parameters. It is handed the training market and can read nothing else."""

from fastcore.discovery._candidates import Grammar
from fastcore.discovery._scoring import Scorer
from fastcore.discovery._search import Discovery, Found, discover
from fastcore.discovery._vocabulary import DEFAULT_INDICATORS, Vocabulary

__all__ = ["DEFAULT_INDICATORS", "Discovery", "Found", "Grammar", "Scorer", "Vocabulary", "discover"]
