"""Linear models, and the methods that find them in several passes."""
