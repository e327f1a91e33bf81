"""Lowering to the tree: branches become pure choices, and effects become a hook's statements."""
