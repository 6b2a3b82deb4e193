"""One binary problem on rows in memory, with the smoothness of each term from its evidence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design, logistic_terms
from stream_clf.solvers.additive.posterior import Posterior, informed_by

_FIRST_SIZE, _LARGEST_SIZE = 0.03, 100.0  # the variance that a component gives the scores
_INTERCEPT_VARIANCE = 1e4
_MOST_ROUNDS, _UPDATES = 12, 3  # Hessians, and updates of the sizes for each
_SETTLED = 2e-3  # the change of the loss in a round, as a share


class SampleFit(NamedTuple):
    """The coefficients on the sample, and the sizes of the prior's components."""

    coefficients: Array
    sizes: Array

    def extended(self, design: Design) -> "SampleFit":
        """The same fit, as a start for a design with more terms."""
        more = design.size - len(self.coefficients), len(design.components) - len(self.sizes)
        sizes = np.append(self.sizes, np.full(more[1], _FIRST_SIZE))
        return SampleFit(np.append(self.coefficients, np.zeros(more[0])), sizes)

    def variances(self, design: Design) -> Array:
        variances: Array = np.maximum(self.sizes @ design.components, 1e-30)
        variances[0] = _INTERCEPT_VARIANCE
        return variances


@dataclass(frozen=True)
class SampleProblem:
    design: Design
    rows: Located
    positive: Array
    weights: Array
    threads: TaskThreads

    def terms(self, coefficients: Array) -> tuple[float, Array, Array]:
        scores = self.design.tables.effects(self.rows, self.design.expand(coefficients))
        return logistic_terms(scores, self.positive, self.weights)

    def hessian(self, curvatures: Array) -> Array:
        empty = np.zeros((self.design.size,) * 2)
        return self.design.add_hessian(self.rows, curvatures, self.threads, empty)

    def smooth(self, estimate: SampleFit) -> SampleFit:
        """A round updates the sizes on a quadratic model of the loss, and takes its step."""
        design, (coefficients, sizes) = self.design, estimate
        loss, residuals, curvatures = self.terms(coefficients)
        for _ in range(_MOST_ROUNDS):
            hessian = self.hessian(curvatures)
            descent = design.project(design.tables.sums(self.rows, residuals))
            linear = descent + hessian @ coefficients
            for _ in range(_UPDATES):
                variances = SampleFit(coefficients, sizes).variances(design)
                posterior = Posterior.of(
                    hessian, variances, design.bounded, informed_by(hessian, variances)
                )
                mode = posterior.mode(linear)
                ratios = posterior.evidence_ratios(mode, design.components)
                sizes = np.minimum(sizes * np.clip(ratios, 1e-2, 1e2), _LARGEST_SIZE)
            del hessian, posterior
            before, objective = loss, loss + coefficients**2 @ (0.5 / variances)
            loss, residuals, curvatures = self.terms(mode)
            # This ends, at the latest where the step is lost in rounding.
            while loss + mode**2 @ (0.5 / variances) > objective * (1 + 1e-12):
                mode = (mode + coefficients) / 2
                loss, residuals, curvatures = self.terms(mode)
            coefficients = mode
            if abs(before - loss) <= _SETTLED * loss:
                break
        return SampleFit(coefficients, sizes)
