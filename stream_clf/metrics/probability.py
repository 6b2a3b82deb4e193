"""The sums behind log loss, the Brier score and the calibration curve."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.rows import Array

_N_BINS = 10
_INNER_EDGES = np.linspace(0, 1, _N_BINS + 1)[1:-1]
# As in scikit-learn, a probability counts as at least this, so one row cannot cost infinity.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


class Calibration(NamedTuple):
    """For each occupied tenth of [0, 1]: the mean forecast, how often it came true, its weight."""

    predicted: Array
    observed: Array
    weight: Array

    @property
    def error(self) -> float:
        """The expected calibration error: the mean distance of forecast and outcome."""
        return float(np.average(np.abs(self.predicted - self.observed), weights=self.weight))


@dataclass
class ProbabilitySums:
    """Weighted sums over rows. `bins` holds those of 1, the forecast and the outcome."""

    support: Array  # the weight of each class or label
    positive: int = 1  # of two classes
    log_loss: float = 0.0
    brier: float = 0.0
    bins: Array = field(default_factory=lambda: np.zeros((3, _N_BINS)))

    def add(self, probabilities: Array, truth: Array, weights: Array) -> None:
        add = self._add_classes if truth.ndim == 1 else self._add_labels
        add(probabilities, truth, weights)

    def _add_classes(self, probabilities: Array, truth: Array, weights: Array) -> None:
        """Rows with one class each. Calibration is that of the positive one, or the likeliest."""
        rows = np.arange(len(truth))
        self.support += np.bincount(truth, weights, len(self.support))
        self._add_log_loss(probabilities[rows, truth], weights)
        if probabilities.shape[1] == 2:
            self.brier += float(weights @ (probabilities[:, 1] - truth) ** 2)
            self._add_forecasts(probabilities[:, self.positive], truth == self.positive, weights)
            return
        errors = probabilities.copy()
        errors[rows, truth] -= 1
        self.brier += float(weights @ np.einsum("ij,ij->i", errors, errors))
        likeliest = probabilities.argmax(axis=1)
        self._add_forecasts(probabilities[rows, likeliest], likeliest == truth, weights)

    def _add_labels(self, probabilities: Array, truth: Array, weights: Array) -> None:
        """Multilabel rows. Each label is a forecast, with an equal share of the row's weight."""
        self.support += weights @ truth
        shares = np.repeat(weights / truth.shape[1], truth.shape[1])
        forecasts, outcomes = probabilities.ravel(), truth.ravel()
        self._add_log_loss(np.where(outcomes, forecasts, 1 - forecasts), shares)
        self.brier += float(shares @ (forecasts - outcomes) ** 2)
        self._add_forecasts(forecasts, outcomes, shares)

    def _add_log_loss(self, of_truth: Array, weights: Array) -> None:
        self.log_loss -= float(weights @ np.log(np.maximum(of_truth, LEAST_PROBABILITY)))

    def _add_forecasts(self, forecasts: Array, outcomes: Array, weights: Array) -> None:
        bins = _INNER_EDGES.searchsorted(forecasts)
        terms = weights, weights * forecasts, weights * outcomes
        self.bins += [np.bincount(bins, term, _N_BINS) for term in terms]

    def merge(self, other: "ProbabilitySums") -> "ProbabilitySums":
        losses = self.log_loss + other.log_loss, self.brier + other.brier
        return ProbabilitySums(
            self.support + other.support, self.positive, *losses, self.bins + other.bins
        )

    def calibration(self) -> Calibration:
        weight, forecasts, outcomes = self.bins[:, self.bins[0] > 0]
        return Calibration(forecasts / weight, outcomes / weight, weight)
