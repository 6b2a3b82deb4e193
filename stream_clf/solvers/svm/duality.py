"""The SVM's state, and the pass that certifies how far it is from the optimum.

    primal   |w|^2 / 2 + sum_i C weight_i max(0, 1 - y_i (w . (x_i - centre) + b))
    dual     sum a - |sum a y (x - centre)|^2 / 2,   0 <= a_i <= C weight_i,   sum a y = 0

Any feasible dual value is below the optimum, and any primal value above it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array
from stream_clf.kernels.sums import add_by_group
from stream_clf.solvers.outcome import History, Outcome


@dataclass(frozen=True)
class DualState:
    """`duals` has an entry for each row of the dataset. `gap` is relative to the primal value."""

    duals: Array
    w: Array
    intercept: float  # at the centre
    gap: float
    passes: int
    history: History
    outcome: Outcome | None = None
    skips: Array | None = None  # for shrinking: how many epochs will skip each row


@dataclass(frozen=True)
class Svm:
    """The problem. For the `hard` margin, C is so large that no separable data reaches it."""

    C: float
    hard: bool
    centre: Array
    fit_intercept: bool
    tol: float
    max_iter: int

    def margins(self, chunk: Chunk, w: Array, intercept: float) -> Array:
        scores = product(chunk.rows, w[:, None])[:, 0] + (intercept - self.centre @ w)
        margins: Array = scores * (2.0 * chunk.labels - 1)
        return margins


class GapSums(NamedTuple):
    """Sums over rows. The last two have an entry for the negative and the positive class."""

    hinge: Array
    worst: "Largest"
    duals: Array
    row_sums: Array  # sum a x


@dataclass(frozen=True)
class Largest:
    value: float

    def merge(self, other: "Largest") -> "Largest":
        return Largest(max(self.value, other.value))


@dataclass(frozen=True)
class Certifying:
    """The reducer that measures both objectives of a state."""

    svm: Svm
    state: DualState

    def start(self) -> GapSums:
        return GapSums(np.zeros(1), Largest(0.0), np.zeros(2), np.zeros((2, len(self.state.w))))

    def add(self, summary: GapSums, chunk: Chunk) -> GapSums:
        return self.add_margins(summary, chunk, self.margins(chunk))

    def margins(self, chunk: Chunk) -> Array:
        return self.svm.margins(chunk, self.state.w, self.state.intercept)

    def add_margins(self, summary: GapSums, chunk: Chunk, margins: Array) -> GapSums:
        weights, duals = chunk.row_weights, self.state.duals[chunk.ids]
        slack = np.maximum(1 - margins, 0) * (weights > 0)
        summary.hinge[0] += weights @ slack
        add_by_group(chunk.rows, duals, chunk.labels, summary.duals, summary.row_sums)
        return summary._replace(worst=summary.worst.merge(Largest(float(slack.max()))))

    def objectives(self, sums: GapSums) -> tuple[float, float]:
        """The primal value, and its relative gap to a feasible dual value."""
        svm, w = self.svm, self.state.w
        primal = w @ w / 2 + svm.C * sums.hinge[0]
        if svm.hard and sums.worst.value < 1:  # scale w up until no row is inside the margin
            primal = min(primal, w @ w / 2 / (1 - sums.worst.value) ** 2)
        shares = np.ones(2)
        if svm.fit_intercept:  # scale the heavier class down, so that sum a y = 0
            shares = sums.duals.min() / np.maximum(sums.duals, 1e-300)
        pull = (shares * [-1, 1]) @ (sums.row_sums - np.outer(sums.duals, svm.centre))
        dual = shares @ sums.duals - pull @ pull / 2
        return float(primal), float(max(primal - dual, 0) / max(primal, 1e-300))
