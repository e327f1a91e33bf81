"""One module for each kind of task, with ``run(payload, arrays) -> (payload, arrays)``."""
