"""Logistic, softmax and probit regression: maximum likelihood, with or without a penalty."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan, viewed
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.losses import Logistic, Loss, Probit
from stream_clf.kernels.rows import Array
from stream_clf.models.class_weights import with_class_weights
from stream_clf.models.linear.base import Coefficients
from stream_clf.models.linear.exact import ExactMethod, FittedExact
from stream_clf.models.linear.iterative import FittedIterative
from stream_clf.models.linear.variants import Variant
from stream_clf.models.method import immutable
from stream_clf.models.settings import Auto, Limit, Share
from stream_clf.models.units import ScaledSchema
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import Inference
from stream_clf.stats.moments import Moments

if TYPE_CHECKING:  # a model that only predicts starts faster without the solvers
    from stream_clf.solvers.likelihood.fit import Likelihood
    from stream_clf.solvers.solution import Solution


@immutable
class FittedLikelihood(FittedExact):
    """Its own fields are for `Summary`: an inference for each problem, and the fit's settings."""

    inferences: list[Inference] = field(default_factory=list)
    left_out: list[int] = field(default_factory=list)
    l1: float = 0.0
    l2: float = 0.0
    has_intercept: bool = True

    @property
    def n_groups(self) -> int | None:
        """The number of groups that the errors are clustered by; the most of any problem."""
        counts = [each.n_groups for each in self.inferences if each.n_groups is not None]
        return max(counts, default=None)

    def in_own_units(self, numbers: Moments | None) -> Self:
        scaling = self.method.scaling(self.schema, numbers)
        if scaling is None:
            return self
        scales = np.append(1.0, scaling.scales)[:, None]
        inferences = [
            each if each.std_err is None else replace(each, std_err=each.std_err / scales)
            for each in self.inferences
        ]
        return replace(super().in_own_units(numbers), inferences=inferences)

    def term_names(self) -> Array:
        features = map(self.schema.name_of, range(self.schema.n_features))
        return np.array(["intercept", *features], dtype=object)


