"""The classifiers that go by distance: to the class means, or to the training rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import fitted_of
from stream_clf.estimators.one_pass import OnePassClassifier
from stream_clf.estimators.rows import dataset_for
from stream_clf.models import fitting
from stream_clf.models.neighbors.search import DISTANCE, ID


@dataclass(eq=False, repr=False)
class NearestCentroid(OnePassClassifier):
    """Chooses the class whose mean is nearest, which is a linear rule. It has no probabilities.

    Parameters
    ----------
    shrink_threshold : float, optional
        Move each centroid towards the overall mean by this many standard errors in each column,
        which removes noisy columns (Tibshirani et al., 2002).
    priors : "uniform" or "empirical" or array-like of shape (n_classes,)
        With equal priors the distance is Euclidean. With unequal ones, as in scikit-learn, it is
        measured in standard deviations within classes, and twice the log prior is subtracted from
        its square.

    Attributes
    ----------
    centroids_ : ndarray of shape (n_classes, n_features)
        The mean of each class, after any shrinking.
    class_prior_ : ndarray of shape (n_classes,)
        The prior of each class.
    within_class_std_dev_ : ndarray of shape (n_features,)
        The pooled standard deviation of each column within classes.
    coef_, intercept_ : ndarray
        The same model as a linear one.
    """

    _: KW_ONLY
    shrink_threshold: float | None = None
    priors: ArrayLike = "uniform"


@dataclass(eq=False, repr=False)
class KNeighborsClassifier(Classifier):
    """An exact vote of the nearest training rows, by Euclidean distance.

    If it is fitted on a store, the model refers to the store, and checks before each use that it is
    unchanged. Otherwise it holds a copy of the rows. If those exceed the memory budget, it reads
    them again from their source whenever it predicts, and cannot be saved.

    A tie in distance goes to the earlier row, and a tie in votes to the first class. A row of
    weight 2 counts as two neighbours, and one of weight 0 is left out.

    Parameters
    ----------
    n_neighbors : int
        The number of neighbours that vote.
    weights : {"uniform", "distance"}
        With "distance" a vote counts by the inverse of its distance.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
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
            The rows, in any container that `fit` takes.
        n_neighbors : int, optional
            How many to find. By default the model's `n_neighbors`.
        return_distance : bool
            If False, return only the indices.

        Returns
        -------
        distances : array of shape (n_rows, n_neighbors)
            It is lazy for the same input as `predict`.
        indices : array of shape (n_rows, n_neighbors)
            The positions of the neighbours among the training rows.
        """
        fitted = fitted_of(self)
        data = fitting.check_rows(fitted, dataset_for(fitted, X, labelled=False))
        search = fitted.search(self.n_neighbors if n_neighbors is None else n_neighbors)
        found = data.per_row(search, np.empty((0, search.k, 2)), "neighbours")
        indices = found[..., ID].astype(np.int64)
        return (found[..., DISTANCE], indices) if return_distance else indices
