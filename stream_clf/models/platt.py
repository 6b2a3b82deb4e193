"""Platt scaling: a sigmoid of each margin, fitted to a histogram of the margins."""

from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.counting import HIGH, LOW, NEGATIVE, POSITIVE
from stream_clf.kernels.rows import Array, Rows
from stream_clf.metrics.histogram import ScoreHistogram
from stream_clf.models.scorer import Scorer
from stream_clf.models.tiles import scored_tiles

_MOST_STEPS = 100
_TOLERANCE = 1e-15  # of the mean loss that a Newton step can still gain


@dataclass(frozen=True, kw_only=True)
class PlattScorer(Scorer):
    """scores = slope * margins + intercept, where an infinite margin counts as one of `limits`."""

    inner: Scorer
    slope: Array
    intercept: Array
    limits: Array  # (2, columns)

    def scores(self, rows: Rows) -> Array:
        margins = self.inner.margins(self.inner.scores(rows))
        scores: Array = _finite(margins, *self.limits) * self.slope + self.intercept
        return scores


@dataclass(frozen=True)
class MarginHistograms:
    """Reduces chunks to a histogram for each column of margins."""

    scorer: Scorer
    n_columns: int
    capacity: int

    def start(self) -> list[ScoreHistogram]:
        return [ScoreHistogram(capacity=self.capacity) for _ in range(self.n_columns)]

    def add(self, histograms: list[ScoreHistogram], chunk: Chunk) -> list[ScoreHistogram]:
        for tile in scored_tiles(self.scorer, chunk, self.n_columns):
            tile.count_margins(self.scorer, enumerate(histograms))
        return histograms


def _finite(margins: Array, low: Array | float, high: Array | float) -> Array:
    return np.where(margins == np.inf, high, np.where(margins == -np.inf, low, margins))


def fit_sigmoid(bins: Array) -> tuple[float, float, float, float]:
    """The slope, the intercept, and what stands in for a margin of -inf and of +inf."""
    margins = bins[:, LOW] / 2 + bins[:, HIGH] / 2
    finite = margins[np.isfinite(margins)]
    low, high = float(finite.min(initial=0)) - 1, float(finite.max(initial=0)) + 1
    margins = _finite(margins, low, high)
    negative, positive = bins[:, NEGATIVE], bins[:, POSITIVE]
    weights = negative + positive
    # Platt's targets stop short of 0 and 1, so that the fit is finite even if classes separate.
    targets = negative / (negative.sum() + 2) + positive * (1 - 1 / (positive.sum() + 2))
    shares = weights / weights.sum()
    centre = shares @ margins
    spread = np.sqrt(shares @ (margins - centre) ** 2) if len(bins) > 1 else 1.0
    slope, intercept = _newton((margins - centre) / spread, targets / weights, shares)
    return slope / spread, intercept - slope * centre / spread, low, high


def _newton(margins: Array, targets: Array, shares: Array) -> Array:
    """Minimises the mean of log(1 + e^z) - target z over z = slope margin + intercept."""
    from scipy.special import expit, logit

    design = np.stack([margins, np.ones(len(margins))])

    def loss(parameters: Array) -> float:
        z = parameters @ design
        return float(shares @ (np.logaddexp(0, z) - targets * z))

    parameters = np.array([0.0, logit(shares @ targets)])
    current = loss(parameters)
    for _ in range(_MOST_STEPS):
        fitted = expit(parameters @ design)
        gradient = design @ (shares * (fitted - targets))
        hessian = (design * (shares * fitted * (1 - fitted))) @ design.T
        step = np.linalg.lstsq(hessian, gradient)[0]
        while gradient @ step > _TOLERANCE and (trial := loss(parameters - step)) >= current:
            step /= 2
        if gradient @ step <= _TOLERANCE:
            break
        parameters, current = parameters - step, trial
    return parameters
