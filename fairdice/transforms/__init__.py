"""A log in, a log out."""
