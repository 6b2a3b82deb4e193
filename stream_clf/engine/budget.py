"""Dividing the memory budget among the model, the running tasks and the kept chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stream_clf.engine.config import settings
from stream_clf.errors import BudgetError
from stream_clf.flags import with_option_names
from stream_clf.wording import format_bytes

# A model may always take this much, so that a tiny budget only means that no chunk is kept.
_MODEL_FLOOR = 128 * 2**20


@dataclass(frozen=True)
class Footprint:
    """The bytes that a plan needs besides the rows.

    `model` is held for the whole fit: parameters, solver history, the finished attributes.
    `task` is one summary, with the scratch space that making it takes.
    `shuffles` sets room aside for the buffers of a shuffled row order.
    """

    model: int = 0
    task: int = 0
    shuffles: bool = False

    def __add__(self, other: "Footprint") -> "Footprint":
        shuffles = self.shuffles or other.shuffles
        return Footprint(self.model + other.model, self.task + other.task, shuffles)

    def __or__(self, other: "Footprint") -> "Footprint":
        """Of two plans that run one after the other."""
        sizes = max(self.model, other.model), max(self.task, other.task)
        return Footprint(*sizes, self.shuffles or other.shuffles)

    def __mul__(self, times: int) -> "Footprint":
        return Footprint(self.model * times, self.task * times, self.shuffles)

    @property
    def least(self) -> int:
        return self.model + self.task


def model_allowance() -> int:
    """The most that models may take together."""
    return max(settings().memory, _MODEL_FLOOR)


def holding_allowance() -> int:
    """The most that a frame's rows may take in memory, raw or encoded. Both may be held at once."""
    return settings().memory // 4


def require(footprint: Footprint, what: str, remedy: str) -> None:
    """Refuse, before any data is read, work that cannot fit."""
    if footprint.least > model_allowance():
        raise BudgetError(
            f"{what} needs {format_bytes(footprint.least)}, and the memory budget is "
            f"{format_bytes(settings().memory)}. {with_option_names(remedy)}, or raise "
            f"{with_option_names('--memory')}."
        )


def summaries_alive(n_runs: int, threads: int) -> int:
    """The most summaries in memory: one per task, one per level of merges, and a merge's result."""
    if n_runs == 1:
        return 1
    return min(n_runs, threads + math.ceil(math.log2(n_runs))) + 1


def spread_within(sizes: Sequence[int], room: int) -> frozenset[int]:
    """A fixed set of items that fits the room, spread evenly so that tasks take equally long.

    It is fixed because a least-recently-used cache never hits on a cyclic scan.
    """
    share = max(room, 0) / max(sum(sizes), 1)
    chosen, credit = set(), 0.0
    for index, size in enumerate(sizes):
        credit += share * size
        if size <= credit:
            chosen.add(index)
            credit -= size
    return frozenset(chosen)
