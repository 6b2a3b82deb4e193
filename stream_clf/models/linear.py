"""What every model with a linear boundary offers."""

from typing import Any

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.base import Classifier
from stream_clf.models.scorer import Distances, LinearScorer


class LinearClassifier(Classifier):
    """A classifier whose scores are `X @ coef_.T + intercept_`.

    `coef_` has one row for two classes, and otherwise one per class (or pair, for one-vs-one).
    """

    coef_: Array
    intercept_: Array

    def _linear_scorer(self, **kinds: Any) -> LinearScorer:
        weights = np.array(self.coef_.T, dtype=np.float64, order="C")
        return LinearScorer(weights=weights, intercept=np.array(self.intercept_, float), **kinds)

    def signed_distance(self, X: Any) -> Any:
        """The Euclidean distance of each row to the boundary, `(w . x + b) / |w|`.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_boundaries)
            For two classes, positive on the side of the second. One-vs-rest and one-vs-one
            models have a column for each hyperplane. Other models have one for each class: the
            distance to its boundary with the best other class, positive where it wins.
        """
        data = self._rows(X)
        scorer = self._linear_scorer()
        n_scores = scorer.weights.shape[1]
        joint = n_scores > 1 and not self._has_separate_boundaries()
        meta = np.empty((0, n_scores) if n_scores > 1 else 0)
        return data.per_row(Distances.of(scorer, joint), meta, "distance")

    def _has_separate_boundaries(self) -> bool:
        """Whether each row of `coef_` is a binary problem of its own."""
        return False
