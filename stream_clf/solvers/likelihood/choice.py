"""Which solver fits a likelihood, and what it may take of the memory.

Newton's method needs the fewest passes, and gives standard errors. It is taken wherever its
Hessian fits the memory and repays its cost. L-BFGS takes the rest, and divides the memory among

1. its preconditioner: the Hessian's block for each score if those fit, and else the diagonal;
2. the steps that it remembers;
3. Newton's method on as many columns as there is still room for, to prove its result.
"""

import math
from dataclasses import dataclass
from typing import Literal

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.row_orders import AnyOrder, Sample
from stream_clf.solvers.column_statistics import sample_of
from stream_clf.solvers.smooth.curvature import GRAM_ROWS
from stream_clf.solvers.smooth.row_terms import TILE_SCORES

MOST_FOR_HESSIAN = 2048  # parameters
_CHEAP_HESSIAN = 10**8  # rows x parameters^2 that take no longer than the rest of a pass
_SAMPLE_ROWS_PER_PARAMETER = 800  # at most, for the start of Newton's method
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 3, 10, 30  # that L-BFGS remembers


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What the choice rests on. `copies` such problems are solved at once, and share the memory."""

    n_rows: int
    n_features: int
    n_scores: int = 1
    l2: float
    l1: float = 0.0
    solver: str = "auto"
    copies: int = 1

    @property
    def size(self) -> int:
        """The number of parameters."""
        return (self.n_features + 1) * self.n_scores

    @property
    def hessian_work(self) -> int:
        return self.n_rows * self.size**2

    @property
    def has_cheap_hessian(self) -> bool:
        """Factoring it costs as much as summing a row for each parameter."""
        return self.hessian_work + self.size**3 <= _CHEAP_HESSIAN

    @property
    def unpenalised(self) -> bool:
        return self.l1 == self.l2 == 0


@dataclass(frozen=True, kw_only=True)
class Choice:
    """How one problem is solved.

    Attributes
    ----------
    preconditioner
        The measured curvature that scales a step: the whole Hessian, the block of each score, or
        the diagonal.
    cheap_hessian
        The data is so small that Newton's method takes a Hessian in every pass, and needs no start
        from a sample. It also follows L-BFGS then, to give standard errors.
    sample
        The rows of the column statistics, and of the start of Newton's method.
    remembered_steps
        By L-BFGS.
    start_iterations
        Of L-BFGS, which give Newton's method a start where the rows are too few for a sample.
    most_columns
        How many columns Newton's method may take, or -1 if not even the intercepts fit.
    footprint
        The memory of one problem.
    """

    solver: Literal["irls", "lbfgs"]
    preconditioner: Literal["hessian", "blocks", "diagonal"]
    cheap_hessian: bool
    sample: Sample | AnyOrder
    remembered_steps: int
    start_iterations: int = 0
    most_columns: int
    footprint: Footprint


def choose_solver(problem: Shape) -> Choice:
    room = model_allowance() // problem.copies - _scores_footprint(problem).least
    if problem.solver == "irls" or (problem.solver == "auto" and _suits_newton(problem, room)):
        return _choose_newton(problem)
    return _choose_lbfgs(problem, room)


def _suits_newton(problem: Shape, room: int) -> bool:
    """A softmax Hessian is a Gram matrix for each pair of classes. A penalty lets L-BFGS win."""
    fits = problem.size <= MOST_FOR_HESSIAN and _newton_footprint(problem.size).least <= room
    affordable = _is_affordable(problem.hessian_work)
    return fits and (problem.n_scores == 1 or problem.unpenalised or affordable)


def _is_affordable(work: int) -> bool:
    """Whether summing Hessians takes no longer than factoring the largest: about a second."""
    return work <= MOST_FOR_HESSIAN**3


def _choose_newton(problem: Shape) -> Choice:
    # A start from fewer rows is too far off, and one from more costs as much as it saves.
    rows = max(problem.n_rows // 8, 40 * problem.size)
    # A Hessian costs a gradient for every ten parameters or so, and a start by L-BFGS spares some.
    is_costly = problem.size / 10 > _MOST_STEPS and not problem.has_cheap_hessian
    return Choice(
        solver="irls",
        remembered_steps=_MOST_STEPS,
        start_iterations=_MOST_STEPS if is_costly and problem.l2 else 0,
        preconditioner="hessian",
        cheap_hessian=problem.has_cheap_hessian,
        sample=sample_of(problem.n_rows, min(rows, _SAMPLE_ROWS_PER_PARAMETER * problem.size)),
        most_columns=problem.n_features,
        footprint=_newton_footprint(problem.size) + _scores_footprint(problem),
    )


def _choose_lbfgs(problem: Shape, room: int) -> Choice:
    blocks = _block_bytes(problem, room)
    steps = _count_steps(problem, room)
    lbfgs = _lbfgs_footprint(problem, steps, blocks)
    exact = _count_exact(problem, room - lbfgs.least)
    return Choice(
        solver="lbfgs",
        preconditioner="blocks" if blocks else "diagonal",
        cheap_hessian=problem.has_cheap_hessian and exact == problem.size,
        sample=sample_of(problem.n_rows),
        remembered_steps=steps,
        most_columns=exact // problem.n_scores - 1,
        footprint=lbfgs + _newton_footprint(exact) + _scores_footprint(problem),
    )


def hessians_are_costly(problem: Shape) -> bool:
    """Whether those of all the copies together take long, and are too large to count as one."""
    work = problem.copies * problem.hessian_work
    return not _is_affordable(work) and problem.copies * problem.size > MOST_FOR_HESSIAN


def _block_bytes(problem: Shape, room: int) -> int:
    """The size of the Hessian's blocks, or 0 if only its diagonal can be measured."""
    n_bytes = 8 * problem.n_scores * (problem.n_features + 1) ** 2
    long_tiles = TILE_SCORES // problem.n_scores >= GRAM_ROWS
    narrow = problem.n_features <= MOST_FOR_HESSIAN
    return n_bytes if narrow and long_tiles and n_bytes <= room / 8 else 0


