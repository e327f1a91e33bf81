"""The first pass: what can be told from the syntax alone."""
