"""Python's statements, expressions and calls, evaluated on abstract values."""
