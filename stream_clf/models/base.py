"""What all our classifiers share. A subclass gives a footprint, a plan and a scorer."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.data.fitted import adopt, check_columns, remember_columns
from stream_clf.data.labels.choice import with_classes, with_label_view
from stream_clf.data.labels.classes import listed, positions
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, require
from stream_clf.engine.plan import Plan
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.models.scorer import Hits, Output, Scorer


def _has_probabilities(model: "Classifier") -> bool:
    return model._offers_probabilities()


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier whose fit is a plan of passes.

    Everything learnt goes into attributes whose names end in an underscore, private ones too.
    They hold arrays, plain data and the dataclasses that `persistence` lists.
    """

    classes_: Array
    n_features_in_: int
    n_passes_: int

    _takes_multilabel = False
    _reads_once = False  # then chunks are not kept
    _memory_remedy = "Use fewer features"

    def _check_parameters(self) -> None:
        """Raise ValueError for a setting that makes no sense."""

    def _footprint(self, schema: Schema) -> Footprint:
        raise NotImplementedError

    def _learn(self, schema: Schema) -> Plan[None]:
        """Set the fitted attributes. Those that describe the data are set already."""
        raise NotImplementedError

    def _scorer(self) -> Scorer:
        """The parameters as they are now: later fits must not change what it holds."""
        raise NotImplementedError

    def _offers_probabilities(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the data, starting afresh.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            NumPy, SciPy sparse, zarr, Dask or a numeric frame. It is read a chunk at a time.
        y : array-like of shape (n_rows,), optional
            Integers, booleans or strings. A Dataset has its own.
        sample_weight : array-like of shape (n_rows,), optional
            Frequencies: a weight of 2 counts as the row twice.

        Returns
        -------
        self
        """
        data = as_dataset(X, y, sample_weight)
        draft = clone(self)
        return self._run(draft, draft._plan(data.schema), data)

    def _run(self, draft: Self, plan: Plan[None], data: Dataset) -> Self:
        """Run the plan that fits a copy of this model, and take over its result."""
        with data.passes(draft._footprint(data.schema), keep=not self._reads_once) as passes:
            passes.run(plan)
        draft.n_passes_ = passes.n_passes
        adopt(self, draft)
        return self

    def _plan(self, schema: Schema) -> Plan[None]:
        """The whole fit of this unfitted model."""
        self._begin(schema)
        return self._learn(schema)

    def _begin(self, schema: Schema) -> None:
        """Refuse at once what can be refused without reading, and note what describes the data."""
        self._check_task(schema)
        self._remember(schema)

    def _check_task(self, schema: Schema) -> None:
        self._check_labels(schema)
        size = f"{schema.n_features:,} features and {len(schema.labels):,} classes"
        require(self._footprint(schema), f"{type(self).__name__} with {size}", self._memory_remedy)

    def _check_labels(self, schema: Schema) -> None:
        name = type(self).__name__
        self._check_parameters()
        classes = schema.labels
        if schema.multilabel and not self._takes_multilabel:
            raise DataError(
                f"{schema.origin} has several labels a row, which {name} cannot learn. Use a "
                "binary model such as logistic or pegasos, or choose one label with --positive."
            )
        if len(classes) < 2 and not (schema.multilabel and len(classes)):
            raise DataError(
                f"{schema.origin} has only one class ({listed(classes)}), and a classifier needs "
                "two. Check the label column; partial_fit can declare classes that come later."
            )

    def _remember(self, schema: Schema) -> None:
        remember_columns(self, schema)
        self.classes_ = schema.labels
        self.multilabel_ = schema.multilabel
        self.label_view_ = schema.label_view

    def _rows(self, X: Any) -> Dataset:
        """X as a Dataset with the columns that this model knows."""
        check_is_fitted(self)
        data = as_dataset(X)
        check_columns(self, data.schema)
        return data

    def _labelled(self, data: Dataset) -> Dataset:
        """Test data with its labels as this model saw those of its training data."""
        data = with_label_view(self._rows(data), self.label_view_, strict=False)
        return with_classes(data, self.classes_, self.multilabel_)

    def _output(self, X: Any, kind: Any) -> Any:
        data = self._rows(X)
        output = Output(self._scorer(), kind, self.classes_)
        return data.per_row(output, output.meta, "predict")

    def predict(self, X: Any) -> Any:
        """The label of each row.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows,)
            NumPy for input in memory and memmaps; a lazy Dask array for Dask, zarr and Dataset
            input. An indicator matrix if the model is multilabel.
        """
        return self._output(X, "labels")

    def decision_function(self, X: Any) -> Any:
        """The score of each class; for two classes, the margin of the second.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_classes)
            Lazy where `predict` is.
        """
        return self._output(X, "scores")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows, n_classes)
            Lazy where `predict` is.
        """
        return self._output(X, "probabilities")

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows, n_classes)
        """
        return self._output(X, "log_probabilities")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows, by weight, that are predicted right. Takes one pass.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. A label that the model does not know counts as wrong.

        Returns
        -------
        float
        """
        data = self._rows(as_dataset(X, y, sample_weight))
        data = with_label_view(data, self.label_view_, strict=False)
        if self.multilabel_ or data.schema.multilabel:
            data = self._labelled(data)
        truth = positions(data.schema.labels, self.classes_)
        right, total = data.reduce(Hits(self._scorer(), truth, len(self.classes_)), "score")
        if not total:
            raise DataError("All sample weights are zero. Give some rows a weight.")
        return float(right / total)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = self._takes_multilabel
        return tags
