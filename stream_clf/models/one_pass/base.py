"""What the one-pass models share: a summary that is kept, so that more rows can merge into it."""

import contextlib
import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.data.labels.classes import joined, positions
from stream_clf.data.schema import Schema, first_renamed, other_steps, same_recipe
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Pass, Plan, Reducer
from stream_clf.errors import DataError, DataWarning
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.classifier import FittedClassifier, IncrementalMethod, warn_of_empty_classes
from stream_clf.models.decisions import positive_class
from stream_clf.models.method import check_alike, check_part, immutable
from stream_clf.models.profiling import merge_profiles
from stream_clf.models.scorer import Scorer
from stream_clf.solvers.checkpoint import Checkpoint


class SizedReducer(Reducer[Any], Protocol):
    """Equal reducers make equal summaries, so models can share one.

    A summary has `weights` by class, `merge`, `scaled(factor)` and `placed(places, n_classes)`.
    """

    @property
    def nbytes(self) -> int: ...

    def __hash__(self) -> int: ...


class Underdetermined(DataError):
    """The rows so far do not determine the model. More rows might."""


def column_name(schema: Schema, column: int) -> str:
    """The column as a message names it."""
    unnamed = schema.feature_names is None
    return f"column {column} (counted from 0)" if unnamed else repr(schema.name_of(column))


@immutable
class FittedOnePass(FittedClassifier):
    """The summary is never changed in place. `summarised_with` has the settings that shaped it."""

    summary: Any
    summarised_with: dict[str, Any]

    def merge(self, other: FittedClassifier) -> "FittedOnePass":
        """The model of the rows of both."""
        if (difference := self._difference(other)) is not None:
            raise DataError(f"These models cannot merge: {difference}")
        assert isinstance(other, FittedOnePass)
        merged: FittedOnePass = self.method.merged(self, other)
        positive = self.positive
        if len(merged.classes) == 2 and not (merged.schema.multilabel or positive is None):
            positive = positive_class(merged.classes, merged.summary.weights)
        return replace(
            merged,
            n_passes=1,
            n_rows_seen=self.n_rows_seen + other.n_rows_seen,
            positive=positive,
            profile=merge_profiles(self.profile, other.profile),
        )

    def joined_schema(self, other: Schema) -> Schema:
        """The schema of the rows of both. An array's columns are described by a table's."""
        own = self.schema
        return replace(
            own,
            n_rows=own.n_rows + other.n_rows if own.n_rows and other.n_rows else 0,
            classes=joined(own.labels, other.labels),
            feature_names=other.feature_names if own.feature_names is None else own.feature_names,
            recipe=own.recipe or other.recipe,
            inputs=own.inputs or other.inputs,
            hashed=own.hashed or other.hashed,
            reference_columns=own.reference_columns or other.reference_columns,
        )

    def summary_in(self, classes: Array) -> Any:
        """The summary in a list of classes that may be longer."""
        self.verify()  # a user may have assigned other classes or another width
        places = positions(self.classes, classes)
        if np.array_equal(places, np.arange(len(classes))):
            return self.summary
        return self.summary.placed(places, len(classes))

    def check_settings_kept(self) -> None:
        for name, then in self.summarised_with.items():
            if (now := getattr(self.method, name)) != then:
                raise DataError(
                    f"{name} was {then!r} when this {self.method.title} learnt, and is {now!r} "
                    "now. Set it back, or start afresh with fit."
                )

    def verify(self) -> None:
        settings = self.summarised_with
        check_part("The summary's settings", settings.keys() == set(self.method.summary_settings))
        method = type(self.method)(**settings)
        method.check_settings()
        method.check_labels(self.schema)
        template = method.reducer(self.schema).start()
        has_roots = getattr(self.summary, "roots", None) is not None
        check_alike("The summary", self.summary, template.with_roots() if has_roots else template)

    def _difference(self, other: FittedClassifier) -> str | None:
        """Why the two cannot merge, with the remedy."""
        if type(other.method) is not type(self.method) or not isinstance(other, FittedOnePass):
            names = f"one is a {self.method.title}, the other a {other.method.title}"
            return f"{names}. Fit both with the same model."
        self.check_settings_kept()
        other.check_settings_kept()
        for name, own in self.method.settings().items():
            theirs = getattr(other.method, name)
            if name not in self.method.unshared_settings and not np.array_equal(own, theirs):
                return f"{name} is {own!r} in one and {theirs!r} in the other. Set it alike."
        a, b = self.schema, other.schema
        like = with_option_names("Read both sets of rows with one recipe (--like).")
        if fault := other_steps(a.recipe, b.recipe):
            return f"their rows {fault}"
        if not same_recipe(a.recipe, b.recipe):
            return f"their data was made with different recipes. {like}"
        if a.n_features != b.n_features:
            widths = f"{a.n_features} features and the other {b.n_features}"
            return f"their widths differ: one has {widths}. {like}"
        if (j := first_renamed(a, b)) is not None:
            return (
                f"one has the feature {a.name_of(j)!r} where the other has {b.name_of(j)!r}. {like}"
            )
        if a.multilabel != b.multilabel:
            return (
                f"one has several labels a row. Read both with {with_option_names('--multilabel')}."
            )
        if a.label_view != b.label_view:
            views = f"{a.label_view or 'all'} and {b.label_view or 'all'}"
            return (
                f"their labels were chosen as {views}. Choose alike "
                f"({with_option_names('--classes, --positive')})."
            )
        return None


