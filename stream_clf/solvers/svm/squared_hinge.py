"""The SVM with the squared hinge, which is smooth, and so is solved as a likelihood is."""

import functools
from dataclasses import replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Listing, Plan, summarise
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.likelihood.fit import Likelihood
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.smooth.row_terms import score_tiles
from stream_clf.solvers.solution import Solution


class SquaredMargin(Likelihood):
    """Its history is in the units of the stacks and of the hinge: C times the loss."""

    def adopt(self, solution: Solution) -> Solution:
        return solution

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        solution = yield from super().solve(start, checkpoint, spent)
        history = [
            {**entry, "objective": value / self.l2, "gap": entry["gap"] / value}
            for entry in solution.history
            for value in [max(entry["objective"], 1e-300)]
        ]
        return replace(solution, history=history)


def find_support(problems: Problems, coef: Array, intercept: Array) -> Plan[Array]:
    """The rows that lie inside the margin of any problem."""
    inside = functools.partial(_find_inside, problems, coef.T.copy(), intercept)
    return np.sort(np.concatenate((yield from summarise(Listing(inside), "support vectors"))))


def _find_inside(problems: Problems, w: Array, intercept: Array, chunk: Chunk) -> Array:
    inside = []
    for tile in score_tiles(chunk, len(problems)):
        signs = problems.signs(tile.labels)
        margins = signs * (product(tile.rows, w) + intercept)
        inside.append(((margins < 1) & (signs != 0)).any(axis=1))
    ids: Array = chunk.ids[np.concatenate(inside) & (chunk.row_weights > 0)]
    return ids
