"""Paper accounts under a clock that hides the future."""
