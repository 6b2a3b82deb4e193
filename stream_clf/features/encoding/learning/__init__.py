"""Learning a recipe from the rows of a table."""
