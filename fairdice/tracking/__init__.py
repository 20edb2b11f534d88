"""Observers of training: the terminal and Weights & Biases."""
