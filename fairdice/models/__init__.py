"""Fitted predictors: of rewards, values, actions and next states."""
