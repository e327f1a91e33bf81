"""Reading runs: their risks and habits, and how they differ."""
