"""The base of the one-pass classifiers, which can add rows and merge."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import clone

from stream_clf.errors import DataError
from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import fitted_of, set_fitted


class OnePassClassifier(Classifier):
    """Naive Bayes, LDA, QDA, `RidgeClassifier` and `NearestCentroid` also have these methods."""

    def partial_fit(
        self, X: Any, y: Any = None, classes: ArrayLike | None = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows. The result is that of one `fit` on all rows so far.

        A table keeps the recipe of its first rows. A call that fails leaves the model as it was.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.
        y : array-like, optional
            The labels, unless `X` holds them.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row, as for `fit`.
        classes : array-like, optional
            All labels that may occur. One without rows has probability 0. If this is left out, new
            labels become new classes, and the first call needs rows of at least two.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def merge(self, other: Self) -> Self:
        """A new model, equal to one that was fitted on the rows of both.

        Parameters
        ----------
        other : classifier
            A fitted model with the same type, settings and columns. Its classes may differ.

        Returns
        -------
        classifier
            The merged model. The two others stay as they are.

        Raises
        ------
        DataError
            If the two cannot merge. It names the difference.
        """
        fitted = fitted_of(self)
        if type(other) is not type(self):
            raise DataError(
                f"These models cannot merge: one is a {type(self).__name__}, the other a "
                f"{type(other).__name__}. Fit both with the same model."
            )
        merged: Self = set_fitted(clone(self), fitted.merge(fitted_of(other)))
        return merged
