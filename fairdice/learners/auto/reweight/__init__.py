"""DICE reweighting of a log's rows, then weighted behaviour cloning."""
