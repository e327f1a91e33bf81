"""``discover``: a search over strategies, and one test of its few finalists."""
