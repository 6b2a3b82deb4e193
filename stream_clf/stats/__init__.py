"""Mergeable summaries of rows: class counts, moments and scatter."""
