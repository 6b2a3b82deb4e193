"""The feature steps, which `stream_clf.features` offers."""

import operator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from stream_clf.chunk import to_matrix
from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import check_same_order
from stream_clf.engine.budget import Footprint, require
from stream_clf.estimators.conversion import method_of, ready_fitted_of, set_fitted
from stream_clf.estimators.rows import dataset_for, is_raw, lazily_transformed
from stream_clf.models import fitting
from stream_clf.models.settings import Seed


def transform(self: Any, X: Any) -> Any:
    """Compute the new columns, as float64.

    Parameters
    ----------
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, in any container that `fit` takes.

    Returns
    -------
    Dataset or array
        A Dataset gives a lazy Dataset with the same labels and weights, and a frame of raw
        columns gives one too. Dask and zarr input give a lazy Dask array. Other input gives a
        NumPy array or a SciPy `csr_array`, which must fit the memory budget if it is larger
        than `X`.
    """
    fitted = ready_fitted_of(self)
    if (lazy := lazily_transformed(fitted, X)) is not None:
        return lazy
    rows = dataset_for(fitted, X, labelled=False)
    data = fitted.transform(rows)
    if isinstance(X, Dataset) or rows.schema.recipe:
        return data
    if data.lazy:
        return data.to_dask()[0]
    given_bytes = rows.n_features * np.dtype(rows.schema.dtype).itemsize
    if 8 * data.n_features > given_bytes:  # or else it is no larger than what the user holds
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
        The names of the input columns. By default those seen by `fit`, or `x0`, `x1` and so on.

    Returns
    -------
    ndarray of str
    """
    fitted = ready_fitted_of(self)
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
    """Every feature step has these methods."""

    n_features_in_: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what the step needs, in at most one pass.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows. The weights of a Dataset count as frequencies.
        y : None
            Ignored. A Pipeline passes it.

        Returns
        -------
        self
        """
        check_same_order(X=X, y=y)
        data = dataset_for(None, X)
        fitted = fitting.fit(method_of(self), data)
        if not (fitted.n_passes or data.lazy or isinstance(X, Dataset)):
            with data.mapped(operator.attrgetter("n_rows"), "check") as sizes:
                list(sizes)  # scikit-learn expects a bad array to fail in `fit`
            fitted = replace(fitted, n_passes=1)
        return set_fitted(self, fitted)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """`fit` and `transform`, with a raw frame encoded only once.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows.
        y : None
            Ignored. A Pipeline passes it.
        **params
            Passed to `fit`.

        Returns
        -------
        Dataset or array
            As from `transform`.
        """
        check_same_order(X=X, y=y)
        return super().fit_transform(dataset_for(None, X) if is_raw(X) else X, y, **params)

    transform = transform
    get_feature_names_out = get_feature_names_out

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False)
class StandardScaler(FeatureStep):
    """Subtracts each column's mean and divides by its standard deviation, found in one pass.

    If it is fitted on sparse rows it does not subtract the mean, so that they stay sparse. Later
    rows are treated as the training rows were, whether they are dense or sparse.

    Parameters
    ----------
    with_mean : bool
        Subtract the mean, unless the training rows are sparse.
    with_std : bool
        Divide by the standard deviation.

    Attributes
    ----------
    mean_, var_ : ndarray of shape (n_features,)
        The mean and the variance of each column.
    scale_ : ndarray of shape (n_features,)
        The divisor: 1 for a constant column, and without `with_std`.
    centred_ : bool
        Whether the mean is subtracted.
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
            The rows.
        y : None
            Ignored. A Pipeline passes it.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row. A Dataset has its own.

        Returns
        -------
        self
        """
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        return super().fit(dataset_for(None, X, None, sample_weight))


@dataclass(eq=False, repr=False)
class TfidfTransformer(FeatureStep):
    """Multiplies counts by `idf = 1 + log(rows / rows with the word)`, and normalises each row.

    The numbers and dates of a table that has a text are no counts, and stay as they are.

    Parameters
    ----------
    norm : "l2" or "l1" or None
        The norm in which each row gets length 1. None leaves the rows unnormalised.
    use_idf : bool
        If False, every idf is 1, and `fit` has nothing to learn.
    smooth_idf : bool
        Count one more row that holds every word. Without it, an unseen word gets the weight 0.
    sublinear_tf : bool
        Replace each count by `1 + log(count)`.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        The inverse document frequency of each column.
    """

    _: KW_ONLY
    norm: str | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False


@dataclass(eq=False, repr=False)
class PCA(FeatureStep):
    """Projects centred rows on their directions of greatest variance, found exactly.

    One pass sums the covariance of all the columns. For few components of thousands of columns,
    some tens of passes replace that matrix. Sparse rows are never made dense to centre them.
    The numbers of a table are standardised first, and the components are in those units.

    Parameters
    ----------
    n_components : int or float, optional
        The number of components. A number between 0 and 1 keeps the fewest that explain more than
        this share of the variance. None keeps `min(n_rows, n_features)`.
    whiten : bool
        Scale each component to variance 1. One without variance becomes 0.
    random_state : int, default=0
        It has no effect, as the fit is exact. Scripts written for scikit-learn pass it.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit vectors, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        For each component, its variance, its share of the total, and its singular value. Variances
        divide by `n_samples_ - 1`.
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    n_components_ : int
        The number of components that were kept.
    n_samples_ : float
        The total weight.
    """

    n_components: float | None = None
    _: KW_ONLY
    whiten: bool = False
    random_state: Seed = 0


@dataclass(eq=False, repr=False)
class Nystroem(FeatureStep):
    """Features whose inner products approximate the kernel `exp(-gamma |x - z|^2)`.

    A linear model on them is a kernel machine. One pass draws the landmarks, a random sample of
    the rows that have weight. It depends on the seed and the rows' numbers alone.
    The numbers of a table are standardised first, also in the landmarks.

    Parameters
    ----------
    n_components : int
        The number of landmarks, and so of new columns. If there are fewer rows, all are taken, with
        a warning.
    gamma : "scale" or "auto" or float
        The kernel's coefficient. As in scikit-learn's `SVC`, "scale" is
        `1 / (n_features * X.var())`, and "auto" is `1 / n_features`.
    random_state : int or RandomState, optional
        The seed that chooses the landmarks.

    Attributes
    ----------
    components_ : ndarray or csr_array of shape (n_components, n_features)
        The landmarks, sparse if the rows were.
    component_indices_ : ndarray of shape (n_components,)
        Their positions among the training rows.
    normalization_ : ndarray of shape (n_components, n_components)
        The inverse square root of their kernel matrix.
    gamma_ : float
        The coefficient that was used.
    """

    n_components: int = 100
    _: KW_ONLY
    gamma: float | str = "scale"
    random_state: Seed = None


class QuadraticFeatures(FeatureStep):
    """The d columns, then all their squares and products: d (d + 3) / 2 in all.

    The order is that of scikit-learn's `PolynomialFeatures(2, include_bias=False)`. On a Dataset,
    `fit` reads nothing, and the new columns are made a chunk at a time and never stored. Sparse
    rows stay sparse.
    """
