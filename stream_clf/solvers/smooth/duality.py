"""A proved bound on how far an objective is from its minimum.

Give each row a dual value a_i: a slope that its loss has somewhere. With G = sum a_i (1, x_i),

    F(theta) - min F  <=  sum_i [loss(s_i) + loss*(a_i) - a_i s_i]  +  [P(theta) + P*(-G) + G theta]

where s are the scores, P is the penalty and * marks a convex conjugate. The rows' own slopes make
the first part 0, but leave a G that is large in columns of large values. A Newton step implies
better ones: each slope, moved linearly by the step. They make the second part next to 0, whatever
the units and origins, and the first is at most the curvature along the step. They only have to be
feasible, which fails just where one row's curvature hides what the others have to gain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Plan, summarise
from stream_clf.kernels.losses import Logistic
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.design import RowSum
from stream_clf.solvers.smooth.objective import Objective, Point, RowLoss, shrunk
from stream_clf.solvers.smooth.row_terms import score_tiles
from stream_clf.solvers.smooth.step import Step

# A gap must be proved to this share, or to `tol` if that is looser. Solvers go on to `tol` by their
# estimates, but rounding, or a wide model's slack in the bound, can keep a proof from following.
PROVED = 1e-6


def allowed_gap(tol: float, point: Point) -> float:
    return max(tol, PROVED) * point.value


def duality_gap(
    objective: Objective, point: Point, terms: Array, gradient: Array, of_rows: float = 0.0
) -> float:
    """The bound when only these rows of theta may move. `gradient` is G in them."""
    free = objective.free[terms]
    terms, gradient = terms[free], gradient[free]
    theta, l2 = point.theta[terms], objective.l2[terms, None]
    l1 = objective.l1 * (terms[:, None] > 0)
    gap = of_rows + float((l1 * np.abs(theta) + (l2 * theta / 2 + gradient) * theta).sum())
    excess = shrunk(gradient, l1)
    beyond = excess != 0
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        conjugate = float((excess**2 / (2 * l2))[beyond].sum())
        # Or scale all dual values down until G is within the L1 penalty. As no loss is negative,
        # the lower bound shrinks by that factor at most.
        share = float((l1 / np.abs(gradient))[beyond].min(initial=1.0))
    scaled = point.value - share * (point.value - gap)
    return max(min(gap + conjugate, scaled, point.value), 0.0)


def gap_within_step(objective: Objective, point: Point, step: Step) -> float:
    """The bound over the step's own terms, should its dual values turn out feasible."""
    return duality_gap(objective, point, step.hessian.terms, step.implied, step.curvature)


def after_short_step(
    objective: Objective, point: Point, step: Step, tol: float
) -> tuple[Point, float] | None:
    """The point after a step over all terms and the gap before it, if they need no pass.

    Let no row's scores move by more than r <= 1/2. Then the dual values of the logistic and softmax
    losses are feasible. As the curvature changes by a factor of at most exp(r), the quadratic
    model is also right to within r / 5 of the step's curvature.
    """
    max_abs, loss = step.hessian.max_abs, objective.row_loss.loss
    if max_abs is None or len(max_abs) + 1 < len(point.theta):
        return None
    largest_move = float((np.append(1.0, max_abs) @ np.abs(step.change)).sum())
    error = largest_move * step.curvature / 5
    short = largest_move <= 0.5 and error <= min(tol, PROVED) * point.value
    if not (short and (loss is None or isinstance(loss, Logistic))):
        return None
    theta = objective.normalised(point.theta + step.change)
    of_l2 = objective.l2[:, None] * theta
    value = point.value - step.decrement + step.curvature / 2
    penalty = 0.5 * float(np.vdot(of_l2, theta)) + objective.l1_term(theta)
    gradient = (step.implied + of_l2) * objective.free[:, None]
    after = Point(theta, value, value - penalty, gradient, None, False)
    return after, gap_within_step(objective, point, step) + error


def proved_gap(objective: Objective, point: Point, step: Step) -> Plan[float | None]:
    """One pass for the bound over all terms, or None if the step's dual values are infeasible."""
    partial = len(step.implied) < len(point.theta)
    reducer = _Checking(objective.row_loss, point.theta, step.change, partial)
    checked = yield from summarise(reducer, "duality gap")
    if checked.infeasible[0]:
        return None
    gradient = checked.gradient.total()
    gradient[step.hessian.terms] = step.implied
    return duality_gap(objective, point, np.arange(len(gradient)), gradient, step.curvature)


class _Checked(NamedTuple):
    infeasible: Array
    gradient: RowSum


@dataclass(frozen=True)
class _Checking:
    row_loss: RowLoss
    theta: Array
    change: Array
    sums_gradient: bool

    def start(self) -> _Checked:
        return _Checked(np.zeros(1), RowSum.zeros(self.theta.shape, self.row_loss.precise))

    def add(self, summary: _Checked, chunk: Chunk) -> _Checked:
        for tile in score_tiles(chunk, self.theta.shape[1]):
            terms = self.row_loss.terms(tile.rows, tile.labels, tile.row_weights, self.theta)
            change = self.row_loss.scores(tile.rows, self.change)
            summary.infeasible[0] += np.count_nonzero(terms.infeasible(change))
            if self.sums_gradient:
                summary.gradient.add(tile.rows, terms.implied_slopes(change))
        return summary
