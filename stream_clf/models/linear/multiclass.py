"""One-vs-rest and one-vs-one: a solver of binary problems, wrapped to solve many at once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan, together, viewed
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import History
from stream_clf.solvers.problems import Problems


class BinarySolver(Protocol):
    def footprint(self) -> Footprint: ...

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[Any]: ...


@dataclass(frozen=True)
class EachProblem:
    """Solves every binary problem, with each read of a chunk shared by all."""

    solver: BinarySolver
    problems: Problems

    def footprint(self) -> Footprint:
        return self.solver.footprint() * len(self.problems)

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[list[Any]]:
        """`start` has a column for each problem."""
        plans = []
        for number in range(len(self.problems)):
            own = None if start is None else start[:, [number]]
            plan = self.solver.solve(own, checkpoint / number)
            if self.problems.multilabel or self.problems.n_classes > 2:
                plan = viewed(plan, functools.partial(self.problems.view, number))
            plans.append(plan)
        return together(plans)


def joint_history(histories: Sequence[History]) -> History:
    """Of problems solved side by side: the sum of their objectives, and the largest of the rest."""
    histories = [history for history in histories if history]
    joint = []
    for step in range(max(map(len, histories), default=0)):
        entries = [history[min(step, len(history) - 1)] for history in histories]
        largest = {key: max(entry[key] for entry in entries) for key in entries[0]}
        joint.append({**largest, "objective": sum(entry["objective"] for entry in entries)})
    return joint
