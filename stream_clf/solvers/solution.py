"""What an exact solver finds for one problem."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.outcome import History, Inference, Outcome, later


@dataclass(frozen=True)
class Solution:
    """The model, in the columns' own units, and how it was found.

    Attributes
    ----------
    theta
        A column per score: the intercept, then the weights.
    gap
        The proved distance from the minimum, as a share of the objective: at worst 1.
    class_weights
        The weight of each of the problem's classes.
    statistics
        Of its rows, or of all rows if it was solved in a stack, which may have centred them.
    support
        For an SVM, whether each row is a support vector. Stacked problems share one array.
    """

    theta: Array
    history: History
    outcome: Outcome | None
    gap: float
    solver: str
    class_weights: Array
    statistics: ColumnStatistics
    inference: Inference = Inference(0.0, 1)  # noqa: RUF009
    support: Array | None = None

    @classmethod
    def constant(
        cls, score: float, solver: str, class_weights: Array, statistics: ColumnStatistics
    ) -> Self:
        """For rows that are all of one class, which gets this score."""
        theta = np.zeros((len(statistics.sums) + 1, 1))
        theta[0] = score if class_weights[1] else -score
        return cls(theta, [], "converged", 0.0, solver, class_weights, statistics)

    def after(self, earlier: "Solution") -> Self:
        """With the history of the solution that this one went on from."""
        passes = int(earlier.history[-1]["passes"])
        return replace(self, history=earlier.history + later(self.history, passes))
