"""scikit-learn estimators: each chooses a summary or an objective, and finalises it."""
