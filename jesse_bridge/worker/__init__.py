"""Code that runs in worker processes: the only code that imports Jesse."""
