"""The commands. Every module here with a ``register`` is loaded at start-up, so each imports heavy code lazily."""
