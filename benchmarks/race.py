"""Time to a given objective, with each contender at the loosest tolerance that reaches it."""

from dataclasses import dataclass

import numpy as np

from benchmarks.measure import Result, median, once


@dataclass
class Race:
    """`objective(model)` must come within `gap` of `best`, as a share of it.

    Accuracy is measured on the rows and labels in `test`.
    """

    work: str
    objective: object
    best: float
    gap: float
    test: tuple

    def ours(self, fit, tolerances):
        once(lambda: fit(tolerances[0]))  # compiles
        self._curves = {}
        # At a tolerance of 1 our proof would say nothing.
        self.seconds, model, tol = self._climb("stream_clf", fit, tolerances, np.inf, 5, 0.5)
        self._notes = {"passes": model.n_passes_, "tol": tol}
        self._notes["accuracy"] = accuracy(model, *self.test)

    def against(self, peer, target, solvers):
        """The row for a peer's fastest solver. `solvers` maps names to (fit, tolerances)."""
        name, seconds, notes = None, np.inf, dict(self._notes)
        for solver, (fit, tolerances) in solvers.items():
            taken, model, tol = self._climb(f"{peer} {solver}", fit, tolerances, seconds)
            if taken < seconds:
                name, seconds, notes["peer tol"] = solver, taken, tol
                notes["peer accuracy"] = accuracy(model, *self.test)
        notes["curves"] = dict(self._curves)
        if name is None:  # then its time is a lower bound
            name = next(iter(solvers))
            seconds, gap = self._curves[f"{peer} {name}"][-1]
            notes["peer fell short at"] = gap
        return Result(self.work, self.seconds, f"{peer} {name}", seconds, target, notes=notes)

    def _climb(self, name, fit, tolerances, to_beat, tries=3, loosest=100):
        """Tighten until the objective is reached. If the first rung reaches it, loosen instead."""
        runs = {}

        def suffices(tol):
            seconds, model = once(lambda: fit(tol))
            runs[tol] = seconds, model, float(self.objective(model) / self.best - 1)
            self._curves[name] = [runs[each][::2] for each in sorted(runs, reverse=True)]
            return runs[tol][2] <= self.gap

        for tol in tolerances:
            if suffices(tol):
                break
            if runs[tol][0] > 1.2 * to_beat or tol == tolerances[-1]:
                return np.inf, None, None
        rung = tolerances[0] / tolerances[1]
        while tol == max(runs) and tol * rung <= loosest and suffices(tol * rung):
            tol *= rung
        hopeless = runs[tol][0] > 1.2 * to_beat
        return *median(lambda: fit(tol), runs[tol][:2], 1 if hopeless else tries), tol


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


def accuracy(model, X, y):
    found = scores(model, X)
    return np.mean(
        found.argmax(axis=1) == y if found.shape[1] > 1 else (found[:, 0] > 0) == (y > 0)
    )


def binary_objective(loss, X, y, alpha, l1=0.0):
    """mean(loss) + alpha |w|^2 / 2 + l1 |w|_1, averaged over the columns of an indicator matrix."""
    signs = np.where(y > 0, 1, -1).astype(np.int8).reshape(len(y), -1)

    def objective(model):
        w = np.asarray(model.coef_, float)
        penalty = alpha * np.square(w).sum() / 2 + l1 * np.abs(w).sum()
        return loss(signs * scores(model, X)).mean() + penalty / signs.shape[1]

    return objective
