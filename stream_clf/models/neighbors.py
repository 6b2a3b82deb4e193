"""A vote of the nearest training rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from stream_clf.arguments import check_choice, check_integer
from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.data.fitted import adopt
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Pass, Plan
from stream_clf.errors import DataError
from stream_clf.models.base import Classifier
from stream_clf.models.neighbor_rows import HeldRows, StoredRows, StreamedRows
from stream_clf.models.neighbor_search import DISTANCE, ID, Search, VoteScorer
from stream_clf.models.scorer import Scorer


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

    _reads_once = True
    _memory_remedy = "Write the rows to a store (write_dataset) and fit on that"

    _training_: HeldRows | StoredRows | StreamedRows

    def __init__(self, n_neighbors: int = 5, *, weights: str = "uniform") -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights

    def _check_parameters(self) -> None:
        check_integer("n_neighbors", self.n_neighbors)
        check_choice("weights", self.weights, ("uniform", "distance"))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Remember the rows.

        Parameters
        ----------
        X, y, sample_weight
            As for any classifier.

        Returns
        -------
        self
        """
        data = as_dataset(X, y, sample_weight)
        if data.store is None and not self._must_stream(data.schema, data):
            return super().fit(data)
        draft = clone(self)
        draft._refer(StoredRows.of(data) if data.store else StreamedRows(data.loaders), data.schema)
        adopt(self, draft)
        return self

    def _must_stream(self, schema: Schema, source: Dataset) -> bool:
        """A Dask array is never streamed: a task that predicts cannot compute its blocks."""
        return self._footprint(schema).least > model_allowance() and not source.graph

    def _refer(self, training: StoredRows | StreamedRows, schema: Schema) -> None:
        """The fit that reads nothing."""
        self._check_labels(schema)
        self._remember(schema)
        self._training_, self.n_passes_ = training, 0

    def _footprint(self, schema: Schema) -> Footprint:
        return Footprint(model=int(schema.n_rows * (schema.row_bytes + 8)))

    def _remember(self, schema: Schema) -> None:
        super()._remember(schema)
        self.n_samples_fit_, self._sparse_ = schema.n_rows, schema.sparse

    def _learn(self, schema: Schema) -> Plan[None]:
        self._training_ = held = yield Pass(HeldRows(), "copy rows")
        if not held.blocks:
            raise DataError("All sample weights are zero. Give some rows a weight.")

    def _search(self, k: int) -> Search:
        check_integer("n_neighbors", k)
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {k}, but there are only {self.n_samples_fit_} training rows."
            )
        return Search(self._training_.parts(), int(k), self._sparse_)

    def _scorer(self) -> Scorer:
        self._check_parameters()
        return VoteScorer(
            link="logit",
            search=self._search(self.n_neighbors),
            n_classes=len(self.classes_),
            by_distance=self.weights == "distance",
        )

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
        data = self._rows(X)
        search = self._search(self.n_neighbors if n_neighbors is None else n_neighbors)
        found = data.per_row(search, np.empty((0, search.k, 2)), "neighbours")
        indices = found[..., ID].astype(np.int64)
        return (found[..., DISTANCE], indices) if return_distance else indices
