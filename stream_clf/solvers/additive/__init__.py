"""Penalised logistic regression on curves and surfaces, with their smoothness from the data."""
