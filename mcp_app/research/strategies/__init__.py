"""Reading, checking, saving and exporting strategies."""
