"""Logistic, probit and softmax regression: the choice of a solver, the fit, and inference."""
