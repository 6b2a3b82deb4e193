"""Models that are a function of one mergeable summary of the rows."""
