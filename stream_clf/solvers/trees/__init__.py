"""Gradient-boosted trees: each pass draws a sample, on which a few trees grow in memory."""
