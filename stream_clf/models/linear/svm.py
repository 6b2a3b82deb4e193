"""The exact linear support vector machine."""

import functools

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.flags import spelled
from stream_clf.kernels.rows import Array
from stream_clf.models.linear.iterative import FittedIterative, IterativeMethod
from stream_clf.models.linear.multiclass import EachProblem
from stream_clf.models.method import array, immutable
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.svm import MaxMargin, Separator


@immutable
class FittedSvm(FittedIterative):
    shown = (*FittedIterative.shown, "solver", "margin", "support", "duality_gap")

    solver: str | None = None  # files of version 1 do not say
    support: Array = array("support vectors", dtype=np.int64)
    duality_gap: float

    @property
    def margin(self) -> float | Array:
        with np.errstate(divide="ignore"):
            margins: Array = 2 / np.linalg.norm(self.coef, axis=1)
        return float(margins[0]) if len(margins) == 1 else margins


@immutable
class SvmMethod(IterativeMethod):
    largest_value = 1e100  # interior-point steps multiply the squares by huge factors
    saves = (FittedSvm, FittedIterative)
    memory_remedy = "It holds a number for each row and problem: use PegasosSVM, which does not"

    C: float = 1.0
    tol: float = 1e-4
    n_lanes: int | str = "auto"

    def check_settings(self) -> None:
        super().check_settings()
        self._check("C", "above 0 (inf for the hard margin)", lambda C: C > 0)
        self._check("tol", "0 or more", lambda tol: tol >= 0)
        self._check_lanes()

    def footprint(self, schema: Schema) -> Footprint:
        return self._solver(schema, self._problems(schema)).footprint()

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedSvm]:
        problems = yield from self._weighted_problems(schema)
        found: list[Separator] = yield from self._solver(schema, problems).solve(None, checkpoint)
        fitted = FittedSvm(
            **self._solved_fields(found, self.C, schema),
            support=functools.reduce(np.union1d, [separator.support for separator in found]),
            duality_gap=max(separator.gap for separator in found),
        )
        gap = f"a relative duality gap of {fitted.duality_gap:.2g}"
        remedy = spelled("Standardise the columns (--standardize), lower C, or raise")
        if np.isinf(self.C):
            remedy = "The classes may be not separable: use a finite C, or raise"
        reasons = {
            "max_iter": f"it reached max_iter={self.max_iter} with {gap}. {remedy} max_iter.",
            "stalled": f"it stopped making progress at {gap}. {remedy} tol.",
            "not separable": "the classes are not separable by a hyperplane. Use a finite C.",
        }
        fitted.warn_of_outcomes(found, reasons)
        return fitted

    def _solver(self, schema: Schema, problems: Problems) -> EachProblem:
        max_margin = MaxMargin(
            n_rows=schema.n_rows,
            n_features=schema.n_features,
            row_bytes=schema.row_bytes,
            C=float(self.C),
            fit_intercept=bool(self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
            copies=len(problems),
            n_lanes=self.n_lanes,
        )
        return EachProblem(max_margin, problems)
