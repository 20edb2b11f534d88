"""Pure functions of arrays: utilities, divergences, distributions, losses and statistics."""
