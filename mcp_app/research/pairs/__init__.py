"""The work behind the pairs tools."""
