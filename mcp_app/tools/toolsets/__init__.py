"""The tools, resources and prompts. Every module here is loaded at start-up, so each imports heavy code lazily."""
