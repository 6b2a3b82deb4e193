"""The state of an online learner, and the mean of several."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.kernels.online import SCALARS
from stream_clf.kernels.rows import Array
from stream_clf.solvers.online.column_steps import TOTALS, Columns, ColumnSteps, blank_columns
from stream_clf.solvers.outcome import History


@dataclass(frozen=True)
class OnlineState:
    """All that the online loop carries from row to row: see `kernels.online`.

    `numbers` has a row of `SCALARS` for each problem. `weights` and `weight_sums` are the kernel's
    v and a, and so are scaled. The sums have no rows unless iterates are averaged.
    `totals` and `columns` are the arrays of its `ColumnSteps`.
    """

    numbers: Array
    weights: Array
    weight_sums: Array
    totals: Array
    columns: Array
    shards: int = 1  # how many learners this one is the mean of

    @classmethod
    def new(cls, n_features: int, n_problems: int, average: bool) -> "OnlineState":
        vectors = np.zeros((n_features, n_problems)), np.zeros((n_features * average, n_problems))
        steps = np.zeros(TOTALS.itemsize // 8), blank_columns(0)
        learner = cls(np.zeros((n_problems, SCALARS.itemsize // 8)), *vectors, *steps)
        learner.scalars["scale"] = 1.0
        return learner

    @property
    def scalars(self) -> Array:
        return self.numbers.view(SCALARS)[:, 0]

    @property
    def steps(self) -> ColumnSteps:
        return ColumnSteps(self.totals, Columns(*self.columns))

    def parameters(self, radius: float = math.inf) -> tuple[Array, Array]:
        """The weights, a column per problem, and the intercepts: averaged if that was asked for."""
        w, intercept = self._average() if len(self.weight_sums) else self._last()
        if radius < math.inf:
            w *= radius / np.maximum(np.linalg.norm(w, axis=0), radius)
        return w, self._at_origin(w, intercept)

    def squared_norms(self) -> Array:
        """|w|^2 of each problem's last iterate."""
        v = self.weights if self.steps.shared else self._last()[0]
        return np.asarray(np.einsum("jp,jp->p", v, v) * self.scalars["scale"] ** 2)

    def added_to(self, history: History, alpha: float) -> History:
        """The history with the running means of this learner's epoch."""
        scalars = self.scalars
        weight = np.maximum(scalars["epoch_weight"], 1e-300)
        loss = float(np.mean(scalars["epoch_loss"] / weight))
        entry = {
            "passes": len(history) + 1,
            "objective": loss + alpha * float(self.squared_norms().mean()) / 2,
            "loss": loss,
            "mistakes": float(np.mean(scalars["epoch_mistakes"] / weight)),
        }
        return [*history, entry]

    def positive_shares(self) -> Array:
        scalars = self.scalars
        return np.asarray(scalars["positive_weight"] / np.maximum(scalars["weight"], 1e-300))

    def classes_seen(self) -> Array:
        """Whether each problem has seen its negative class (row 0), and its positive (row 1)."""
        positive = self.scalars["positive_weight"]
        return np.array([self.scalars["weight"] > positive, positive > 0])

    def unscale(self) -> None:
        """Make v the weights and a their sum, in the columns' own units and origins."""
        scalars = self.scalars
        if len(self.weight_sums):
            w, intercept = self.parameters()
            self.weight_sums[:] = w * scalars["mass"]
            scalars["intercept_sum"] = intercept * scalars["mass"]
        w, intercept = self._last()
        self.weights[:], scalars["intercept"] = w, self._at_origin(w, intercept)
        scalars["scale"], scalars["tau"] = 1.0, 0.0

    def shrink(self, columns: Array, factors: Array, centres: Array) -> None:
        """Multiply some unscaled weights, and keep the score at these centres."""
        for w, intercept in (self.weights, "intercept"), (self.weight_sums, "intercept_sum"):
            if len(w):
                self.scalars[intercept] += (centres * (1 - factors)) @ w[columns]
                w[columns] *= factors[:, None]

    def scale(self) -> None:
        """The inverse of `unscale`, for steps that may have changed since."""
        scalars, steps = self.scalars, self.steps
        if steps.shared:
            scalars["norm"] = self.squared_norms()
            return
        divisors = steps.divisors(steps.totals["rows"])
        scalars["time_sum"] = scalars["mass"] * steps.totals["rows"]
        for w, intercept in (self.weights, "intercept"), (self.weight_sums, "intercept_sum"):
            if len(w):
                scalars[intercept] += steps.columns.centres @ w
                w *= divisors

    def merge(self, other: Self) -> "OnlineState":
        """The mean of learners that each took a shard of an epoch."""
        return replace(mean_of(copy.deepcopy([self, other])), shards=self.shards + other.shards)

    def _at_origin(self, w: Array, intercept: Array) -> Array:
        return intercept if self.steps.shared else intercept - self.steps.columns.centres @ w

    def _last(self) -> tuple[Array, Array]:
        scalars, steps = self.scalars, self.steps
        w = self.weights * scalars["scale"]
        if not steps.shared:
            w /= steps.divisors(steps.totals["rows"])
        return w, scalars["intercept"].copy()

    def _average(self) -> tuple[Array, Array]:
        """With its own step, a column's iterates count in proportion to their divisors too."""
        scalars, steps = self.scalars, self.steps
        mass = np.maximum(scalars["mass"], 1e-300)
        w = (self.weight_sums + scalars["tau"] * self.weights) / mass
        if not steps.shared:
            w /= steps.divisors(scalars["time_sum"] / mass)
        return w, scalars["intercept_sum"] / mass


def mean_of(learners: list[OnlineState]) -> OnlineState:
    """The mean of the learners, with the column steps of one of them. It overwrites them all."""
    first, *others = sorted(learners, key=lambda learner: learner.steps.shared)
    first.unscale()
    shards, rows = first.shards, first.steps.totals["rows"]
    for other in others:
        other.unscale()
        shards += other.shards
        share = other.shards / shards
        rows += share * (other.steps.totals["rows"] - rows)
        for name in "numbers", "weights", "weight_sums":
            mean, part = getattr(first, name), getattr(other, name)
            part -= mean
            part *= share
            mean += part
    first.steps.advance(round(rows) - first.steps.totals["rows"], 0)
    first.scale()
    return first
