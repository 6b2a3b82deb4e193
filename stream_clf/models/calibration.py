"""Platt scaling: a sigmoid of each margin of a fitted model, learnt from a histogram of them."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Pass, Plan
from stream_clf.errors import DataError, DataWarning
from stream_clf.flags import either
from stream_clf.kernels.counting import NEGATIVE, POSITIVE
from stream_clf.kernels.rows import Array, Rows
from stream_clf.metrics.histogram import (
    SUMMARIES_IN_BUDGET,
    ScoreHistogram,
    capacity_within,
    histogram_bytes,
)
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier, n_scores
from stream_clf.models.fitting import fit, labelled_like
from stream_clf.models.method import array, check_part, immutable
from stream_clf.models.scorer import Scorer
from stream_clf.models.tiles import MarginHistograms, tile_bytes
from stream_clf.solvers.checkpoint import Checkpoint

_MOST_BINS = 2**14  # ample for two parameters


@immutable
class FittedPlatt(FittedClassifier):
    shown = ("slope", "offset")

    slope: Array = array("scores")
    offset: Array = array("scores")
    limits: Array = array(2, "scores")  # what stands in for a margin of -inf and of +inf

    @classmethod
    def of(cls, estimator: FittedClassifier, sigmoids: Array) -> Self:
        """From a result of `fit_sigmoid` for each score."""
        slope, offset, *limits = sigmoids.T.copy()
        return cls(
            method=PlattMethod(estimator=estimator),
            schema=estimator.schema,
            slope=slope,
            offset=offset,
            limits=np.array(limits),
            positive=estimator.positive_position,
        )

    def scorer(self) -> Scorer:
        return PlattScorer(
            link="logit",
            one_vs_rest=True,
            multilabel=self.schema.multilabel,
            inner=self.method.estimator.scorer(),
            slope=self.slope.copy(),
            offset=self.offset.copy(),
            limits=self.limits,
        )

    def verify(self) -> None:
        check_part("estimator", isinstance(self.method.estimator, FittedClassifier))
        inner, own = self.method.estimator.schema, self.schema
        same = (inner.n_features, inner.multilabel) == (own.n_features, own.multilabel)
        check_part("estimator", same and np.array_equal(inner.classes, own.labels))


@immutable
class PlattMethod(ClassifierMethod):
    """Wraps a fitted classifier, which it leaves as it is."""

    saves = (FittedPlatt,)
    reads_once = True
    takes_multilabel = True
    memory_remedy = "Use fewer classes"
    largest_value = np.inf  # the estimator's scorer has its own limit

    estimator: FittedClassifier

    def footprint(self, schema: Schema) -> Footprint:
        return margins_footprint(schema, _capacity(schema))

    def fit(self, schema: Schema, start: Any, checkpoint: Checkpoint) -> Plan[FittedPlatt]:
        from stream_clf.solvers.sigmoid import fit_sigmoid

        reducer = margins_reducer(self.estimator.scorer(), schema, _capacity(schema))
        columns = [histogram.bins() for histogram in (yield Pass(reducer, "calibrate"))]
        seen = np.array([bins[:, [NEGATIVE, POSITIVE]].any(axis=0) for bins in columns])
        usable = seen.all(axis=1)
        rows = f"The calibration rows of {schema.origin}"
        remedy = either(
            "Add rows of the rare classes, or leave out --calibrate, which sets a fifth aside.",
            "Calibrate on rows of every class, with weights above zero.",
        )
        if not usable.any():
            fault = "are of only one class" if seen.any() else "all have a weight of zero"
            raise DataError(f"{rows} {fault}, and the model has {listed(schema.labels)}. {remedy}")
        own = [columns[k] for k in np.flatnonzero(usable)]
        sigmoids = np.empty((len(columns), 4))
        sigmoids[usable] = list(map(fit_sigmoid, own))
        if not usable.all():
            # A sigmoid fitted without positive rows is flat, so its class would never be predicted.
            sigmoids[~usable] = fit_sigmoid(np.vstack(own))
            fault = "all have, or all lack," if seen[~usable, 1].any() else "have none of"
            warnings.warn(
                f"{rows} {fault} {listed(schema.labels[~usable])}. Such a class gets the sigmoid "
                f"of the other classes together, so its probabilities are a guess. {remedy}",
                DataWarning,
                stacklevel=2,
            )
        return FittedPlatt.of(self.estimator, sigmoids)


def calibrated(classifier: FittedClassifier, data: Dataset) -> FittedPlatt:
    """The classifier with probabilities that are learnt from these rows."""
    method = PlattMethod(estimator=classifier)
    fitted: FittedPlatt = fit(method, labelled_like(classifier, data), profiles=False)
    return fitted


def margins_reducer(scorer: Scorer, schema: Schema, capacity: int) -> MarginHistograms:
    """A histogram of `capacity` bins for each score."""
    make = functools.partial(ScoreHistogram, capacity=capacity)
    empty = dict.fromkeys(range(n_scores(schema)), make)
    return MarginHistograms(scorer, len(empty), empty, capacity)


def margins_footprint(schema: Schema, capacity: int) -> Footprint:
    size = n_scores(schema), schema.n_rows
    return Footprint(task=histogram_bytes(capacity, *size) + tile_bytes(*size, capacity))


def _capacity(schema: Schema) -> int:
    room = model_allowance() // SUMMARIES_IN_BUDGET
    return min(capacity_within(room, n_scores(schema), schema.n_rows), _MOST_BINS)


@dataclass(frozen=True, kw_only=True)
class PlattScorer(Scorer):
    """scores = slope * margins + offset"""

    inner: Scorer
    slope: Array
    offset: Array
    limits: Array

    def scores(self, rows: Rows) -> Array:
        margins = self.inner.margins(self.inner.scores(rows))
        finite = np.select([margins == -np.inf, margins == np.inf], list(self.limits), margins)
        scores: Array = finite * self.slope + self.offset
        return scores
