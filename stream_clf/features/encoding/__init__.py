"""Tables into rows of numbers: a survey learns a recipe, and an encoder follows it."""
