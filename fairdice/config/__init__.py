"""Settings, their parsing and presets. Nothing here imports JAX, so the command line starts at once."""
