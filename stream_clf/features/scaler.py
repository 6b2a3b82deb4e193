"""Columns of mean 0 and variance 1."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from stream_clf.data.arrays import as_dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan
from stream_clf.errors import DataError
from stream_clf.features.base import FeatureStep, as_float64
from stream_clf.features.maps import Standardise
from stream_clf.stats.moments import MomentsOf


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

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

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
        return super().fit(as_dataset(X, None, sample_weight))

    def _footprint(self, schema: Schema) -> Footprint:
        nbytes = MomentsOf(schema.n_features).nbytes
        return Footprint(model=nbytes, task=nbytes)

    def _learn(self, schema: Schema) -> Plan[None]:
        moments = yield Pass(MomentsOf(schema.n_features), "standardise")
        self.n_samples_seen_ = float(moments.weights[0])
        if not self.n_samples_seen_:
            raise DataError("All sample weights are zero. Give some rows a weight.")
        self.mean_, self.var_ = moments.means[0], moments.variances[0]
        deviations = np.sqrt(self.var_)
        varies = deviations > 4 * np.spacing(np.abs(self.mean_))  # by more than rounding
        self.scale_ = np.where(varies & bool(self.with_std), deviations, 1.0)
        self.centred_ = bool(self.with_mean) and not schema.sparse

    def _step(self) -> Step:
        return Standardise(self.mean_.copy() if self.centred_ else None, self.scale_.copy())

    def _learnt(self) -> tuple[Any, ...]:
        return self.mean_ if self.centred_ else None, self.scale_

    def _output_schema(self, schema: Schema) -> Schema:
        centred = getattr(self, "centred_", False)
        return as_float64(replace(schema, sparse=schema.sparse and not centred))
