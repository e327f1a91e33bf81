"""Turns a run into outcomes, on the compiled engine or in Jesse, and holds the first to the second."""
