"""Regression by least squares on polynomial or learned features, chosen on held-out individuals."""
