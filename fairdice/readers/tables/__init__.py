"""Tables with a row for each step: from cells of text to episodes."""
