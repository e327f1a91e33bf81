"""Strategy files, their translations, and the confined workers that run Jesse. Internal: not a public API."""
