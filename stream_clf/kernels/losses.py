"""Losses of the margin m = y f(x), where y is -1 or 1. They know nothing of X.

A loss is a NamedTuple whose `terms` gives its value, slope and curvature at m. Kernels are
compiled for its type, so the call costs nothing.
"""

import math
from typing import NamedTuple, Protocol, TypeAlias

from stream_clf.kernels.compiler import implemented
from stream_clf.kernels.vectors import exp, log1p

Terms: TypeAlias = tuple[float, float, float]


def _exp(x: float) -> float:
    return math.exp(x)


def _log1p(x: float) -> float:
    return math.log1p(x)


# In kernels they are series, so that a loop over rows vectorises.
implemented(_exp, lambda x: lambda x: exp(x))
implemented(_log1p, lambda x: lambda x: log1p(x))


class Loss(Protocol):
    def terms(self, margin: float) -> Terms: ...


class Logistic(NamedTuple):
    """log(1 + exp(-m))"""

    def terms(self, margin: float) -> Terms:
        small = _exp(-abs(margin))  # never overflows
        large = 1.0 / (1.0 + small)
        wrong = large if margin < 0.0 else small * large
        return _log1p(small) + max(-margin, 0.0), -wrong, small * large * large


class Probit(NamedTuple):
    """-log Phi(m). With the ratio r = phi(m) / Phi(m), the slope is -r, the curvature r (r + m)."""

    def terms(self, margin: float) -> Terms:
        log_density = -0.5 * margin * margin - 0.5 * math.log(2.0 * math.pi)
        if margin > -6.0:
            tail = 0.5 * math.erfc(abs(margin) / math.sqrt(2.0))
            log_cdf = math.log1p(-tail) if margin > 0.0 else math.log(tail)
            ratio = math.exp(log_density - log_cdf)
            return -log_cdf, -ratio, ratio * (ratio + margin)
        # Further out erfc underflows and r + m cancels. Laplace's continued fraction gives that
        # difference directly: r + m = 1 / (x + 2 / (x + 3 / (x + ...))) with x = -m.
        excess = 0.0
        for depth in range(24, 0, -1):
            excess = depth / (excess - margin)
        ratio = excess - margin
        return math.log(ratio) - log_density, -ratio, ratio * excess


class Hinge(NamedTuple):
    """max(0, corner - m). The SVM has its corner at 1, the perceptron at 0."""

    corner: float

    def terms(self, margin: float) -> Terms:
        return max(self.corner - margin, 0.0), -1.0 if margin <= self.corner else 0.0, 0.0


class SquaredHinge(NamedTuple):
    """max(0, 1 - m)^2"""

    def terms(self, margin: float) -> Terms:
        shortfall = max(1.0 - margin, 0.0)
        return shortfall * shortfall, -2.0 * shortfall, 2.0 if shortfall > 0.0 else 0.0


class RoundedHinge(NamedTuple):
    """max(0, 1 - m), with a parabola in place of the corner where |1 - m| < width."""

    width: float

    def terms(self, margin: float) -> Terms:
        share = (1.0 - margin + self.width) / (2.0 * self.width)
        if share >= 1.0:
            return 1.0 - margin, -1.0, 0.0
        if share <= 0.0:
            return 0.0, 0.0, 0.0
        return self.width * share * share, -share, 0.5 / self.width


class SoftHinge(NamedTuple):
    """width log(1 + exp((1 - m) / width)), which tends to the hinge and always has curvature."""

    width: float

    def terms(self, margin: float) -> Terms:
        cost, slope, curvature = terms(Logistic(), (margin - 1.0) / self.width)
        return self.width * cost, slope, curvature / self.width


def terms(loss: Loss, margin: float) -> Terms:
    """`loss.terms(margin)`, for kernels."""
    return loss.terms(margin)


implemented(terms, lambda loss, margin: loss.instance_class.terms)
