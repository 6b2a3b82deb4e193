"""The passes that evaluate a scorer on labelled rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes
from stream_clf.data.labels.classes import listed, positions
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance, require
from stream_clf.engine.plan import Listed, Pass, Plan
from stream_clf.kernels.rows import Array
from stream_clf.metrics.confusion import LabelCounts, add_pairs, add_totals
from stream_clf.metrics.histogram import (
    BYTES_PER_BIN,
    FEWEST_BINS,
    SUMMARIES_IN_BUDGET,
    FixedHistogram,
    ScoreHistogram,
    capacity_within,
    histogram_bytes,
    pool_negatives,
    split_starts,
)
from stream_clf.metrics.inputs import Scale
from stream_clf.metrics.probability import ProbabilitySums
from stream_clf.metrics.ranking import AUC_TOLERANCE, bin_uncertainties
from stream_clf.metrics.top import TopLabels
from stream_clf.models.classifier import n_scores
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.fitting import viewed_like
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.tiles import MarginHistograms, scored_tiles, tile_bytes
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.metric_sums import MetricSums, evaluation_of
from stream_clf.selection.scoring import METRICS, SCORINGS, Source
from stream_clf.selection.small_classes import BYTES_PER_ROW, bins_between, own_margins

_MOST_REFINEMENTS = 6
_MANY_CLASSES = 500  # then a tile has so few rows that a histogram for each class is slow
_NO_DETAILS = (
    "The confusion matrices and curves of all models do not fit the memory budget. evaluate "
    "gives those of one."
)


@dataclass(frozen=True)
class Evaluator:
    """Reduces chunks, whose targets index the rule's classes, to a `MetricSums`.

    `plan` gives the finished `Evaluation`. To evaluate many models or folds in shared passes, put
    their plans through `viewed` and `together`.

    Attributes
    ----------
    capacity, most_bins
        The most bins of one column in the first pass, and of all columns after refinement.
    details
        Whether the result has the confusion matrix and the curves, which many classes make large.
    small_classes
        Whether to rank by the rows' own margins, and not by histograms.
    """

    rule: DecisionRule
    sources: frozenset[Source]
    capacity: int
    most_bins: int
    footprint: Footprint
    details: bool
    small_classes: bool

    @classmethod
    def of(
        cls,
        rule: DecisionRule,
        n_rows: int,
        metric: str | None = None,
        sharing: int = 1,
        details: bool = True,
    ) -> "Evaluator":
        """An evaluator of at most `n_rows` rows. `sharing` evaluators divide the memory budget.

        With a `metric`, a key of `SCORINGS`, it counts only what that one needs.
        """
        sources = _sources(metric)
        if not rule.scorer.has_probabilities:
            sources.discard("probabilities")
        # The model is in memory beside its scorer, and is as large.
        allowance = max(model_allowance() - 2 * rule.scorer.nbytes, model_allowance() // 8)
        room = allowance // (SUMMARIES_IN_BUDGET * sharing)
        capacity = capacity_within(room, rule.n_columns, n_rows)
        matrix = details and "decisions" in sources and not rule.scorer.multilabel
        size = 8 * len(rule.classes) ** 2 if matrix else 0
        most_bins = (allowance // sharing - size) // BYTES_PER_BIN
        histograms = histogram_bytes(capacity, rule.n_columns, n_rows)
        many = rule.n_columns >= _MANY_CLASSES and not rule.scorer.multilabel
        small = "ranking" in sources and many and BYTES_PER_ROW * n_rows <= histograms
        if small:
            size, capacity = size + BYTES_PER_ROW * n_rows, 0
        elif "ranking" in sources:
            size += histograms
        size += tile_bytes(rule.n_columns, n_rows, capacity) // sharing  # they take turns
        footprint = Footprint(task=size)
        return cls(rule, frozenset(sources), capacity, most_bins, footprint, details, small)

    def start(self) -> MetricSums:
        rule, n_classes, sums = self.rule, len(self.rule.classes), MetricSums()
        if "decisions" in self.sources and rule.scorer.multilabel:
            sums.labels = LabelCounts.empty(n_classes)
        elif "decisions" in self.sources and self.details:
            sums.confusion = np.zeros((n_classes, n_classes))
        elif "decisions" in self.sources:
            sums.totals = np.zeros((3, n_classes))
        if "probabilities" in self.sources:
            sums.probabilities = ProbabilitySums(np.zeros(n_classes), rule.positive)
        if "top" in self.sources and rule.n_columns > 1:
            sums.top = TopLabels()
        if self.small_classes:
            sums.own_margins = Listed()
        elif "ranking" in self.sources:
            scale: Scale = "probability" if rule.scorer.scores_are_probabilities else "margin"
            sums.histograms = [ScoreHistogram(scale, self.capacity) for _ in range(rule.n_columns)]
        return sums

    def add(self, sums: MetricSums, chunk: Chunk) -> MetricSums:
        sums.n_rows += chunk.n_rows
        sums.weight += chunk.n_rows if chunk.weights is None else float(chunk.weights.sum())
        sums.n_weighted += 0 if chunk.weights is None else chunk.n_rows
        rule, histograms = self.rule, dict(enumerate(sums.histograms))
        for tile in scored_tiles(rule.scorer, chunk, rule.n_columns, histograms, self.capacity):
            if sums.confusion is not None:
                add_pairs(sums.confusion, tile.truth, rule.decide(tile.scores), tile.weights)
            if sums.totals is not None:
                add_totals(sums.totals, tile.truth, rule.decide(tile.scores), tile.weights)
            if sums.labels is not None:
                sums.labels.add(tile.truth, rule.decide(tile.scores), tile.row_weights)
            if sums.probabilities is not None:
                probabilities = rule.scorer.probabilities(tile.scores)
                sums.probabilities.add(probabilities, tile.truth, tile.row_weights)
            if sums.top is not None:
                sums.top.update(tile.truth, tile.scores, tile.row_weights)
            if sums.own_margins is not None:
                sums.own_margins.append(own_margins(rule.scorer.margins(tile.scores), tile.truth))
        return sums

    def run(self, data: Dataset) -> Evaluation:
        what = f"Evaluating {len(self.rule.classes):,} classes"
        require(self.footprint, what, "Use fewer classes")
        return data.run(self.plan(), self.footprint)

    def plan(self) -> Plan[Evaluation]:
        """One pass, and more only while the bounds of an AUC are too far apart."""
        sums: MetricSums = yield Pass(self, "evaluate")
        columns = [histogram.bins() for histogram in sums.histograms]
        sums.histograms, n_passes = [], 1
        if sums.own_margins is None:
            while n_passes <= _MOST_REFINEMENTS and (yield from self._refine(columns)):
                n_passes += 1
        elif sums.weight > 0:
            own = np.vstack(sums.own_margins)
            columns = yield from bins_between(own, self.rule.scorer, self.rule.n_columns)
            n_passes += 1
        result = evaluation_of(self.rule, sums, columns, n_passes)
        if not self.details:
            result.confusion, result.rankings = None, {}
            result.undefined["confusion"] = _NO_DETAILS
            result.notes.append(_NO_DETAILS)
        return result

    def _refine(self, columns: list[Array]) -> Plan[bool]:
        """Count the uncertain columns again, in finer bins, if there are any and they fit."""
        uncertain = [n for n, c in enumerate(columns) if bin_uncertainties(c).sum() > AUC_TOLERANCE]
        room = self.most_bins - len(uncertain) * self.capacity
        if uncertain and sum(map(len, columns)) > room:
            for column, bins in enumerate(columns):
                columns[column] = pool_negatives(bins)
        if not uncertain or sum(map(len, columns)) > room:
            return False
        finer = {}
        for column in uncertain:
            bins = columns[column]
            starts = split_starts(bins, bin_uncertainties(bins), self.capacity)
            finer[column] = partial(FixedHistogram.empty, starts)
        reducer = MarginHistograms(self.rule.scorer, self.rule.n_columns, finer, self.capacity)
        histograms = yield Pass(reducer, "refine AUC")
        for column in reversed(uncertain):
            columns[column] = histograms.pop().bins()
        return True


def _sources(metric: str | None) -> set[Source]:
    return {SCORINGS[name].source for name in (METRICS if metric is None else [metric])}


def least_summary_bytes(schema: Schema, metric: str | None, details: bool) -> int:
    """The least memory that an `Evaluator` of these rows needs, however many share the budget."""
    size = 8 * len(schema.labels) ** 2 if details and not schema.multilabel else 0
    if "ranking" in _sources(metric):
        size += histogram_bytes(FEWEST_BINS, n_scores(schema), schema.n_rows)
    return size


def evaluate(model: FittedPipeline, data: Dataset, rule: DecisionRule | None = None) -> Evaluation:
    rule, known = rule or DecisionRule.of(model.classifier), model.classifier.classes
    data = viewed_like(model.classifier, model.transform(data))
    rule = rule.with_labels(data.schema.labels)
    rows = with_classes(data, rule.classes, rule.scorer.multilabel)
    result = Evaluator.of(rule, rows.n_rows).run(rows)
    if len(rule.classes) > len(known):
        new = listed(rule.classes[positions(rule.classes, known) < 0])
        result.notes.append(f"The model never saw {new}. Each such tag counts as missed.")
    return result
