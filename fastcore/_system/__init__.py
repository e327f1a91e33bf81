"""Operating-system plumbing that the three packages share. Private."""
