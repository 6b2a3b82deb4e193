"""Which solver fits a likelihood, with which preconditioner, and from which start."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.workers import active_client
from stream_clf.kernels.losses import Logistic
from stream_clf.solvers.dual.ascent import ascent_footprint
from stream_clf.solvers.smooth.curvature import GRAM_ROWS
from stream_clf.solvers.smooth.row_terms import TILE_SCORES

if TYPE_CHECKING:
    from stream_clf.solvers.likelihood.fit import Likelihood

_MOST_FOR_HESSIAN = 2048  # parameters
_CHEAP_HESSIAN = 10**8  # rows x parameters^2
_LEAST_ONLINE_ROWS = 5_000


@dataclass(frozen=True)
class Choice:
    """How one problem is solved.

    Attributes
    ----------
    preconditioner
        The measured curvature that scales a step: the whole Hessian, the block of each score, or
        the diagonal.
    start
        Zero weights, the optimum of a sample of the rows, or one epoch of SGD.
    cheap_hessian
        The data is so small that Newton's method takes a Hessian in every pass. It also follows
        L-BFGS then, to give standard errors.
    memory
        How many steps L-BFGS remembers.
    most_columns
        How many columns Newton's method may take to prove the result of L-BFGS, or -1 if not even
        the intercepts fit.
    footprint
        The memory of one problem.
    tries_dual
        Dual ascent goes first, if the columns' statistics suit it and there is no warm start.
    """

    solver: Literal["irls", "lbfgs"]
    preconditioner: Literal["hessian", "blocks", "diagonal"]
    start: Literal["zero", "sample", "online"]
    cheap_hessian: bool
    memory: int
    most_columns: int
    footprint: Footprint
    tries_dual: bool = False


def choose_solver(problem: "Likelihood") -> Choice:
    """Take the most exact curvature that fits the memory and repays its cost."""
    size, room = problem.size, model_allowance() // problem.copies
    work = problem.n_rows * size**2
    cheap = work <= _CHEAP_HESSIAN and size <= 256

    # A tile's scores, probabilities, slopes and their changes.
    tile = min(TILE_SCORES, problem.n_rows * problem.n_scores)
    scores = Footprint(task=8 * 8 * tile * (problem.n_scores > 1))
    newton = _newton_footprint(size) + scores
    # A softmax Hessian is a Gram matrix for each pair of classes, and rarely repays them.
    repays = problem.n_scores == 1 or problem.unpenalised or work <= 100 * _CHEAP_HESSIAN
    suits_newton = repays and size <= _MOST_FOR_HESSIAN and newton.least <= room
    if problem.solver == "irls" or (problem.solver == "auto" and suits_newton):
        start: Literal["zero", "sample"] = "zero" if cheap else "sample"
        return Choice("irls", "hessian", start, cheap, 0, problem.n_features, newton)

    blocks = 8 * problem.n_scores * (problem.n_features + 1) ** 2
    long_tiles = TILE_SCORES // problem.n_scores >= GRAM_ROWS
    if problem.n_features > _MOST_FOR_HESSIAN or 8 * blocks > room or not long_tiles:
        blocks = 0
    # On wide data one shuffled epoch gains as much as a dozen passes of L-BFGS.
    suits_sgd = problem.loss is not None and not problem.l1
    online = suits_sgd and not blocks and problem.n_rows >= _LEAST_ONLINE_ROWS
    # It remembers as many steps as fit, and fewer where they are long.
    vector, per_step = 8 * size, 4 if problem.l1 else 2
    memory = max(3, min((room // (2 * vector) - 12) // per_step, 30 if size < 20_000 else 10))
    model, task = (per_step * memory + 10) * vector + 3 * blocks, 4 * vector + blocks * 3 // 2
    # The proof needs the intercepts, and without a penalty every column. Those that it may need
    # besides get a small share of the memory, since that is taken from the chunks that are kept.
    needed = size if problem.unpenalised or cheap else problem.n_scores
    fitting = math.isqrt(max(room - model - task - scores.least, 0) // _newton_footprint(1).least)
    exact = max(needed if needed <= fitting else 0, min(size, _MOST_FOR_HESSIAN, fitting // 2))
    exact -= exact % problem.n_scores
    footprint = Footprint(model, task, shuffles=online) + _newton_footprint(exact) + scores
    ascent = ascent_footprint(problem.n_rows, problem.n_features, problem.n_lanes)
    dual = online and _has_dual(problem) and 2 * ascent.least <= room - footprint.least
    return Choice(
        "lbfgs",
        "blocks" if blocks else "diagonal",
        "online" if online else "zero",
        cheap and exact == size,
        memory,
        exact // problem.n_scores - 1,
        footprint + ascent if dual else footprint,
        dual,
    )


def _has_dual(problem: "Likelihood") -> bool:
    """Its epochs run on one machine, so a cluster keeps a solver that spreads over the workers."""
    plain = isinstance(problem.loss, Logistic) and problem.l2 > 0 and not problem.left_out
    return plain and problem.solver == "auto" and active_client() is None


def _newton_footprint(size: int) -> Footprint:
    return Footprint(model=6 * 8 * size**2, task=2 * 8 * size**2)
