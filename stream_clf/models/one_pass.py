"""Models that are a function of one mergeable summary of the data."""

import warnings
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from stream_clf.data.arrays import as_dataset
from stream_clf.data.fitted import other_steps, same_recipe
from stream_clf.data.labels.choice import with_classes, with_label_view
from stream_clf.data.labels.classes import plain_labels, positions, union
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Pass, Plan, Reducer
from stream_clf.errors import DataError, DataWarning
from stream_clf.kernels.rows import Array
from stream_clf.models.base import Classifier
from stream_clf.models.linear import LinearClassifier
from stream_clf.models.scorer import Scorer
from stream_clf.stats.moments import Moments

# What a model knows of its columns and labels, apart from the classes.
_DESCRIPTION = (
    "n_features_in_",
    "feature_names_in_",
    "recipe_",
    "multilabel_",
    "label_view_",
    "_hashed_",
    "_reference_columns_",
    "_summarised_with_",
)


class SizedReducer(Reducer[Any], Protocol):
    """Equal reducers make equal summaries, so models can share one.

    A summary has `weights` by class, `merge`, and `placed(slots, n_classes)`.
    """

    @property
    def nbytes(self) -> int: ...

    def __hash__(self) -> int: ...


class Underdetermined(DataError):
    """The rows so far do not determine the model. More rows might."""


