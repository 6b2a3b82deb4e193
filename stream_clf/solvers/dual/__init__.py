"""Dual coordinate ascent and its certificate, for the SVM and for logistic regression."""
