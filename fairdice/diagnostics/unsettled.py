"""The mark of a warning about the log that could reverse a verdict, and that only its owner can settle."""

UNSETTLED = "Until that is settled, the log's evidence gives no verdict."
