"""Listing, reading and deleting what the workspace has saved."""
