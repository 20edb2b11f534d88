"""What a log can support."""
