"""Downloading the public files. The only code here that opens a connection, and only when asked to."""
