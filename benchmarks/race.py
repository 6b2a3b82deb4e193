"""Time to a given objective, with each contender at the loosest tolerance that reaches it."""

from dataclasses import dataclass

import numpy as np

from benchmarks.measure import Result, median, once


@dataclass
class Race:
    """`objective(model)` must come within `gap` of `best`, as a share of it."""

    work: str
    objective: object
    best: float
    gap: float

    def ours(self, fit, tolerances):
        once(lambda: fit(tolerances[0]))  # compiles
        self._curves = {}
        self.seconds, model = self._climb("stream_clf", fit, tolerances, np.inf, tries=5)
        self._passes = model.n_passes_

    def against(self, peer, target, solvers):
        """The row for a peer's fastest solver. `solvers` maps names to (fit, tolerances)."""
        name, seconds = None, np.inf
        for solver, (fit, tolerances) in solvers.items():
            taken, _ = self._climb(f"{peer} {solver}", fit, tolerances, seconds)
            name, seconds = min((name, seconds), (solver, taken), key=lambda pair: pair[1])
        notes = {"passes": self._passes, "curves": dict(self._curves)}
        if name is None:  # then its time is a lower bound
            name = next(iter(solvers))
            seconds, gap = self._curves[f"{peer} {name}"][-1]
            notes["peer fell short at"] = gap
        return Result(self.work, self.seconds, f"{peer} {name}", seconds, target, notes=notes)

    def _climb(self, name, fit, tolerances, to_beat, tries=3):
        curve = self._curves[name] = []
        for tolerance in tolerances:
            seconds, model = once(lambda tolerance=tolerance: fit(tolerance))
            curve.append((seconds, float(self.objective(model) / self.best - 1)))
            if seconds > 1.2 * to_beat:
                break
            if curve[-1][1] <= self.gap:
                return median(lambda t=tolerance: fit(t), (seconds, model), tries)
        return np.inf, None


def ladder(loosest, tightest, per_decade=2):
    """Tolerances, from loose to tight."""
    steps = round(per_decade * np.log10(loosest / tightest))
    return np.geomspace(loosest, tightest, steps + 1).tolist()


def logistic(margins):
    return np.logaddexp(0, -margins)


def hinge(margins):
    return np.maximum(1 - margins, 0)


def scores(model, X):
    """In float64, whatever the model's own type, and a slice at a time."""
    w = np.atleast_2d(np.asarray(model.coef_, float)).T
    intercept = getattr(model, "intercept_", None)
    blocks = [X[start : start + 100_000] @ w for start in range(0, X.shape[0], 100_000)]
    return np.vstack(blocks) + (0 if intercept is None else np.asarray(intercept, float))


def binary_objective(loss, X, y, alpha, l1=0.0):
    """mean(loss) + alpha |w|^2 / 2 + l1 |w|_1, averaged over the columns of an indicator matrix."""
    signs = np.where(y > 0, 1, -1).astype(np.int8).reshape(len(y), -1)

    def objective(model):
        w = np.asarray(model.coef_, float)
        penalty = alpha * np.square(w).sum() / 2 + l1 * np.abs(w).sum()
        return loss(signs * scores(model, X)).mean() + penalty / signs.shape[1]

    return objective
