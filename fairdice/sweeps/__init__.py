"""Grids of runs: expanding, executing and ranking them."""
