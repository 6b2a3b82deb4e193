"""Platt scaling: a sigmoid of each margin of a fitted model, learnt from a histogram of them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Pass, Plan
from stream_clf.errors import DataError
from stream_clf.kernels.counting import NEGATIVE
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

    estimator: FittedClassifier

    def footprint(self, schema: Schema) -> Footprint:
        size, capacity = (n_scores(schema), schema.n_rows), _capacity(schema)
        return Footprint(task=histogram_bytes(capacity, *size) + tile_bytes(*size, capacity))

    def fit(self, schema: Schema, start: Any, checkpoint: Checkpoint) -> Plan[FittedPlatt]:
        from stream_clf.solvers.sigmoid import fit_sigmoid

        n, capacity = n_scores(schema), _capacity(schema)
        empty = dict.fromkeys(range(n), functools.partial(ScoreHistogram, capacity=capacity))
        reducer = MarginHistograms(self.estimator.scorer(), n, empty, capacity)
        columns = [histogram.bins() for histogram in (yield Pass(reducer, "calibrate"))]
        if not any(bins[:, NEGATIVE:].any(axis=0).all() for bins in columns):
            raise DataError(
                f"{schema.origin} has rows of only one class, so it cannot calibrate a model. "
                f"Use rows of all of {listed(schema.labels)}."
            )
        fits = np.array([fit_sigmoid(bins) for bins in columns]).T
        return FittedPlatt(
            method=self,
            schema=self.estimator.schema,
            slope=fits[0],
            offset=fits[1],
            limits=fits[2:],
        )


def calibrated(classifier: FittedClassifier, data: Dataset) -> FittedPlatt:
    """The classifier with probabilities that are learnt from these rows."""
    fitted: FittedPlatt = fit(PlattMethod(estimator=classifier), labelled_like(classifier, data))
    return fitted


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
