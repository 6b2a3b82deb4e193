"""Losses as dual solvers see them, for one problem or for a stack in a vector.

A row's dual value is its cost, C times its weight, times a share s. All losses have `step`, and all
but probit the two methods of a proof:

- `terms(m)` is the loss at the margin m, and the share that is best there: minus its slope.
- `gain(s)` is such that loss(m) >= gain(s) - s m, with equality at the best share.
- `step(m, s, curvature)` raises the dual, given that the margin grows by `curvature` times the
  change of s. It returns a `Step`.
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

from stream_clf.kernels.compiler import either, implemented
from stream_clf.kernels.losses import Logistic, Loss, Probit, SquaredHinge
from stream_clf.kernels.losses import terms as primal_terms
from stream_clf.kernels.vectors import (
    Vector,
    absolute,
    exp,
    if_positive,
    larger,
    log,
    log1p,
    smaller,
)

# The new share; the loss; the row's part of the gap, loss(m) - gain(s) + s m; how far the margin
# is from the one that suits s; and a number that is positive unless s is at a limit of its range.
Step: TypeAlias = tuple[Vector, Vector, Vector, Vector, Vector]

_TINY = 1e-37  # keeps a divisor above 0, in float32 too


class DualLoss(Protocol):
    def step(self, margin: Vector, share: Vector, curvature: Vector) -> Step: ...


class DualHinge(NamedTuple):
    """0 <= s <= 1 (Hsieh and others, A dual coordinate descent method for large-scale SVM).

    Steps aim beyond the margin by `overshoot`. That adds at most twice this share to the gap. But a
    row that falls short by less, as rounding alone makes it, has no loss for C to multiply.
    """

    overshoot: float

    @classmethod
    def within(cls, tol: float) -> "DualHinge":
        """Its overshoot leaves half of this gap to the solver."""
        return cls(tol / 4)

    def terms(self, margin: Vector) -> tuple[Vector, Vector]:
        return larger(1.0 - margin, 0.0), if_positive(1.0 - margin, 1.0, 0.0)

    def gain(self, share: Vector) -> Vector:
        return share

    def step(self, margin: Vector, share: Vector, curvature: Vector) -> Step:
        shortfall = 1.0 - margin
        residual, loss = shortfall + self.overshoot, larger(shortfall, 0.0)
        new = smaller(larger(share + residual / (curvature + _TINY), 0.0), 1.0)
        return new, loss, loss - share * shortfall, residual, share * (1.0 - share)


class DualSquaredHinge(NamedTuple):
    """0 <= s"""

    def terms(self, margin: Vector) -> tuple[Vector, Vector]:
        shortfall = larger(1.0 - margin, 0.0)
        return shortfall * shortfall, 2.0 * shortfall

    def gain(self, share: Vector) -> Vector:
        return share - 0.25 * share * share

    def step(self, margin: Vector, share: Vector, curvature: Vector) -> Step:
        shortfall, residual = larger(1.0 - margin, 0.0), 1.0 - margin - 0.5 * share
        new, error = larger(share + residual / (curvature + 0.5), 0.0), shortfall - 0.5 * share
        gap = error * error + share * larger(margin - 1.0, 0.0)
        return new, shortfall * shortfall, gap, residual, share


class DualLogistic(NamedTuple):
    """0 <= s <= 1. The best share is the probability of the wrong class."""

    def terms(self, margin: Vector) -> tuple[Vector, Vector]:
        small = exp(0.0 - absolute(margin))
        loss = log1p(small) + larger(0.0 - margin, 0.0)
        return loss, if_positive(margin, small, 1.0) / (1.0 + small)

    def gain(self, share: Vector) -> Vector:
        return (share - 1.0) * log(1.0 - share) - share * log(share)

    def step(self, margin: Vector, share: Vector, curvature: Vector) -> Step:
        """Newton's step, with the largest p (1 - p) on the way, so that it never overshoots."""
        small = exp(0.0 - absolute(margin))
        large = 1.0 / (1.0 + small)
        unlikely = small * large
        wanted = if_positive(margin, unlikely, large)
        steepest = smaller(larger(smaller(share, wanted), 0.5), larger(share, wanted))
        error, middle = wanted - share, 0.5 * (share + wanted)
        new = smaller(share + error / (1.0 + curvature * steepest * (1.0 - steepest)), 1.0)
        # That moves a margin by 4 at most. The best share lies between 1/2 and the one that would
        # make the margin 0, so a row far on the wrong side can come back at once.
        level = share - margin / (curvature + _TINY)
        new = smaller(larger(new, smaller(level, 0.5)), larger(level, 0.5))
        # The loss only scales the gap, so -log(1 - p) may be off by a percent.
        loss = unlikely * (1.0 + unlikely * (0.5 + 0.55 * unlikely)) + larger(0.0 - margin, 0.0)
        near = error * error / (2.0 * middle * (1.0 - middle) + _TINY)
        far = loss + share * margin - 1.0  # since gain(s) < 1
        return new, loss, larger(near, far), 0.0, 1.0


class DualProbit(NamedTuple):
    """It only gives one problem a start, so it proves nothing. Its curvature is at most 1."""

    def step(self, margin: float, share: float, curvature: float) -> Step:
        loss, slope, _ = primal_terms(Probit(), margin)
        error = -slope - share
        return share + error / (1.0 + curvature), loss, error * error, 0.0, 1.0


def dual_of(loss: Loss) -> DualLoss:
    duals: dict[type, DualLoss] = {
        Logistic: DualLogistic(),
        Probit: DualProbit(),
        SquaredHinge: DualSquaredHinge(),
    }
    return duals[type(loss)]


def most_curvature(loss: DualLoss) -> float:
    """The largest second derivative. The hinge has none, and counts as its square."""
    if isinstance(loss, DualLogistic):
        return 0.25
    return 1.0 if isinstance(loss, DualProbit) else 2.0


def _method(name: str) -> Any:
    """`loss.name(...)` as a function, for kernels."""

    def call(loss: DualLoss, *args: Vector) -> Any:
        return getattr(loss, name)(*args)

    return implemented(call, lambda loss, *_: getattr(loss.instance_class, name))


terms, gain, step = _method("terms"), _method("gain"), _method("step")
is_logistic = either(
    lambda loss: loss.instance_class is DualLogistic, lambda _: True, lambda _: False
)
