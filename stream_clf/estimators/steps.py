"""The feature steps, which `stream_clf.features` offers."""

import operator
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from stream_clf.chunk import to_matrix
from stream_clf.data.dataset import Dataset
from stream_clf.engine.budget import Footprint, require
from stream_clf.estimators.classifier import with_parameters
from stream_clf.estimators.conversion import method_of, show, usable
from stream_clf.estimators.rows import dataset_for, is_raw
from stream_clf.models import fitting


def transform(self: Any, X: Any) -> Any:
    """The new columns, as float64.

    Parameters
    ----------
    X : Dataset or array-like of shape (n_rows, n_features)

    Returns
    -------
    Dataset or array
        A lazy Dataset for a raw frame, and for a Dataset, with its labels and weights. A lazy Dask
        array for Dask and zarr input. Otherwise a NumPy array or a SciPy `csr_array`; one that has
        more columns than X must fit the memory budget.
    """
    fitted = usable(self)
    rows = dataset_for(fitted, X, labelled=False)
    data = fitted.transform(rows)
    if isinstance(X, Dataset) or rows.schema.recipe:
        return data
    if data.lazy:
        return data.to_dask()[0]
    if data.n_features > rows.n_features:  # or else it is about as large as what the user holds
        what = f"An array of {data.n_rows:,} rows with {data.n_features:,} features"
        remedy = "Pass a Dataset (stream_clf.write_dataset), which is transformed a chunk at a time"
        require(Footprint(int(data.n_rows * data.schema.row_bytes)), what, remedy)
    if not data.schema.sparse:
        return data.per_row(
            operator.attrgetter("rows"), np.empty((0, data.n_features)), "transform"
        )
    from scipy.sparse import vstack

    with data.mapped(operator.attrgetter("rows"), "transform") as blocks:
        return vstack(list(map(to_matrix, blocks)), format="csr")


def get_feature_names_out(self: Any, input_features: Any = None) -> Any:
    """The names of the new columns.

    Parameters
    ----------
    input_features : array-like of str, optional
        By default the names seen by `fit`, or `x0`, `x1`, ...

    Returns
    -------
    ndarray of str
    """
    fitted = usable(self)
    known, width = fitted.schema.feature_names, fitted.schema.n_features
    names: Any = known if input_features is None else np.asarray(input_features, dtype=object)
    if known is not None and not np.array_equal(known, names):
        raise ValueError("input_features is not equal to feature_names_in_.")
    if names is not None and len(names) != width:
        raise ValueError(
            f"input_features should have length equal to the number of features ({width}), "
            f"not {len(names)}."
        )
    name_in = replace(fitted.schema, feature_names=names).name_of
    return np.array([fitted.name_out(column, name_in) for column in range(fitted.width)], object)


class FeatureStep(TransformerMixin, BaseEstimator):
    """A subclass gives its parameters, and is registered with its method."""

    n_features_in_: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what the step needs, in at most one pass.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The weights of a Dataset count as frequencies.
        y : ignored

        Returns
        -------
        self
        """
        data = dataset_for(None, X)
        fitted = fitting.fit(method_of(self), data)
        if not (fitted.n_passes or data.lazy or isinstance(X, Dataset)):
            with data.mapped(operator.attrgetter("n_rows"), "check") as sizes:
                list(sizes)  # scikit-learn expects a bad array to fail in `fit`
            fitted = replace(fitted, n_passes=1)
        return show(self, fitted)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """`fit` and `transform`, with a raw frame encoded only once.

        Parameters
        ----------
        X, y, **params
            As for `fit`.

        Returns
        -------
        Dataset or array
        """
        return super().fit_transform(dataset_for(None, X) if is_raw(X) else X, y, **params)

    transform = transform
    get_feature_names_out = get_feature_names_out

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@with_parameters
class StandardScaler(FeatureStep):
    """Subtracts each column's mean and divides by its standard deviation, found in one pass.

    Fitted on sparse rows it does not centre, so they stay sparse. Later rows are treated as the
    training rows were, whatever their layout.

    Parameters
    ----------
    with_mean, with_std : bool

    Attributes
    ----------
    mean_, var_ : ndarray of shape (n_features,)
    scale_ : ndarray of shape (n_features,)
        The divisor: 1 for a constant column, and without `with_std`.
    centred_ : bool
    n_samples_seen_ : float
        The total weight.
    """

    _: KW_ONLY
    with_mean: bool = True
    with_std: bool = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the means and variances.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional
            Frequencies. A Dataset has its own.

        Returns
        -------
        self
        """
        return super().fit(dataset_for(None, X, None, sample_weight))


@with_parameters
class TfidfTransformer(FeatureStep):
    """Multiplies counts by `idf = 1 + log(rows / rows with the word)`, and normalises each row.

    Parameters
    ----------
    norm : "l2", "l1" or None
    use_idf : bool
        If False, there is nothing to learn.
    smooth_idf : bool
        Count one more row that holds every word. Without it, an unseen word gets the weight 0.
    sublinear_tf : bool
        Replace each count by `1 + log(count)`.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
    """

    _: KW_ONLY
    norm: str | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False


@with_parameters
class PCA(FeatureStep):
    """Projects centred rows on their directions of greatest variance, found exactly in one pass.

    It holds a covariance of all the columns. Sparse rows are centred by algebra.

    Parameters
    ----------
    n_components : int, float or None
        A number between 0 and 1 keeps the fewest that explain more than this share of the
        variance. None keeps min(n_rows, n_features).
    whiten : bool
        Scale each component to variance 1. One without variance becomes 0.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit vectors, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        Of shape (n_components,). Variances divide by `n_samples_ - 1`.
    mean_ : ndarray of shape (n_features,)
    n_components_ : int
    n_samples_ : float
        The total weight.
    """

    n_components: float | None = None
    _: KW_ONLY
    whiten: bool = False


@with_parameters
class Nystroem(FeatureStep):
    """Features whose inner products approximate the kernel `exp(-gamma |x - z|^2)`.

    A linear model on them is a kernel machine. One pass draws the landmarks, a random sample of
    the rows that have weight. It depends on the seed and the rows' numbers alone.

    Parameters
    ----------
    n_components : int
        The number of landmarks and of new columns. Fewer rows are all taken, with a warning.
    gamma : "scale", "auto" or float
        As in scikit-learn's `SVC`: "scale" is `1 / (n_features * X.var())`, and "auto" is
        `1 / n_features`.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_ : ndarray or csr_array of shape (n_components, n_features)
        The landmarks, sparse if the rows were.
    component_indices_ : ndarray of shape (n_components,)
        Their numbers among the training rows.
    normalization_ : ndarray of shape (n_components, n_components)
        The inverse square root of their kernel matrix.
    gamma_ : float
    """

    n_components: int = 100
    _: KW_ONLY
    gamma: float | str = "scale"
    random_state: Any = None


class QuadraticFeatures(FeatureStep):
    """The d columns, then all their squares and products: d (d + 3) / 2 in all.

    The order is that of scikit-learn's `PolynomialFeatures(2, include_bias=False)`. On a Dataset
    `fit` reads nothing, and they are made chunk by chunk and never stored.
    Sparse rows stay sparse.
    """
