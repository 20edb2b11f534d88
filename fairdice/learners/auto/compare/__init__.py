"""Candidates of rising complexity, compared by doubly robust evidence on held-out episodes."""
