"""Many binary problems on the same rows: classes, labels, folds and values of C."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Plan, in_waves, viewed
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.solve import Stacks, StackSettings
from stream_clf.solvers.stacks.stack import Member


class BinarySolver(Protocol):
    def stack_settings(self) -> StackSettings | None:
        """How stacks should go first, if they should."""

    def adopt(self, solution: Solution) -> Solution:
        """A solution of the stacks, in this solver's units."""

    def footprint(self) -> Footprint: ...

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        """One problem by itself. `spent` iterations count towards its limit."""


@dataclass(frozen=True)
class EachProblem:
    """Solves every member: in stacks where it can, and else with each read of a chunk shared.

    `solver_at(C, copies)` is the solver of one of so many problems that run at once.
    """

    solver_at: Callable[[float, int], BinarySolver]
    problems: Problems
    members: Sequence[Member]
    schema: Schema

    def footprint(self) -> Footprint:
        alone = self._footprint_alone(self._count_copies())
        return alone if self.stacks is None else alone | self.stacks.footprint()

    @functools.cached_property
    def stacks(self) -> Stacks | None:
        settings = self._solver(len(self.members)).stack_settings()
        if settings is None:
            return None
        return Stacks(settings, self.problems, self.members, self.schema)

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[list[Solution]]:
        """`start` has a column for each problem."""
        copies, solutions = self._count_copies(), dict[int, Solution]()
        solvers = [self.solver_at(member.C, copies) for member in self.members]
        if start is None and self.stacks is not None:
            found = yield from self.stacks.solve(checkpoint / "stacks")
            solutions = {n: solvers[n].adopt(solution) for n, solution in found.items()}

        def solve_alone(number: int) -> Plan[None]:
            member, begun = self.members[number], solutions.get(number)
            theta = None if start is None else start[:, [member.problem]]
            if begun is not None and np.isfinite(begun.theta).all():
                theta = begun.theta.astype(float)
            spent = 0 if begun is None else len(begun.history)
            plan = solvers[number].solve(theta, checkpoint / number, spent)
            solution = yield from viewed(plan, functools.partial(member.view, self.problems))
            solutions[number] = solution if begun is None else solution.after(begun)

        numbers = range(len(self.members))
        left = [n for n in numbers if n not in solutions or solutions[n].outcome == "stalled"]
        yield from in_waves(list(map(solve_alone, left)), copies)
        return [solutions[number] for number in numbers]

    def _solver(self, copies: int) -> BinarySolver:
        return self.solver_at(self.members[0].C, copies)

    def _footprint_alone(self, copies: int) -> Footprint:
        """Ended problems hold their weights, in float32 from a stack, and the model a copy."""
        weight_bytes = 8 + (8 if self.stacks is None else 4)
        ended = Footprint(weight_bytes * self.schema.n_features * (len(self.members) - copies))
        return self._solver(copies).footprint() * copies + ended

    def _count_copies(self) -> int:
        """How many problems run by themselves at once. Stacks leave few."""
        copies = len(self.members) if self.stacks is None else min(len(self.members), STACK)
        while copies > 1 and self._footprint_alone(copies).least > model_allowance():
            copies //= 2
        return copies
