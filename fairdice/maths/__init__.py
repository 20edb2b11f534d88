"""Pure functions of arrays: divergences, distributions, losses and statistics."""
