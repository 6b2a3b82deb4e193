"""The base of the linear models that a solver takes to their optimum."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.data.splits import seed_of
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import warn_of_empty_classes
from stream_clf.models.linear.iterative import FittedIterative, IterativeMethod
from stream_clf.models.linear.variants import Variant
from stream_clf.models.method import immutable, require_weight
from stream_clf.models.settings import Rule, Seed, Tolerance, number_rule
from stream_clf.models.units import warn_of_swamped
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import joint_history
from stream_clf.solvers.problems import Problems

if TYPE_CHECKING:  # a model that only predicts starts faster without the solvers
    from stream_clf.solvers.each_problem import BinarySolver, EachProblem
    from stream_clf.solvers.solution import Solution

# So far from the optimum, a held-out loss is off by less than a step in C changes it.
_ROUGH_TOLERANCE, _ROUGH_ITERATIONS = 3e-3, 60
_MOST_SCALED_COLUMNS = 1000  # wider sparse rows are words, which are rare and not ill-scaled
_ABOVE_0 = number_rule("above 0 (inf included)", lambda C: C > 0)
_AUTO = Rule("'auto'", lambda C: isinstance(C, str) and C == "auto")


@immutable
class FittedExact(FittedIterative):
    """Older files lack these fields. A fit without a penalty has no gap."""

    shown: ClassVar[Sequence[str]] = ("solver", "duality_gap", "C")

    C: float | None = None
    solver: str | None = None
    duality_gap: float | None = None

    def warn_of_outcomes(self, solutions: Sequence["Solution"], reasons: dict[str, str]) -> None:
        """One warning for each outcome that has a reason, naming the problems that ended so."""
        for outcome, reason in reasons.items():
            failed = [n for n, solution in enumerate(solutions) if solution.outcome == outcome]
            if failed:
                self.warn_unconverged(reason, failed)


@immutable
class ExactMethod(IterativeMethod):
    """A subclass gives `solver_at` and `finalise`. Its variants can share their stacks."""

    C: Annotated[Any, _ABOVE_0, _AUTO] = 1.0
    tol: Tolerance = 1e-8
    random_state: Seed = 0

    @property
    def chooses_c(self) -> bool:
        return isinstance(self.C, str) and self.C == "auto"

    @property
    def splits_rows(self) -> bool:  # type: ignore[override]
        return self.chooses_c

    def settled(self, schema: Schema) -> Plan[Self]:
        if not self.chooses_c:
            return self
        from stream_clf.models.linear.penalty_search import choose_c

        return replace(self, C=(yield from choose_c(self, schema, seed_of(self.random_state))))

    def rough(self) -> Self:
        tol, max_iter = max(self.tol, _ROUGH_TOLERANCE), min(self.max_iter, _ROUGH_ITERATIONS)
        return replace(self, tol=tol, max_iter=max_iter)

    def solver_at(self, schema: Schema, C: float, copies: int) -> "BinarySolver":
        """The solver of one of so many problems that run at once."""
        raise NotImplementedError

    def finalise(self, solutions: Sequence["Solution"], schema: Schema) -> FittedIterative:
        """The model of one solution for each problem. It gives the fit's warnings."""
        raise NotImplementedError

    def footprint(self, schema: Schema) -> Footprint:
        if not self.chooses_c:
            return self.footprint_of(schema, [Variant(self.C)])
        from stream_clf.models.linear.penalty_search import search_footprint

        return self.footprint_of(schema, [Variant(1.0)]) | search_footprint(self, schema)

    def footprint_of(self, schema: Schema, variants: Sequence[Variant]) -> Footprint:
        return self.each_problem(schema, variants).footprint()

    def each_problem(
        self, schema: Schema, variants: Sequence[Variant], problems: Problems | None = None
    ) -> "EachProblem":
        from stream_clf.solvers.each_problem import EachProblem
        from stream_clf.solvers.stacks.stack import Member

        problems = problems or self.problems_of(schema)
        every = range(len(problems))
        members = [Member(n, float(C), rows) for C, rows, some in variants for n in some or every]
        solver_at = functools.cache(functools.partial(self.solver_at, schema))
        return EachProblem(solver_at, problems, members, schema)

    def stacks(self, schema: Schema, variants: Sequence[Variant]) -> bool:
        """Whether these variants would gain from being solved together."""
        return self.each_problem(schema, variants).stacks is not None

    def solve(
        self,
        schema: Schema,
        variants: Sequence[Variant],
        start: Array | None,
        checkpoint: Checkpoint,
    ) -> Plan[list[list["Solution"]]]:
        """For each variant, the solution of each problem."""
        problems = yield from self.weighted_problems(schema)
        found = yield from self.each_problem(schema, variants, problems).solve(start, checkpoint)
        count = len(found) // len(variants)
        return [found[first : first + count] for first in range(0, len(found), count)]

    def _solved_fields(self, solutions: Sequence["Solution"], schema: Schema) -> dict[str, Any]:
        """The fields of a `FittedExact`."""
        weights = np.array([solution.class_weights for solution in solutions])
        require_weight(weights.sum(), schema)
        strategy = self.strategy(schema)
        if strategy in ("binary", "multinomial"):
            warn_of_empty_classes(weights[0] == 0, schema)
        elif strategy == "ovr" and not schema.multilabel:
            warn_of_empty_classes(weights[:, 1] == 0, schema)
        if not schema.sparse or schema.n_features <= _MOST_SCALED_COLUMNS:
            swamped = solutions[0].statistics.over_penalised(1 / self.C)
            warn_of_swamped("The penalty", schema, swamped)
        coef = np.vstack([solution.theta[1:].T for solution in solutions], dtype=float)
        return {
            "method": self,
            "C": float(self.C),
            "schema": schema,
            "coef": np.ascontiguousarray(coef),
            "intercept": np.concatenate([each.theta[0] for each in solutions], dtype=float),
            "multi_class": strategy,
            "history": joint_history([solution.history for solution in solutions]),
            "converged": all(solution.outcome == "converged" for solution in solutions),
            "solver": solutions[0].solver,
        }
