"""The exact linear SVM: an interior-point method for narrow data, dual ascent for wide data."""

from stream_clf.solvers.svm.max_margin import MaxMargin, Separator

__all__ = ["MaxMargin", "Separator"]
