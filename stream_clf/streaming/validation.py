"""Progressive validation: the metrics of rows that were scored before they were learnt."""

import copy
import time
from dataclasses import replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.classes import positions
from stream_clf.kernels.rows import Array
from stream_clf.metrics.confusion import add_pairs
from stream_clf.metrics.probability import LEAST_PROBABILITY
from stream_clf.models.decisions import DecisionRule
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.evaluator import Evaluator
from stream_clf.selection.metric_sums import evaluation_of
from stream_clf.stats.moments import place, ratio

_SEGMENTS = 500  # of the loss curve; when all are full, neighbours are joined in pairs
_RECENT_ROWS = 10_000
_RANKED_ROWS = 2**20  # the histograms of scores get the bins of so many rows


class ProgressiveValidation:
    """The metrics of a stream so far, and its loss curve beside that of a constant guess.

    The loss is the log loss, or the error rate for a model without probabilities. The constant
    guess predicts from the weight of each class so far, plus a half.
    """

    def __init__(self, rule: DecisionRule) -> None:
        self._evaluator = Evaluator.of(rule, _RANKED_ROWS)
        self._sums, self.class_weights = self._evaluator.start(), np.zeros(len(rule.classes))
        self._ranked_from, self._segment_rows, self._started = 0, 1, time.monotonic()
        # The sums of the weight, the loss and the constant's loss.
        self._curve, self._recent = np.zeros((3, _SEGMENTS)), np.zeros(3)
        self._ends = np.zeros(_SEGMENTS)  # seconds
        self._latest = 0.0

    @property
    def n_rows(self) -> int:
        """The number of rows with a label."""
        return self._sums.n_rows

    def add(self, rule: DecisionRule, scored: Chunk) -> None:
        """The rows of the chunk are its scores."""
        scores, truth = np.asarray(scored.rows), scored.labels
        if rule.scorer.has_probabilities:
            losses = _log_loss(rule.scorer.probabilities(scores)[np.arange(len(truth)), truth])
        else:
            losses = rule.decide(scores) != truth
        self._add_to_curve(losses, truth, scored.row_weights)
        replace(self._evaluator, rule=rule).add(self._sums, scored)

    def add_new_class(self, new: DecisionRule, old: DecisionRule, row: Chunk) -> None:
        """Add the first row of a new class, with the scores of the `old` classes."""
        places = positions(old.classes, new.classes)
        n_classes, earlier, scores = len(new.classes), self._sums, np.asarray(row.rows)
        self._evaluator = Evaluator.of(new, _RANKED_ROWS)
        self._sums = sums = replace(self._evaluator.start(), n_rows=earlier.n_rows)
        self.class_weights = place(self.class_weights, places, n_classes)
        assert sums.confusion is not None
        sums.confusion[np.ix_(places, places)] = earlier.confusion
        add_pairs(sums.confusion, row.labels, places[old.decide(scores)], row.weights)
        if (before := earlier.probabilities) is not None:
            support = place(before.support, places, n_classes)
            brier = before.brier * (1 + (len(places) == 2))  # of two classes, one was counted
            sums.probabilities = replace(before, support=support, brier=brier)
            forecast = place(old.scorer.probabilities(scores).T, places, n_classes).T
            sums.probabilities.add(forecast, row.labels, row.row_weights)
        loss = np.ones(1) if before is None else _log_loss(np.zeros(1))
        self._add_to_curve(loss, row.labels, row.row_weights)
        sums.n_rows = self._ranked_from = earlier.n_rows + 1
        sums.n_weighted = earlier.n_weighted + (row.weights is not None)
        sums.weight = earlier.weight + float(row.row_weights[0])

    def _add_to_curve(self, losses: Array, truth: Array, weights: Array) -> None:
        first, n_rows = self.n_rows, len(truth)
        terms = weights * [np.ones(n_rows), losses, self._constant_losses(truth, weights)]
        fading = np.exp(np.arange(-n_rows, 0) / _RECENT_ROWS)
        self._recent = fading[0] * self._recent + terms @ fading
        while first + n_rows > _SEGMENTS * self._segment_rows:
            curve, ends = self._curve.reshape(3, -1, 2), self._ends.reshape(-1, 2)
            self._curve = np.pad(curve.sum(axis=2), [(0, 0), (0, len(ends))])
            self._ends = np.pad(ends.max(axis=1), (0, len(ends)))
            self._segment_rows *= 2
        segments = np.arange(first, first + n_rows) // self._segment_rows
        self._curve += [np.bincount(segments, term, _SEGMENTS) for term in terms]
        now = time.monotonic() - self._started
        touched = slice(segments[0], segments[-1] + 1)
        shares = np.cumsum(np.bincount(segments)[touched]) / n_rows
        self._ends[touched], self._latest = self._latest + shares * (now - self._latest), now

    def _constant_losses(self, truth: Array, weights: Array) -> Array:
        """The constant guess's loss on each row. Also adds the rows to the class weights."""
        seen = np.zeros((len(self.class_weights), len(truth) + 1))
        seen[:, 0], seen[truth, np.arange(1, len(truth) + 1)] = self.class_weights, weights
        seen.cumsum(axis=1, out=seen)
        self.class_weights, before = seen[:, -1].copy(), seen[:, :-1]
        if not self._evaluator.rule.scorer.has_probabilities:
            return np.asarray(before.argmax(axis=0) != truth)
        own = before[truth, np.arange(len(truth))]
        return _log_loss((own + 0.5) / (before.sum(axis=0) + len(before) / 2))

    def line(self) -> str:
        if not self._sums.weight:
            return "no labels yet"
        name = "log loss" if self._evaluator.rule.scorer.has_probabilities else "error"
        overall, recent = (ratio(x[1:], x[0]) for x in (self._curve.sum(axis=1), self._recent))
        return (
            f"{name} {overall[0]:.4f} (constant {overall[1]:.4f}), of late {recent[0]:.4f} "
            f"({recent[1]:.4f})"
        )

    def evaluation(self, positive: int | None) -> Evaluation:
        """About the `positive` one of two classes, which only the last row settles."""
        rule, sums = self._evaluator.rule, copy.deepcopy(self._sums)
        if positive not in (None, rule.positive):
            rule = rule.about(rule.classes[positive])
            if sums.probabilities is not None:  # a forecast f of one class is 1 - f of the other
                bins = sums.probabilities.bins[:, ::-1]
                sums.probabilities.bins = np.vstack([bins[0], bins[0] - bins[1:]])
        if not sums.weight > 0:
            return Evaluation(
                sums.n_rows, 0.0, 1, rule.classes, False, notes=["No row was learnt."]
            )
        ranked = self.n_rows > self._ranked_from
        result = evaluation_of(rule, sums, [h.bins() for h in sums.histograms if ranked], 1)
        if self._ranked_from:
            result.notes.append(
                f"The last new class came in row {self._ranked_from:,}. ROC AUC and average "
                "precision are those of the rows after it."
            )
        used = -(-self.n_rows // self._segment_rows)
        weight, loss, constant = self._curve[:, :used]
        result.course = {
            "rows": np.minimum(np.arange(1, used + 1) * self._segment_rows, self.n_rows),
            "seconds": self._ends[:used].copy(),
            "loss": ratio(loss, weight),
            "constant": ratio(constant, weight),
        }
        return result


def _log_loss(of_truth: Array) -> Array:
    return -np.log(np.maximum(of_truth, LEAST_PROBABILITY))
