"""The exact linear support vector machine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan
from stream_clf.flags import with_option_names
from stream_clf.kernels.losses import SquaredHinge
from stream_clf.kernels.rows import Array
from stream_clf.models.linear.exact import ExactMethod, FittedExact
from stream_clf.models.linear.iterative import FittedIterative
from stream_clf.models.linear.variants import Variant
from stream_clf.models.method import array, immutable
from stream_clf.models.settings import Auto, Limit, Tolerance
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.moments import Moments

if TYPE_CHECKING:
    from stream_clf.solvers.each_problem import BinarySolver
    from stream_clf.solvers.solution import Solution


@immutable
class FittedSvm(FittedExact):
    shown = ("margin", "support")

    support: Array = array("support vectors", dtype=np.int64)

    @property
    def margin(self) -> float | Array:
        scaling = self.method.scaling(self.schema, self.numbers)
        coef = self.coef if scaling is None else self.coef * scaling.scales
        with np.errstate(divide="ignore"):
            margins: Array = 2 / np.linalg.norm(coef, axis=1)
        return float(margins[0]) if len(margins) == 1 else margins


@immutable
class SvmMethod(ExactMethod):
    largest_value = 1e100  # interior-point steps multiply the squares by huge factors
    saves = (FittedSvm, FittedIterative, Moments)
    leaner = (
        ("Use loss='squared_hinge' or PegasosSVM", {"loss": "squared_hinge"}),
        *ExactMethod.leaner,
    )

    loss: Literal["hinge", "squared_hinge"] = "hinge"
    tol: Tolerance = 1e-4
    n_lanes: Limit | Auto = "auto"

    def stacks(self, schema: Schema, variants: Sequence[Variant]) -> bool:
        """Narrow hinges keep the interior-point method, however many variants there are."""
        return super().stacks(schema, variants[:1] if self.loss == "hinge" else variants)

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedSvm]:
        from stream_clf.solvers.svm.squared_hinge import find_support

        [solutions] = yield from self.solve(schema, [Variant(self.C)], None, checkpoint)
        fitted = self.finalise(solutions, schema)
        if all(each.support is not None or not each.history for each in solutions):
            return fitted
        support = yield from find_support(fitted.problems, fitted.coef, fitted.intercept)
        return replace(fitted, support=support)

    def finalise(self, solutions: Sequence["Solution"], schema: Schema) -> FittedSvm:
        is_support = np.zeros(schema.n_rows, bool)
        for marks in {id(each.support): each.support for each in solutions}.values():
            is_support |= False if marks is None else marks
        fitted = FittedSvm(
            **self._solved_fields(solutions, schema),
            support=np.flatnonzero(is_support),
            duality_gap=max(solution.gap for solution in solutions),
        )
        gap = f"a relative duality gap of {fitted.duality_gap:.2g}"
        scale = "Scale words with --tfidf and numbers with --standardize"
        remedy = with_option_names(f"{scale}, lower C, or raise")
        if np.isinf(self.C):
            remedy = "The classes may be not separable: use a finite C, or raise"
        reasons = {
            "max_iter": f"it reached max_iter={self.max_iter} with {gap}. {remedy} max_iter.",
            "stalled": f"it stopped making progress at {gap}. {remedy} tol.",
            "not separable": "the classes are not separable by a hyperplane. Use a finite C.",
            "unproved": with_option_names(
                "the Hessian that would prove it does not fit. Raise --memory."
            ),
        }
        fitted.warn_of_outcomes(solutions, reasons)
        return fitted

    def solver_at(self, schema: Schema, C: float, copies: int) -> "BinarySolver":
        from stream_clf.solvers.svm.max_margin import MaxMargin
        from stream_clf.solvers.svm.squared_hinge import SquaredMargin

        shared: dict[str, Any] = {
            "n_rows": schema.n_rows,
            "n_features": schema.n_features,
            "fit_intercept": bool(self.fit_intercept),
            "tol": self.tol,
            "max_iter": int(self.max_iter),
            "copies": copies,
            "n_lanes": self.n_lanes,
        }
        if self.loss == "hinge" or np.isinf(C):  # the hard margin is the same for both losses
            return MaxMargin(row_bytes=schema.row_bytes, C=C, **shared)
        return SquaredMargin(loss=SquaredHinge(), l2=1 / C, **shared)
