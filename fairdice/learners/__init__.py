"""Learners: the protocol, and one module for each method."""