class OnePassClassifier(Classifier):
    """A subclass gives `_reducer`, `_finalise` and `_fitted_scorer`.

    The summary is kept, and never changed in place, so that more rows can be merged into it.
    """

    _reads_once = True
    _summary_settings: tuple[str, ...] = ()  # the parameters that `_reducer` depends on
    _copies = 4  # about how many times the size of its summary the finished model takes

    _summary_: Any
    _fault_: str | None

    def _reducer(self, schema: Schema) -> SizedReducer:
        raise NotImplementedError

    def _finalise(self, summary: Any) -> None:
        """Set the fitted attributes. A class may have no weight; it must get probability 0."""
        raise NotImplementedError

    def _fitted_scorer(self) -> Scorer:
        raise NotImplementedError

    def _footprint(self, schema: Schema) -> Footprint:
        nbytes = self._reducer(schema).nbytes
        return Footprint(model=(self._copies - 1) * nbytes, task=nbytes)

    def _remember(self, schema: Schema) -> None:
        super()._remember(schema)
        self._hashed_ = schema.hashed
        self._reference_columns_ = tuple(schema.reference_columns)
        self._summarised_with_ = {name: getattr(self, name) for name in self._summary_settings}

    def _learn(self, schema: Schema) -> Plan[None]:
        self._conclude((yield Pass(self._reducer(schema), "statistics")))

    def _conclude(self, summary: Any, provisional: bool = False) -> None:
        """Become the model of a summary. A `provisional` one may wait for more rows."""
        self._summary_, self._fault_ = summary, None
        try:
            if not summary.weights.any():
                raise Underdetermined("All sample weights are zero. Give some rows a weight.")
            self._finalise(summary)
        except np.linalg.LinAlgError as error:
            raise DataError(
                f"The statistics of this {type(self).__name__} cannot be solved ({error}). Scale "
                "down huge values; if the model came from a file, fit it again."
            ) from None
        except Underdetermined as error:
            if not provisional:
                raise DataError(*error.args) from None
            self._fault_ = str(error)
            message = f"The rows are kept, but the model cannot predict yet. {error}"
            warnings.warn(message, DataWarning, stacklevel=3)

    def _require_ready(self) -> None:
        check_is_fitted(self)
        if self._fault_ is not None:
            raise DataError(f"This {type(self).__name__} cannot predict yet. {self._fault_}")

    def _rows(self, X: Any) -> Any:
        self._require_ready()
        return super()._rows(X)

    def _scorer(self) -> Scorer:
        self._require_ready()
        return self._fitted_scorer()

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows. The result is that of one `fit` on all rows so far.

        A call that fails leaves the model as it was.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, optional
            All labels that may occur. One without rows has probability 0. If it is left out, new
            labels become new classes, and the first call must hold two.

        Returns
        -------
        self
        """
        data, fitted = as_dataset(X, y, sample_weight), self.__sklearn_is_fitted__()
        if fitted:
            data = with_label_view(super()._rows(data), self.label_view_, strict=False)
            self._check_summary_settings()
        if classes is not None:
            declared = union([plain_labels(classes).reshape(-1)])
            data = with_classes(data, declared, data.schema.multilabel)
        if fitted:
            joined = _joined(self.classes_, data.schema.labels)
            data = with_classes(data, joined, data.schema.multilabel)
        draft = clone(self)
        draft._check_task(data.schema)
        draft._remember(data.schema)
        if fitted:
            draft._describe_like(self)

        def plan() -> Plan[None]:
            summary = yield Pass(draft._reducer(data.schema), "statistics")
            if fitted:
                summary = self._summary_in(draft.classes_).merge(summary)
            draft._conclude(summary, provisional=True)

        return self._run(draft, plan(), data)

    def merge(self, other: Self) -> Self:
        """A new model, equal to one that was fitted on the rows of both.

        Parameters
        ----------
        other : classifier
            Of the same type, settings and columns. Its classes may differ.

        Returns
        -------
        classifier

        Raises
        ------
        DataError
            If the two cannot merge. It names the difference.
        """
        check_is_fitted(self)
        if (difference := self._difference(other)) is not None:
            raise DataError(f"These models cannot merge: {difference}")
        merged = clone(self)
        merged._describe_like(other)
        merged._describe_like(self)
        merged.classes_ = classes = _joined(self.classes_, other.classes_)
        merged.n_passes_ = 1
        summary = self._summary_in(classes).merge(other._summary_in(classes))
        merged._conclude(summary, provisional=True)
        result: Self = merged
        return result

    def _describe_like(self, other: Self) -> None:
        known = vars(other)
        for name in _DESCRIPTION:
            if name in known and (known[name] is not None or not hasattr(self, name)):
                setattr(self, name, known[name])

    def _summary_in(self, classes: Array) -> Any:
        slots = positions(self.classes_, classes)
        if np.array_equal(slots, np.arange(len(classes))):
            return self._summary_
        return self._summary_.placed(slots, len(classes))

    def _check_summary_settings(self) -> None:
        for name, then in self._summarised_with_.items():
            if getattr(self, name) != then:
                raise DataError(
                    f"{name} was {then!r} when this {type(self).__name__} learnt, and is "
                    f"{getattr(self, name)!r} now. Set it back, or start afresh with fit."
                )

    def _difference(self, other: Any) -> str | None:
        """Why the two cannot merge, with the remedy."""
        if type(other) is not type(self):
            names = f"one is a {type(self).__name__}, the other a {type(other).__name__}"
            return f"{names}. Fit both with the same model."
        check_is_fitted(other)
        for model in (self, other):
            model._check_summary_settings()
        for name, own in self.get_params().items():
            if not np.array_equal(own, theirs := getattr(other, name)):
                return f"{name} is {own!r} in one and {theirs!r} in the other. Set it alike."
        like = "Read both sets of rows with one recipe (--like)."
        if fault := other_steps(self.recipe_, other.recipe_):
            return f"their rows {fault}"
        if not same_recipe(self.recipe_, other.recipe_):
            return f"their data was made with different recipes. {like}"
        if self.n_features_in_ != other.n_features_in_:
            widths = f"{self.n_features_in_} features and the other {other.n_features_in_}"
            return f"their widths differ: one has {widths}. {like}"
        columns = [getattr(model, "feature_names_in_", ()) for model in (self, other)]
        for own, theirs in zip(*columns, strict=False):
            if own != theirs:
                return f"one has the feature {own!r} where the other has {theirs!r}. {like}"
        if self.label_view_ != other.label_view_:
            views = f"{self.label_view_ or 'all'} and {other.label_view_ or 'all'}"
            return f"their labels were chosen as {views}. Choose alike (--classes, --positive)."
        return None

    def _priors(self, given: Any, weights: Array, name: str = "priors") -> Array:
        """The given priors, or else the classes' shares; 0 for a class without rows."""
        priors = weights if given is None else np.asarray(given, dtype=float)
        if priors.shape != weights.shape:
            raise ValueError(
                f"{name} must hold a number for each of {len(weights)} classes, not {given!r}."
            )
        priors = np.where(weights > 0, priors, 0.0)
        if not priors.any():
            raise Underdetermined(f"No class that has rows has a prior above 0. Change {name}.")
        shares: Array = priors / priors.sum()
        return shares

    def _warn_of_swamping(
        self, added: float, moments: Moments, cause: str, times: float, least_share: float = 0.002
    ) -> None:
        """Warn if `added` is `times` the variance of a column, of which classes explain a share."""
        variances = moments.pooled().variances[0]
        swamped = (variances > 0) & (added > times * variances)
        if least_share and swamped.any():
            total = moments.weights.sum()
            between = moments.weights @ moments.spread() ** 2 / total
            by_chance = len(moments.weights) / total
            swamped &= between >= max(least_share, 3 * by_chance) * variances
        if swamped.any():
            warnings.warn(
                f"{cause} swamps {np.count_nonzero(swamped):,} column(s) of small scale, such as "
                f"{self._column_name(int(np.argmax(swamped)))}, so the model all but ignores "
                "them. Standardise the columns (--standardize), or lower it.",
                DataWarning,
                stacklevel=2,
            )

    def _column_name(self, column: int) -> str:
        names = getattr(self, "feature_names_in_", None)
        return f"column {column} (counted from 0)" if names is None else repr(names[column])


class OnePassLinear(OnePassClassifier, LinearClassifier):
    """A one-pass model whose scores are linear."""

    def _fitted_scorer(self) -> Scorer:
        return self._linear_scorer(link="logit" if self._offers_probabilities() else None)

    def _set_scores(self, coef: Array, intercept: Array) -> None:
        """Set `coef_` and `intercept_` from a row for each class."""
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        self.coef_, self.intercept_ = coef, intercept


def log_of(shares: Array) -> Array:
    """The logarithm, -inf at 0."""
    with np.errstate(divide="ignore"):
        logs: Array = np.log(shares)
    return logs


def _joined(classes: Array, more: Array) -> Array:
    """The sorted union, in which labels that both have keep the first's spelling."""
    return union([classes, more[positions(more, classes) < 0]])
