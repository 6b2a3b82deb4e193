"""The passes that evaluate a scorer on labelled rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.engine.budget import Footprint, model_allowance, require
from stream_clf.engine.plan import Pass, Plan
from stream_clf.metrics.confusion import LabelCounts, add_pairs
from stream_clf.metrics.histogram import (
    SUMMARIES_IN_BUDGET,
    FixedHistogram,
    ScoreHistogram,
    capacity_within,
    histogram_bytes,
    split_starts,
)
from stream_clf.metrics.inputs import Scale
from stream_clf.metrics.probability import ProbabilitySums
from stream_clf.metrics.ranking import AUC_TOLERANCE, bin_uncertainties
from stream_clf.models.fitting import labelled_like
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.tiles import MarginHistograms, scored_tiles, tile_bytes
from stream_clf.selection.evaluation import METRICS, Evaluation, Source
from stream_clf.selection.figures import MetricSums, evaluation_of
from stream_clf.selection.rule import DecisionRule

_MOST_REFINEMENTS = 6


@dataclass(frozen=True)
class Evaluator:
    """Reduces chunks, whose targets count in the rule's classes, to a `MetricSums`.

    `plan` gives the finished `Evaluation`. To evaluate many models or folds in shared passes, put
    their plans through `viewed` and `together`.
    """

    rule: DecisionRule
    sources: frozenset[Source]
    capacity: int
    footprint: Footprint
    scale: Scale = "margin"

    @classmethod
    def of(
        cls,
        rule: DecisionRule,
        n_rows: int,
        *,
        metric: str | None = None,
        sharing: int = 1,
        scale: Scale = "margin",
    ) -> "Evaluator":
        """For at most `n_rows` rows, as one of `sharing` that divide the memory budget.

        With a `metric`, a key of `METRICS`, it counts only what that one needs.
        """
        sources = {METRICS[name].source for name in (METRICS if metric is None else [metric])}
        if not rule.scorer.has_probabilities:
            sources.discard("probabilities")
        room = model_allowance() // (SUMMARIES_IN_BUDGET * sharing)
        capacity = capacity_within(room, rule.n_columns, n_rows)
        size = tile_bytes(rule.n_columns, n_rows) // sharing  # they take turns
        if "decisions" in sources and not rule.scorer.multilabel:
            size += 8 * len(rule.classes) ** 2
        if "ranking" in sources:
            size += histogram_bytes(capacity, rule.n_columns, n_rows)
        return cls(rule, frozenset(sources), capacity, Footprint(task=size), scale)

    def start(self) -> MetricSums:
        n_classes, sums = len(self.rule.classes), MetricSums()
        if "decisions" in self.sources and self.rule.scorer.multilabel:
            sums.labels = LabelCounts.empty(n_classes)
        elif "decisions" in self.sources:
            sums.confusion = np.zeros((n_classes, n_classes))
        if "probabilities" in self.sources:
            sums.probabilities = ProbabilitySums(np.zeros(n_classes))
        if "ranking" in self.sources:
            columns = range(self.rule.n_columns)
            sums.histograms = [ScoreHistogram(self.scale, self.capacity) for _ in columns]
        return sums

    def add(self, sums: MetricSums, chunk: Chunk) -> MetricSums:
        sums.n_rows += chunk.n_rows
        sums.weight += chunk.n_rows if chunk.weights is None else float(chunk.weights.sum())
        sums.n_weighted += 0 if chunk.weights is None else chunk.n_rows
        rule = self.rule
        for tile in scored_tiles(rule.scorer, chunk, rule.n_columns):
            if sums.confusion is not None:
                add_pairs(sums.confusion, tile.truth, rule.decide(tile.scores), tile.weights)
            if sums.labels is not None:
                sums.labels.add(tile.truth, rule.decide(tile.scores), tile.row_weights)
            if sums.probabilities is not None:
                probabilities = rule.scorer.probabilities(tile.scores)
                sums.probabilities.add(probabilities, tile.truth, tile.row_weights)
            if sums.histograms:
                tile.count_margins(rule.scorer, enumerate(sums.histograms))
        return sums

    def run(self, data: Dataset) -> Evaluation:
        what = f"Evaluating {len(self.rule.classes):,} classes"
        require(self.footprint, what, "Use fewer classes")
        with data.passes(self.footprint, keep=False) as passes:
            return passes.run(self.plan())

    def plan(self) -> Plan[Evaluation]:
        """One pass, and more only while the bounds of an AUC are too far apart."""
        sums: MetricSums = yield Pass(self, "evaluate")
        columns = [histogram.bins() for histogram in sums.histograms]
        n_passes = 1
        while n_passes <= _MOST_REFINEMENTS:
            finer = {
                column: partial(FixedHistogram.empty, split_starts(bins, hidden, self.capacity))
                for column, bins in enumerate(columns)
                if (hidden := bin_uncertainties(bins)).sum() > AUC_TOLERANCE
            }
            if not finer:
                break
            sums.histograms = []
            reducer = MarginHistograms(self.rule.scorer, self.rule.n_columns, finer)
            for column, histogram in zip(finer, (yield Pass(reducer, "refine AUC")), strict=True):
                columns[column] = histogram.bins()
            n_passes += 1
        return evaluation_of(self.rule, sums, columns, n_passes)


def evaluate(model: FittedPipeline, data: Dataset, rule: DecisionRule | None = None) -> Evaluation:
    rule = rule or DecisionRule(model.classifier.scorer(), model.classifier.classes)
    data = labelled_like(model.classifier, model.transform(data))
    return Evaluator.of(rule, data.n_rows).run(data)
