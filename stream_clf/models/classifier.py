"""What the methods and fitted values of all classifiers share."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import joined, listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import model_allowance, require
from stream_clf.engine.plan import Plan
from stream_clf.errors import DataError, DataWarning
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.class_weights import with_class_weights
from stream_clf.models.method import Fitted, Method, check_array, check_part, immutable
from stream_clf.models.profiling import InputProfile, merge_profiles
from stream_clf.models.scorer import Link, Scorer
from stream_clf.solvers.checkpoint import Checkpoint


@immutable
class FittedClassifier(Fitted):
    """A subclass gives its arrays, and a `scorer`.

    Attributes
    ----------
    n_rows_seen
        Only incremental methods count them.
    thresholds, always_tags
        If they were tuned: those of its `DecisionRule`.
    positive
        The position of the positive one of two classes. Files before version 3 mean the second.
    """

    n_rows_seen: int = 0
    thresholds: Array | None = None
    always_tags: bool = False
    positive: int | None = None

    def scorer(self) -> Scorer:
        """The part that tasks need to predict. It shares no array that a user can reach."""
        raise NotImplementedError

    def deciding_like(self, earlier: "FittedClassifier") -> Self:
        """With an earlier model's thresholds and positive class, unless it had fewer classes."""
        if len(earlier.classes) < len(self.classes):
            return replace(self, thresholds=None, always_tags=False, positive=None)
        return replace(
            self,
            thresholds=earlier.thresholds,
            always_tags=earlier.always_tags,
            positive=earlier.positive,
        )

    def class_contrasts(self) -> Array | None:
        """For each class, how much each feature favours it. None if the model cannot say."""
        return None

    def column_spreads(self) -> Array | None:
        """Rough means and standard deviations of the features, if the contrasts have units."""
        return None

    @property
    def classes(self) -> Array:
        return self.schema.labels

    @property
    def positive_position(self) -> int:
        is_binary = len(self.classes) == 2 and not self.schema.multilabel
        return self.positive if is_binary and self.positive is not None else 1

    @property
    def has_probabilities(self) -> bool:
        return bool(self.method.has_probabilities)

    def sizes(self) -> dict[str, int]:
        return super().sizes() | {"classes": len(self.classes), "scores": n_scores(self.schema)}

    def verify(self) -> None:
        self.method.check_labels(self.schema)
        self.scorer()

    def profile_after(self, later: InputProfile | None) -> InputProfile | None:
        """The profile of its own rows, if it has seen any, and of those that it learns next."""
        if not self.n_rows_seen:
            return later
        return merge_profiles(self.profile, later) if later else self.profile

    def verify_decisions(self) -> None:
        check_part("The positive class", self.positive in (None, 0, 1))
        if self.thresholds is not None:
            check_part("thresholds_", self.schema.multilabel or len(self.classes) <= 2)
            check_array("thresholds_", self.thresholds, (n_scores(self.schema),), np.float64)


@immutable
class ClassifierMethod(Method):
    """A subclass gives its settings, its `footprint` and its `fit`.

    If it has a setting `class_weight`, that is applied to the rows before `fit` sees them.
    """

    link: ClassVar[Link] = "logit"
    takes_multilabel: ClassVar[bool] = False
    takes_checkpoint: ClassVar[bool] = False
    needs_counts: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = False  # NaN in arrays
    least_classes: ClassVar[int] = 2
    # Advice, and the settings that it stands for. It is given only where they would fit the memory.
    leaner: ClassVar[Sequence[tuple[str, Mapping[str, str]]]] = ()
    splits_rows: ClassVar[bool] = False  # it may hold rows out, and then needs their groups

    @property
    def has_probabilities(self) -> bool:
        return self.link is not None

    def check(self, schema: Schema) -> None:
        self.check_settings()
        self.check_labels(schema)
        size = f"{schema.n_features:,} features and {len(schema.labels):,} classes"
        footprint = self.footprint(schema)
        if footprint.least > model_allowance():
            require(footprint, f"{self.title} with {size}", self._memory_remedy_for(schema))

    def _memory_remedy_for(self, schema: Schema) -> str:
        for advice, settings in self.leaner:
            if replace(self, **settings).footprint(schema).least <= model_allowance():
                return advice
        return self.memory_remedy

    def check_labels(self, schema: Schema) -> None:
        classes = schema.labels
        if schema.multilabel and not self.takes_multilabel:
            raise DataError(
                f"{schema.origin} has several labels a row, which {self.title} cannot learn. Use a "
                "binary model such as logistic or pegasos, or choose one label with "
                f"{with_option_names('--positive')}."
            )
        if len(classes) < (1 if schema.multilabel else self.least_classes):
            raise only_one_class(schema)

    def whole_fit(self, schema: Schema, start: Any, checkpoint: Checkpoint) -> Plan[Any]:
        return with_class_weights(self.fit(schema, start, checkpoint), self, schema)

    def rough(self) -> Self:
        """A quicker variant, whose scores are near enough to choose settings by."""
        return self

    def weighs_classes(self, schema: Schema) -> bool:
        """Whether `fit` applies `class_weight` itself."""
        return False

    def refers_to(self, data: Dataset) -> bool:
        """Whether the model is to read these rows whenever it predicts, and hold none."""
        return False

    def fit_by_reference(self, data: Dataset) -> FittedClassifier:
        """What takes the place of `fit` where it `refers_to` the data."""
        raise NotImplementedError

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        """Why `compare` leaves this method out unless it is asked for."""
        return None


@immutable
class IncrementalMethod(ClassifierMethod):
    """A method whose `fit` adds rows to its `start`: what `partial_fit` needs."""

    gains_columns: ClassVar[bool] = False  # while it learns from a stream

    def untrained(self, schema: Schema, some_rows: Sequence[Rows] = ()) -> FittedClassifier:
        """The model of no rows. `some_rows` may tell it how to scale its columns."""
        raise NotImplementedError

    def classes_after(
        self, start: FittedClassifier | None, found: Array, declared: Array | None
    ) -> Array:
        """The model's classes once it has learnt rows with the labels `found`."""
        return found if start is None else joined(start.classes, found)


def only_one_class(schema: Schema) -> DataError:
    return DataError(
        f"{schema.origin} has only one class ({listed(schema.labels)}), and a classifier needs "
        "two. Check the label column. partial_fit and learn can declare classes that come later "
        f"({with_option_names('--classes')})."
    )


def warn_of_empty_classes(empty: Array, schema: Schema) -> None:
    if not empty.any():
        return
    message = f"Only one class of {schema.origin} has any weight, so the model is constant."
    if np.count_nonzero(~empty) > 1:
        message = (
            f"{schema.origin} gives no weight to {listed(schema.labels[empty])}, which the model "
            "therefore does not predict."
        )
    warnings.warn(message, DataWarning, stacklevel=2)


def n_scores(schema: Schema) -> int:
    """Two classes share one score. Otherwise each class or label has its own."""
    n_classes = len(schema.labels)
    return 1 if n_classes == 2 and not schema.multilabel else n_classes
