"""Probabilities and thresholds, from the scores that models give to rows they did not learn.

The best threshold of a rare label is mostly noise. So each label's own is shrunk to the one that
is best for all labels together, as if that one had `_PRIOR_ROWS` positive rows behind it. Rare
labels lean on it most and score lowest, so each label has an equal say in it. All labels also
share one sigmoid, which keeps their order in each row.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.data.splits import Split, inner_folds
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan, Several, Summing, merge, quietly, summarise, viewed
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.counting import LOW, NEGATIVE, POSITIVE
from stream_clf.kernels.rows import Array
from stream_clf.metrics.histogram import ScoreHistogram, capacity_within
from stream_clf.metrics.ranking import Ranking, mirrored
from stream_clf.models.calibration import (
    FittedPlatt,
    PlattMethod,
    margins_footprint,
    margins_reducer,
)
from stream_clf.models.classifier import (
    ClassifierMethod,
    FittedClassifier,
    IncrementalMethod,
    n_scores,
)
from stream_clf.models.fitting import labelled_like, plan_of
from stream_clf.models.method import immutable
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import Scorer
from stream_clf.models.tabular import TableMethod
from stream_clf.solvers.checkpoint import Checkpoint

_PRIOR_ROWS = 30
_LEAST_RISE = 0.01  # of the log odds, from the lowest margin to the highest
_ENOUGH_ROWS = 100_000  # once so many are scored, another fold is not worth its fit
_MOST_BINS, _HISTOGRAM_BYTES = 2**12, 2**25  # fixed, so that no result depends on the budget


@immutable
class OutOfFoldMethod(ClassifierMethod):
    """Fits `inner` on all rows. Its result is an ordinary model, which knows nothing of this."""

    largest_value = np.inf  # `inner` has its own limit
    takes_multilabel = True
    splits_rows = True

    inner: ClassifierMethod
    calibrates: bool = False
    tunes: bool = False
    n_folds: int = 3
    seed: int = 0

    @property
    def title(self) -> str:
        return self.inner.title

    @property
    def has_probabilities(self) -> bool:
        return self.calibrates or self.inner.has_probabilities

    @property
    def reads_once(self) -> bool:  # type: ignore[override]
        """Trees need the memory for their own columns. One-pass models read once for each fold."""
        return isinstance(self.inner, TableMethod) and self.inner.reads_once

    def check_labels(self, schema: Schema) -> None:
        self.inner.check_labels(schema)
        if self.tunes:
            require_thresholds_apply(schema)

    def check(self, schema: Schema) -> None:
        check_integer("The number of folds", self.n_folds, 2)
        self.inner.check(schema)
        self.check_labels(schema)

    def footprint(self, schema: Schema) -> Footprint:
        return self.inner.footprint(schema) | margins_footprint(schema, _capacity(schema))

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedClassifier]:
        chosen = yield from self.inner.settled(schema)
        splits = yield from inner_folds(schema, self.n_folds, self.seed)
        last, *others = reversed(splits)  # the last forward fold learns from the most rows
        scores = yield from _score_fold(chosen.rough(), schema, last)
        for split in others:
            if scores.n_rows >= _ENOUGH_ROWS:
                break
            scores = merge(scores, (yield from _score_fold(chosen.rough(), schema, split)))
        fitted = replace((yield from plan_of(chosen, schema)), method=self.inner)
        if isinstance(self.inner, IncrementalMethod):
            fitted = replace(fitted, n_rows_seen=schema.n_rows)
        return scores.applied(fitted, self.calibrates, self.tunes)


def out_of_fold(method: ClassifierMethod, **settings: Any) -> OutOfFoldMethod:
    """The method with these settings of `OutOfFoldMethod`. What was calibrated will be again."""
    if isinstance(method, PlattMethod):
        return out_of_fold(method.estimator.method, **settings | {"calibrates": True})
    if isinstance(method, OutOfFoldMethod):
        return replace(method, **settings)
    return OutOfFoldMethod(inner=method, **settings)


def tuned_on(model: FittedPipeline, data: Dataset) -> FittedPipeline:
    """The model with the thresholds that are best for these rows."""
    classifier = model.classifier
    require_thresholds_apply(classifier.schema)
    data = labelled_like(classifier, model.transform(data))
    plan = _score_held_out(classifier.scorer(), data.schema)
    scores = data.run(plan, margins_footprint(data.schema, _capacity(data.schema)))
    return replace(model, classifier=scores.applied(classifier, calibrates=False, tunes=True))


def require_thresholds_apply(schema: Schema) -> None:
    if n_scores(schema) > 1 and not schema.multilabel:
        raise DataError(
            f"{schema.origin} has {len(schema.labels):,} classes and one a row, so there is no "
            f"threshold to tune. Use {with_option_names('--loss-matrix')} to favour a class."
        )


def _capacity(schema: Schema) -> int:
    return min(capacity_within(_HISTOGRAM_BYTES, n_scores(schema), schema.n_rows), _MOST_BINS)


def _score_fold(method: ClassifierMethod, schema: Schema, split: Split) -> Plan["HeldOutScores"]:
    own_schema = schema if method.splits_rows else schema.ungrouped()
    plan = quietly(viewed(plan_of(method, own_schema), split.train_in_place))
    scorer = (yield from plan).scorer()
    return (yield from viewed(_score_held_out(scorer, schema), split.test))


def _score_held_out(scorer: Scorer, schema: Schema) -> Plan["HeldOutScores"]:
    counting = Summing(_count_rows, np.zeros(2, np.int64))
    both = Several([margins_reducer(scorer, schema, _capacity(schema)), counting])
    histograms, (n_rows, n_untagged) = yield from summarise(both, "held-out scores")
    return HeldOutScores(histograms, int(n_rows), int(n_untagged))


def _count_rows(chunk: Chunk) -> Array:
    """The rows that have weight, and those of them that have no label."""
    labels = chunk.labels[chunk.row_weights > 0]
    n_untagged = np.count_nonzero(~labels.any(axis=1)) if labels.ndim == 2 else 0
    return np.array([len(labels), n_untagged])


class HeldOutScores(NamedTuple):
    """A histogram of the margins of each class or label."""

    histograms: list[ScoreHistogram]
    n_rows: int
    n_untagged: int

    def applied(self, fitted: FittedClassifier, calibrates: bool, tunes: bool) -> FittedClassifier:
        """The model with the probabilities and the thresholds that suit these scores."""
        columns = [histogram.bins() for histogram in self.histograms]
        pooled = _pooled(columns, np.ones(len(columns)))
        if not pooled[:, [NEGATIVE, POSITIVE]].any(axis=0).all():
            raise DataError(
                f"The held-out rows of {fitted.schema.origin} are all of one class. Add rows of "
                "the other."
            )
        slope, offset = 1.0, 0.0
        if calibrates:
            sigmoid = _rising_sigmoid(pooled, self._row_weight)
            fitted = FittedPlatt.of(fitted, np.tile(sigmoid, (len(columns), 1)))
            slope, offset = sigmoid[:2]
        if not tunes:
            return fitted
        if fitted.positive_position:
            margins = slope * self._best_margins(columns) + offset
        else:  # the margin of the first class is minus the score
            margins = slope * self._best_margins([mirrored(pooled)]) - offset
        scorer = Scorer(link="logit" if calibrates else fitted.scorer().link, multilabel=True)
        return replace(
            fitted,
            thresholds=scorer.probabilities(margins) if scorer.has_probabilities else margins,
            always_tags=fitted.schema.multilabel and not self.n_untagged,
        )

    @property
    def _row_weight(self) -> float:
        return float(self.histograms[0].bins()[:, [NEGATIVE, POSITIVE]].sum() / self.n_rows)

    def _best_margins(self, columns: list[Array]) -> Array:
        """For each label, the margin from which calling a row positive gives the best F1."""
        sizes = np.array([bins[:, POSITIVE].sum() for bins in columns]) / self._row_weight
        shared = Ranking(_pooled(columns, 1 / (sizes + 1))).threshold_for_f1().threshold
        margins = np.full(len(columns), shared)
        for label, (bins, n_positive) in enumerate(zip(columns, sizes, strict=True)):
            if n_positive:
                own = Ranking(bins).threshold_for_f1().threshold
                if np.isfinite(own - shared):
                    margins[label] += (own - shared) * n_positive / (n_positive + _PRIOR_ROWS)
        return margins


def _pooled(columns: list[Array], weights: Array) -> Array:
    """The bins of all labels in the order of their margins, with a weight for each label."""
    bins = np.vstack(columns)
    bins[:, [NEGATIVE, POSITIVE]] *= np.repeat(weights, list(map(len, columns)))[:, None]
    return np.asarray(bins[bins[:, LOW].argsort(kind="stable")])


def _rising_sigmoid(bins: Array, row_weight: float) -> tuple[float, float, float, float]:
    """Like `fit_sigmoid`, but it never reverses the order of the margins.

    Where classes have few rows, a fold lacks the very ones that it tests, and does worse than
    chance. The model of all rows does not, so it keeps its order, at about the base rate.
    """
    from stream_clf.solvers.sigmoid import fit_sigmoid

    bins = bins.copy()
    bins[:, [NEGATIVE, POSITIVE]] /= min(row_weight, 1)  # Platt's prior is worth two rows at most
    slope, offset, low, high = fit_sigmoid(bins)
    least = _LEAST_RISE / (high - low)
    if slope < least:
        slope, offset = least, float(np.log(bins[:, POSITIVE].sum() / bins[:, NEGATIVE].sum()))
    return slope, offset, low, high