@immutable
class Unready(FittedOnePass):
    """The summary of too few rows for a model. `fault` says what is missing."""

    fault: str

    def refusal(self) -> DataError:
        return DataError(f"This {self.method.title} cannot predict yet. {self.fault}")

    def scorer(self) -> Scorer:
        raise self.refusal()


@immutable
class OnePassMethod(IncrementalMethod):
    """A subclass gives `reducer` and `estimate`."""

    reads_once = True
    summary_settings: ClassVar[tuple[str, ...]] = ()  # those that `reducer` depends on
    unshared_settings: ClassVar[tuple[str, ...]] = ()  # models that merge may differ in these
    summary_copies: ClassVar[int] = 4  # the finished model takes about this many times its summary

    def reducer(self, schema: Schema) -> SizedReducer:
        raise NotImplementedError

    def estimate(self, summarised: FittedOnePass) -> FittedOnePass:
        """Add the parameters to the fields of `summarised`. An empty class gets probability 0."""
        raise NotImplementedError

    def footprint(self, schema: Schema) -> Footprint:
        nbytes = self.reducer(schema).nbytes
        return Footprint(model=(self.summary_copies - 1) * nbytes, task=nbytes)

    def fit(
        self, schema: Schema, start: FittedOnePass | None, checkpoint: Checkpoint
    ) -> Plan[FittedOnePass]:
        described = start.joined_schema(schema) if start and not schema.recipe else schema
        return self._learn(self.reducer(described), schema, start)

    def _learn(
        self, reducer: SizedReducer, schema: Schema, start: FittedOnePass | None
    ) -> Plan[FittedOnePass]:
        if start is not None:
            replace(start, method=self).check_settings_kept()
        summary = yield Pass(reducer, "statistics")
        if start is None or start.summary is None:
            return self.finalise(summary, schema, provisional=start is not None)
        summary = start.summary_in(schema.labels).merge(summary)
        return self.finalise(summary, start.joined_schema(schema), provisional=True)

    def merged(self, a: FittedOnePass, b: FittedOnePass) -> FittedOnePass:
        schema = a.joined_schema(b.schema)
        summary = a.summary_in(schema.labels).merge(b.summary_in(schema.labels))
        return self.finalise(summary, schema, provisional=True)

    def finalise(self, summary: Any, schema: Schema, provisional: bool = False) -> FittedOnePass:
        """The model of a summary. A `provisional` one may wait for more rows."""
        summarised = replace(self.untrained(schema), summary=summary)
        try:
            if not summary.weights.any():
                raise Underdetermined("All sample weights are zero. Give some rows a weight.")
            with self._solving():
                fitted = self.estimate(summarised)
        except Underdetermined as error:
            if not provisional:
                raise DataError(*error.args) from None
            message = f"The rows are kept, but the model cannot predict yet. {error}"
            warnings.warn(message, DataWarning, stacklevel=2)
            return Unready(**vars(summarised), fault=str(error))
        if not (provisional or schema.multilabel):
            warn_of_empty_classes(summary.weights == 0, schema)
        return fitted

    @contextlib.contextmanager
    def _solving(self) -> Iterator[None]:
        try:
            yield
        except np.linalg.LinAlgError as error:
            raise DataError(
                f"The statistics of this {self.title} cannot be solved ({error}). Scale down huge "
                "values; if the model came from a file, fit it again."
            ) from None

    def untrained(self, schema: Schema, some_rows: Sequence[Rows] = ()) -> FittedOnePass:
        settings = {name: copy.deepcopy(getattr(self, name)) for name in self.summary_settings}
        return FittedOnePass(method=self, schema=schema, summary=None, summarised_with=settings)


def priors_of(given: ArrayLike | None, weights: Array, name: str = "priors") -> Array:
    """The given priors, or else the classes' shares; 0 for a class without rows."""
    priors = weights if given is None else np.asarray(given, dtype=float)
    if priors.shape != weights.shape:
        raise ValueError(
            f"{name} must hold a number for each of {len(weights)} classes, not {given!r}."
        )
    priors = np.where(weights > 0, priors, 0.0)
    if not priors.any():
        raise Underdetermined(f"No class that has rows has a prior above 0. Change {name}.")
    return np.asarray(priors / priors.sum())


def log_of(shares: Array) -> Array:
    """The logarithm, -inf at 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(shares))
