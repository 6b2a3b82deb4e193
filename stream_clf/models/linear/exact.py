"""The base of the linear models that a solver takes to their optimum."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.errors import DataWarning
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import warn_of_empty_classes
from stream_clf.models.linear.iterative import FittedIterative, IterativeMethod
from stream_clf.models.method import immutable, require_weight
from stream_clf.models.units import Numbers
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import joint_history
from stream_clf.solvers.problems import Problems

if TYPE_CHECKING:  # a model that only predicts starts faster without the solvers
    from stream_clf.solvers.each_problem import BinarySolver, EachProblem
    from stream_clf.solvers.solution import Solution

_MOST_SCALED_COLUMNS = 1000  # wider sparse rows are words, which are rare and not ill-scaled


class Variant(NamedTuple):
    """A fit at this C, on the rows of each chunk that `rows` marks, or else on all."""

    C: float
    rows: Callable[[Chunk], Array] | None = None


@immutable
class ExactMethod(IterativeMethod):
    """A subclass gives `solver_at` and `finalise`. Its variants can share their stacks."""

    C: float = 1.0

    def solver_at(self, schema: Schema, C: float, copies: int) -> "BinarySolver":
        """The solver of one of so many problems that run at once."""
        raise NotImplementedError

    def finalise(self, solutions: Sequence["Solution"], schema: Schema) -> FittedIterative:
        """The model of one solution for each problem. It gives the fit's warnings."""
        raise NotImplementedError

    def footprint(self, schema: Schema) -> Footprint:
        return self.each_problem(schema, [Variant(self.C)]).footprint()

    def each_problem(
        self, schema: Schema, variants: Sequence[Variant], problems: Problems | None = None
    ) -> "EachProblem":
        from stream_clf.solvers.each_problem import EachProblem
        from stream_clf.solvers.stacks.stack import Member

        problems = problems or self._problems(schema)
        numbers = range(len(problems))
        members = [Member(n, float(C), rows) for C, rows in variants for n in numbers]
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
        problems = yield from self._weighted_problems(schema)
        found = yield from self.each_problem(schema, variants, problems).solve(start, checkpoint)
        count = len(problems)
        return [found[first : first + count] for first in range(0, len(found), count)]

    def _solved_fields(self, solutions: Sequence["Solution"], schema: Schema) -> dict[str, Any]:
        """The fields of a `FittedIterative`."""
        weights = np.array([solution.class_weights for solution in solutions])
        require_weight(weights.sum(), schema)
        strategy = self.strategy(schema)
        if strategy in ("binary", "multinomial"):
            warn_of_empty_classes(weights[0] == 0, schema)
        elif strategy == "ovr" and not schema.multilabel:
            warn_of_empty_classes(weights[:, 1] == 0, schema)
        narrow = not schema.sparse or schema.n_features <= _MOST_SCALED_COLUMNS
        swamped = solutions[0].statistics.over_penalised(1 / self.C) if narrow else []
        if swamped and not Numbers.of(schema):
            warnings.warn(
                f"The penalty swamps {listed([schema.name_of(j) for j in swamped])}, whose scale "
                "is tiny beside that of other columns. Standardise them "
                f"({with_option_names('--standardize')}).",
                DataWarning,
                stacklevel=2,
            )
        coef = np.vstack([solution.theta[1:].T for solution in solutions], dtype=float)
        return {
            "method": self,
            "schema": schema,
            "coef": np.ascontiguousarray(coef),
            "intercept": np.concatenate([each.theta[0] for each in solutions], dtype=float),
            "multi_class": strategy,
            "history": joint_history([solution.history for solution in solutions]),
            "converged": all(solution.outcome == "converged" for solution in solutions),
            "solver": solutions[0].solver,
        }
