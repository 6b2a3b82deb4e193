"""Mergeable summaries of rows: sums, moments, scatter matrices and samples."""
