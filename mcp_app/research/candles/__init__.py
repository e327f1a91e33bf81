"""What the cache holds, and SQL over it."""
