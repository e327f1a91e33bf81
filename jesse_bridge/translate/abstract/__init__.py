"""What Python values stand for while they are translated: scalars, series, sequences and records."""