def count_block_rows(problem: Shape) -> float:
    """Enough to fix a block, and more while they cost no more than a few gradients."""
    rows = max(4 * problem.n_features, 5 * problem.n_rows / problem.n_features, 2000)
    return rows if rows < problem.n_rows else math.inf


def count_remembered(size: int) -> int:
    """How many steps of this size L-BFGS should remember. Long ones are slow to recall."""
    return min(max(2 * TILE_SCORES // size, _USUAL_STEPS), _MOST_STEPS)


def _count_steps(problem: Shape, room: int) -> int:
    """As many of those as fit half of the room."""
    fixed = _lbfgs_footprint(problem, 0, 0).least
    fitting = (room // 2 - fixed) // (_lbfgs_footprint(problem, 1, 0).least - fixed)
    return max(_FEWEST_STEPS, min(fitting, count_remembered(problem.size)))


def _count_exact(problem: Shape, room: int) -> int:
    """How many parameters Newton's method may take for the proof.

    It needs the intercepts, and without a penalty every column. Those that it may need besides get
    a quarter of the room, since that is taken from the chunks that are kept. Its memory grows with
    the square, so a quarter holds half as many.
    """
    fitting = math.isqrt(max(room, 0) // _newton_footprint(1).least)
    needed = problem.size if problem.unpenalised or problem.has_cheap_hessian else problem.n_scores
    spare = min(problem.size, MOST_FOR_HESSIAN, fitting // 2)
    count = max(needed if needed <= fitting else 0, spare)
    return count - count % problem.n_scores


def _newton_footprint(size: int) -> Footprint:
    return Footprint(model=6 * 8 * size**2, task=2 * 8 * size**2)


def _lbfgs_footprint(problem: Shape, steps: int, blocks: int) -> Footprint:
    """A step is two vectors. With an L1 term it is copied for the weights that may move."""
    vector, per_step = 8 * problem.size, 4 if problem.l1 else 2
    return Footprint((per_step * steps + 10) * vector + 3 * blocks, 4 * vector + blocks * 3 // 2)


def _scores_footprint(problem: Shape) -> Footprint:
    """A softmax holds a tile's scores, probabilities, slopes and their changes."""
    tile = min(TILE_SCORES, problem.n_rows * problem.n_scores)
    return Footprint(task=8 * 8 * tile if problem.n_scores > 1 else 0)
