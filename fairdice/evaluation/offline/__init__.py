"""Scoring a policy from a log alone."""
