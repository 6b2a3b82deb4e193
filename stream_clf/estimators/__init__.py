"""The scikit-learn classes. Each has parameters and a docstring, and shows a fitted value."""
