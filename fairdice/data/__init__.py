"""Logs on the host (`Dataset`), on the device (`Store`) and on disk (`formats`)."""
