"""The classifiers that go by distance: to the class means, or to the training rows."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from stream_clf.estimators.classifier import Classifier, with_parameters
from stream_clf.estimators.conversion import fitted_of
from stream_clf.estimators.one_pass import OnePassClassifier
from stream_clf.estimators.rows import dataset_for
from stream_clf.models import fitting
from stream_clf.models.neighbors.search import DISTANCE, ID


@with_parameters
class NearestCentroid(OnePassClassifier):
    """Chooses the class whose mean is nearest, which is a linear rule. Offers no probabilities.

    Parameters
    ----------
    shrink_threshold : float, optional
        Move each centroid towards the overall mean by this many standard errors in each column,
        which removes noisy columns (Tibshirani et al., 2002).
    priors : "uniform", "empirical" or array-like of shape (n_classes,)
        Equal priors use the Euclidean distance. As in scikit-learn, unequal ones measure it in
        standard deviations within classes, and subtract twice the log prior from its square.

    Attributes
    ----------
    centroids_ : ndarray of shape (n_classes, n_features)
    class_prior_ : ndarray of shape (n_classes,)
    within_class_std_dev_ : ndarray of shape (n_features,)
    coef_, intercept_ : ndarray
    """

    _: KW_ONLY
    shrink_threshold: float | None = None
    priors: Any = "uniform"


@with_parameters
class KNeighborsClassifier(Classifier):
    """An exact vote of the nearest training rows, by Euclidean distance.

    Fitted on a store, the model refers to it, and checks before each use that it is unchanged.
    Fitted on other rows it holds a copy; if they exceed the memory budget it reads them again
    from their source, and cannot be saved.

    Of equally near rows the earlier wins, and of equal votes the first class. A row of weight 2
    fills two of the places, and one of weight 0 is left out.

    Parameters
    ----------
    n_neighbors : int
    weights : {"uniform", "distance"}
        With "distance" a vote counts by the inverse of its distance.

    Attributes
    ----------
    n_samples_fit_ : int
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: str = "uniform"

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest training rows of each row, nearest first.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
        n_neighbors : int, optional
            By default the model's.
        return_distance : bool

        Returns
        -------
        distances, indices : arrays of shape (n_rows, n_neighbors)
            Or the indices alone. Lazy where `predict` is.
        """
        fitted = fitted_of(self)
        data = fitting.check_rows(fitted, dataset_for(fitted, X, labelled=False))
        search = fitted.search(self.n_neighbors if n_neighbors is None else n_neighbors)
        found = data.per_row(search, np.empty((0, search.k, 2)), "neighbours")
        indices = found[..., ID].astype(np.int64)
        return (found[..., DISTANCE], indices) if return_distance else indices