@immutable
class LikelihoodMethod(ExactMethod):
    """A subclass names its loss and its link."""

    saves = (FittedLikelihood, Inference, FittedIterative, Moments)
    leaner = (("Use solver='lbfgs'", {"solver": "lbfgs"}), *ExactMethod.leaner)
    loss: ClassVar[Loss]

    l1_ratio: Share = 0.0
    solver: Literal["auto", "irls", "lbfgs"] = "auto"
    multi_class: str = "auto"
    warm_start: bool = False  # the estimator acts on it, by passing a `start`

    def footprint_of(self, schema: Schema, variants: Sequence[Variant]) -> Footprint:
        if self._is_softmax(schema):
            return self.solver_at(schema, variants[0].C, 1).footprint()
        return super().footprint_of(schema, variants)

    def solve(
        self,
        schema: Schema,
        variants: Sequence[Variant],
        start: Array | None,
        checkpoint: Checkpoint,
    ) -> Plan[list[list["Solution"]]]:
        if not self._is_softmax(schema):
            return (yield from super().solve(schema, variants, start, checkpoint))
        found = []
        for variant in variants:
            plan = self.solver_at(schema, variant.C, 1).solve(start, checkpoint)
            found.append([(yield from viewed(plan, variant.view) if variant.rows else plan)])
        return found

    def stacks(self, schema: Schema, variants: Sequence[Variant]) -> bool:
        return not self._is_softmax(schema) and super().stacks(schema, variants)

    def fit(
        self, schema: Schema, start: Coefficients | None, checkpoint: Checkpoint
    ) -> Plan[FittedLikelihood]:
        theta = None if start is None else np.vstack([start.intercept, start.coef.T])
        n_scores = len(schema.labels if self._is_softmax(schema) else self.problems_of(schema))
        if theta is not None and theta.shape != (schema.n_features + 1, n_scores):
            raise DataError(
                f"A warm start needs the features and classes of the last fit, and {schema.origin} "
                "has others. Set warm_start=False."
            )
        [solutions] = yield from self.solve(schema, [Variant(self.C)], theta, checkpoint)
        return self.finalise(solutions, schema)

    def finalise(self, solutions: Sequence["Solution"], schema: Schema) -> FittedLikelihood:
        from stream_clf.solvers.likelihood import separation

        likelihood = self.solver_at(schema, self.C, 1)
        fitted = FittedLikelihood(
            **self._solved_fields(solutions, schema),
            inferences=[solution.inference for solution in solutions],
            duality_gap=None if likelihood.unpenalised else max(e.gap for e in solutions),
            left_out=list(likelihood.left_out),
            l1=likelihood.l1,
            l2=likelihood.l2,
            has_intercept=likelihood.fit_intercept,
        )
        how = separation.describe(solutions, fitted.term_names)
        reasons = {
            "max_iter": f"it reached max_iter={self.max_iter}. Raise max_iter or tol, or lower C.",
            "stalled": "rounding errors stop its progress. Raise tol, or standardise the columns.",
            "unproved": (
                with_option_names(
                    "its result may be the optimum, but the Hessian that would prove it does not "
                    "fit the memory budget. Use a finite C or fewer classes, or raise --memory."
                )
            ),
            "separated": (
                f"the classes are perfectly separated{how}, so the maximum likelihood lies at "
                "infinity. Use a finite C, or drop what gives the label away."
            ),
        }
        fitted.warn_of_outcomes(solutions, reasons)
        return fitted

    def measure_numbers(self, schema: Schema, start: object = None) -> Plan[Moments | None]:
        """Without a penalty, units do not matter."""
        return None if np.inf == self.C else (yield from super().measure_numbers(schema))

    def fit_standardised(
        self, schema: Schema, start: Coefficients | None, checkpoint: Checkpoint
    ) -> Plan[FittedIterative]:
        """Where the penalty can take the scales, that spares a copy of the rows."""
        numbers = yield from self.measure_numbers(schema)
        scaling = self.scaling(schema, numbers)
        if scaling and self._scales_penalty(schema):
            scaled = ScaledSchema(**vars(schema), scales=scaling.scales)
            own = yield from with_class_weights(self.fit(scaled, start, checkpoint), self, schema)
            return replace(own, schema=schema, numbers=numbers)
        if scaling and start and start.coef.shape[1] == schema.n_features:
            start = start._replace(coef=start.coef * scaling.scales)
        plan = with_class_weights(self.fit(schema, start, checkpoint), self, schema)
        fitted = yield from scaling.applied(plan, schema) if scaling else plan
        return fitted.in_own_units(numbers)

    def _scales_penalty(self, schema: Schema) -> bool:
        """Hessians and their blocks take an L2 penalty for each column, whatever its scale."""
        from stream_clf.solvers.likelihood.choice import MOST_FOR_HESSIAN

        narrow = schema.n_features < MOST_FOR_HESSIAN
        return narrow and not self.l1_ratio and not self.stacks(schema, [Variant(self.C)])

    def _is_softmax(self, schema: Schema) -> bool:
        return self.strategy(schema) == "multinomial"

    def solver_at(self, schema: Schema, C: float, copies: int) -> "Likelihood":
        from stream_clf.solvers.likelihood.fit import Likelihood

        softmax = self._is_softmax(schema)
        return Likelihood(
            loss=None if softmax else self.loss,
            n_rows=schema.n_rows,
            n_features=schema.n_features,
            n_scores=len(schema.labels) if softmax else 1,
            l2=(1 - self.l1_ratio) / C,
            l1=self.l1_ratio / C,
            fit_intercept=bool(self.fit_intercept),
            left_out=schema.reference_columns if self.fit_intercept else (),
            solver=self.solver,
            tol=self.tol,
            max_iter=int(self.max_iter),
            copies=copies,
            grouped=schema.grouped,
            scales=schema.scales if isinstance(schema, ScaledSchema) else None,
        )


@immutable
class LogisticMethod(LikelihoodMethod):
    loss = Logistic()
    link = "logit"
    multi_classes = ("auto", "multinomial", "ovr", "ovo")

    n_lanes: Limit | Auto = "auto"

    def solver_at(self, schema: Schema, C: float, copies: int) -> "Likelihood":
        return replace(super().solver_at(schema, C, copies), n_lanes=self.n_lanes)


@immutable
class ProbitMethod(LikelihoodMethod):
    loss = Probit()
    link = "probit"
    multi_classes = ("auto", "ovr", "ovo")
