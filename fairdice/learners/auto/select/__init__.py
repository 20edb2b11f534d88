"""Offline policy selection among the log's behaviour modes, in a learned model."""
