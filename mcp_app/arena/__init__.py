"""``jesse-mcp arena``: competitors trade at once on equal desks, and a leaderboard compares them."""
