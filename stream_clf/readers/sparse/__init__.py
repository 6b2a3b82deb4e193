"""Sparse rows from svmlight and Vowpal Wabbit text."""
