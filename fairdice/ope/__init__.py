"""Off-policy evaluation: what a log alone says about a policy."""
