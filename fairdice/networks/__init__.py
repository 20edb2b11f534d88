"""Flax networks and the optimiser step that learners share."""
