"""The workflows. Each takes a typed request and the parts that it needs, and returns a typed result."""
