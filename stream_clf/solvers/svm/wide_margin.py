"""The hinge on wide rows that dual ascent cannot learn, because a few columns dwarf the others.

L-BFGS minds no column's scale, so it follows ever sharper soft hinges.
"""

from dataclasses import replace

import numpy as np

from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.kernels.dual_losses import DualHinge
from stream_clf.kernels.losses import SoftHinge
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.likelihood.fit import Likelihood
from stream_clf.solvers.outcome import History
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.stack import Member, Stack
from stream_clf.solvers.svm.max_margin import MaxMargin
from stream_clf.solvers.svm.smooth_hinges import hinge_lower_bound


class WideMargin(MaxMargin):
    """It solves what the stacks leave of wide problems, and narrow ones as its base does."""

    def footprint(self) -> Footprint:
        return super().footprint() if self.stacking() is None else self._soft(1.0).footprint()

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        if self.stacking() is None:
            return (yield from super().solve(start, checkpoint, spent))
        hinge = Stack(DualHinge(), Problems(2), [Member(0, self.C)], self.fit_intercept)
        history: History = []
        width, upper, lower, passes = 1.0, np.inf, 0.0, 0.0
        while True:
            soft = yield from self._soft(width).solve(start, checkpoint / width, spent)
            if self.fit_intercept and not soft.class_weights.all():
                return replace(soft, theta=np.sign(soft.theta))
            start = soft.theta
            found = yield from hinge.measure(start[1:], start[0], None, None, "duality gap")
            value = float(found.penalty[0]) - self.C * soft.inference.log_likelihood
            upper, lower = value, max(lower, hinge_lower_bound(value * (1 - soft.gap), upper, 2))
            primal = float(found.primal[0])
            gap = max(1 - lower / primal, 0.0) if primal else 0.0
            passes += 1 + max((entry["passes"] for entry in soft.history), default=1)
            history.append({"passes": passes, "objective": primal, "gap": gap})
            spent, width = spent + max(len(soft.history), 1), width / 2
            outcome = "max_iter" if spent >= self.max_iter else soft.outcome
            if gap <= self.tol or outcome != "converged":
                outcome = "converged" if gap <= self.tol else outcome
                return replace(soft, history=history, outcome=outcome, gap=gap)

    def _soft(self, width: float) -> Likelihood:
        return Likelihood(
            loss=SoftHinge(width),
            n_rows=self.n_rows,
            n_features=self.n_features,
            l2=1 / self.C,
            fit_intercept=self.fit_intercept,
            solver="lbfgs",
            tol=self.tol / 10,
            max_iter=self.max_iter,
            copies=self.copies,
        )
