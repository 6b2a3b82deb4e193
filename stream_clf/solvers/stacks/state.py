"""Where a stack stands, and when it is done."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.kernels.dual_losses import DualHinge, DualLoss
from stream_clf.kernels.rows import Array
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.stacks.stack import Measured, Stack


@dataclass(frozen=True)
class StackState:
    """The best model of each place so far. Arrays have a last axis for the places.

    Attributes
    ----------
    objectives, gaps, passes
        For each iteration: the primal value, the gap as a share of it, and the passes until then.
        The first two are estimates, unless a proof has followed.
    near, proved
        Whether the gap is estimated to be within `tol`, and whether the problem is solved.
    support
        Whether each row has a dual value in a solved problem, if the method knows.
    """

    w: Array
    intercept: Array
    objectives: Array
    gaps: Array
    passes: list[int]
    near: Array
    proved: Array
    method: str = "dual-ascent"
    solver_state: Any = None
    support: Array | None = None
    outcome: Outcome | None = None

    @classmethod
    def new(cls, stack: Stack, n_features: int, intercept: Array) -> "StackState":
        none, no = stack.zeros(0), np.zeros(stack.width, bool)
        return cls(stack.zeros(n_features, np.float32), intercept, none, none, [], no, no)

    def recorded(self, objective: Array, gap: Array) -> "StackState":
        """With one more iteration, which took one pass."""
        return replace(
            self,
            objectives=np.vstack([self.objectives, objective]),
            gaps=np.vstack([self.gaps, gap]),
            passes=[*self.passes, 1 + (self.passes[-1] if self.passes else 0)],
        )

    def without_estimate(self) -> "StackState":
        """With its last entry in place of the one before, which estimated the same model."""
        return replace(
            self,
            objectives=np.delete(self.objectives, -2, axis=0),
            gaps=np.delete(self.gaps, -2, axis=0),
            passes=[*self.passes[:-2], self.passes[-1]],
        )

    def history(self, place: int) -> History:
        columns = self.passes, self.objectives[:, place].tolist(), self.gaps[:, place].tolist()
        entries = zip(*columns, strict=True)
        return [
            {"passes": passes, "objective": value, "gap": gap} for passes, value, gap in entries
        ]


@dataclass(frozen=True)
class Goal:
    """A gap that is proved to be within `tol`, or within `allowed` and estimated within `tol`."""

    tol: float
    allowed: float
    max_iter: int

    def needs_float64(self, loss: DualLoss) -> bool:
        """The hinge's gap is in proportion to the weights' rounding, and others' to its square."""
        return self.tol < PROVED if isinstance(loss, DualHinge) else self.tol <= PROVED**2

    def judged(self, state: StackState, found: Measured) -> StackState:
        """The state with a proof of its model in place of its last estimates."""
        gap = found.gap / np.maximum(found.primal, 1e-300)
        proved = (gap <= self.tol) | (state.near & (gap <= self.allowed))
        outcome: Outcome | None = "max_iter" if len(state.gaps) >= self.max_iter else None
        state = state.recorded(found.primal, gap).without_estimate()
        return replace(state, proved=proved, outcome="converged" if proved.all() else outcome)
