"""The base of all classifiers.

A subclass is registered with its method, and lists its parameters as the fields of a dataclass.
That gives it the constructor that scikit-learn asks for, which only keeps its arguments.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from stream_clf.estimators.conversion import fitted_of, method_of, ready_fitted_of, set_fitted
from stream_clf.estimators.one_row import label_of, probabilities_of, serves_probabilities
from stream_clf.estimators.rows import dataset_for, rows_to_predict
from stream_clf.kernels.rows import Array
from stream_clf.location import PathLike
from stream_clf.models import fitting
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.linear.base import FittedLinear
from stream_clf.models.outputs import OutputKind, measure_accuracy, measure_distances, predict_rows
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.registry import entry_of


def _has_probabilities(model: "Classifier") -> bool:
    return model._has_probabilities()  # noqa: SLF001


def _is_linear(model: "Classifier") -> bool:
    return issubclass(entry_of(type(model)).method_class.saves[0], FittedLinear)


class Classifier(ClassifierMixin, BaseEstimator):
    """Every model has these methods, besides `get_params` and `set_params` from scikit-learn."""

    classes_: Array
    n_features_in_: int
    n_passes_: int
    coef_: Array  # of linear models
    intercept_: Array
    converged_: bool  # of iterative ones
    history_: list[dict[str, float]]
    n_iter_: int

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the data, starting afresh.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows: a Dataset, a NumPy, SciPy sparse, zarr or Dask array, or a data frame. The
            categories, text and dates of a frame are encoded, and the model keeps the recipe. A
            list or a Series of strings is one column of text.
        y : array-like of shape (n_rows,), optional
            The labels: integers, booleans or strings. For several a row, an indicator matrix or a
            list of tags for each. A Dataset has its own.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row. A weight of 2 counts as the row twice.

        Returns
        -------
        self
        """
        method = method_of(self)
        return set_fitted(self, fitting.fit(method, dataset_for(method, X, y, sample_weight)))

    def predict(self, X: Any) -> Any:
        """Predict the label of each row.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.

        Returns
        -------
        array of shape (n_rows,)
            A NumPy array for input in memory and for memmaps. A lazy Dask array for Dask, zarr and
            Dataset input. If the model is multilabel, it is an indicator matrix.
        """
        return self._output(X, "predict")

    def decision_function(self, X: Any) -> Any:
        """The score of each class. Two classes have one score, which is positive for the second.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_classes)
            It is lazy for the same input as `predict`.
        """
        return self._output(X, "decision_function")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`.

        A model without probabilities lacks this method. `stream_clf.calibrate` adds it.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.

        Returns
        -------
        array of shape (n_rows, n_classes)
            It is lazy for the same input as `predict`.
        """
        return self._output(X, "predict_proba")

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.

        Returns
        -------
        array of shape (n_rows, n_classes)
            It is lazy for the same input as `predict`.
        """
        return self._output(X, "predict_log_proba")

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The label of one row, in microseconds. Many threads may call it at once.

        Parameters
        ----------
        row : dict
            The raw values, by column name. None is a missing value, and an absent column is an
            error.

        Returns
        -------
        str or int or bool
            If the model is multilabel, a list with 0 or 1 for each of `classes_`.
        """
        return label_of(self, self._parts(), row)

    @available_if(lambda model: serves_probabilities(model) or _has_probabilities(model))
    def predict_proba_one(self, row: Mapping[str, Any]) -> dict[Any, float]:
        """The probability of each label for one row. Many threads may call it at once.

        Parameters
        ----------
        row : dict
            As for `predict_one`.

        Returns
        -------
        dict
            The probabilities by label, in the order of `classes_`.
        """
        return probabilities_of(self, self._parts(), row)

    @available_if(_is_linear)
    def signed_distance(self, X: Any) -> Any:
        """The Euclidean distance of each row to the boundary, `(w . x + b) / |w|`.

        Only linear models have this method.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_boundaries)
            For two classes, positive on the side of the second. One-vs-rest and one-vs-one
            models have a column for each hyperplane. Other models have one for each class: the
            distance to its boundary with the best other class, positive where it wins.
        """
        fitted = ready_fitted_of(self)
        return measure_distances(fitted, rows_to_predict(FittedPipeline((), fitted), X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy: the share of rows, by weight, that are predicted right.

        It takes one pass. A label that the model does not know counts as wrong.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.
        y : array-like, optional
            The labels, unless `X` holds them.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row, as for `fit`.

        Returns
        -------
        float
        """
        whole = self._whole()
        data = whole.transform(dataset_for(whole, X, y, sample_weight))
        return measure_accuracy(whole.classifier, fitting.viewed_like(whole.classifier, data))

    def _partial_fit(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, checkpoint: PathLike | None = None
    ) -> Self:
        start = fitted_of(self) if self.__sklearn_is_fitted__() else None
        data = dataset_for(start, X, y, sample_weight)
        fitted = fitting.partial_fit(method_of(self), data, start, classes, checkpoint)
        return set_fitted(self, fitted)

    def _output(self, X: Any, kind: OutputKind) -> Any:
        whole = self._whole()
        return predict_rows(DecisionRule.of(whole.classifier), kind, rows_to_predict(whole, X))

    def _parts(self) -> Sequence[BaseEstimator]:
        """The feature steps and the classifier that do its work."""
        return (self,)

    def _whole(self) -> FittedPipeline:
        return FittedPipeline((), ready_fitted_of(self))

    def _has_probabilities(self) -> bool:
        source = fitted_of(self) if self.__sklearn_is_fitted__() else method_of(self)
        return bool(source.has_probabilities)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags, method = super().__sklearn_tags__(), entry_of(type(self)).method_class
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = method.takes_missing
        tags.input_tags.positive_only = method.needs_counts
        tags.classifier_tags.multi_label = method.takes_multilabel
        return tags
