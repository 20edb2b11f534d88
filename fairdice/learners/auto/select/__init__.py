"""Offline selection among the log's behaviours, in a learned model."""
