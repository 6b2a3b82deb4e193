"""Scoring and learning rows in the order of their arrival."""
