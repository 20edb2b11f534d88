"""From files to a `Dataset`, and back."""
