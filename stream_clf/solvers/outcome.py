"""How a solver ended, and the record of its iterations."""

from typing import Literal, TypeAlias

Outcome: TypeAlias = Literal[
    "converged", "max_iter", "stalled", "unproved", "separated", "not separable"
]
# An entry for each iteration, with at least "passes" so far and the "objective".
History: TypeAlias = list[dict[str, float]]


def later(history: History, passes: int) -> History:
    """The history of a solver that began after this many passes."""
    return [{**entry, "passes": entry["passes"] + passes} for entry in history]
