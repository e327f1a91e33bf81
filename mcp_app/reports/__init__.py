"""Saved results as an offline page or a picture."""
