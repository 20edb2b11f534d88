"""A saved policy as a few rules."""
