"""A policy as a Markov chain, learned from a log: on a table of states, or on features of them."""
