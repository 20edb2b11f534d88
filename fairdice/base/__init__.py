"""Errors, atomic files and the version: what every other layer may use."""
