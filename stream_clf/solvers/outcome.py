"""How a solver ended, and the record of its iterations."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

Outcome: TypeAlias = Literal[
    "converged", "max_iter", "stalled", "unproved", "separated", "not separable"
]
# An entry for each iteration, with at least "passes" so far and the "objective".
History: TypeAlias = list[dict[str, float]]


def later(history: History, passes: int) -> History:
    """The history of a solver that began after this many passes."""
    return [{**entry, "passes": entry["passes"] + passes} for entry in history]


def joint_history(histories: Sequence[History]) -> History:
    """Of problems solved side by side: the sum of their objectives, and the largest of the rest."""
    histories = [history for history in histories if history]
    if len(histories) <= 1:
        return histories[0] if histories else []
    joint, length = {}, max(map(len, histories))
    for key in histories[0][0]:
        columns = [[entry[key] for entry in history] for history in histories]
        table = np.array([column + column[-1:] * (length - len(column)) for column in columns])
        joint[key] = (table.sum if key == "objective" else table.max)(axis=0).tolist()
    return [dict(zip(joint, entry, strict=True)) for entry in zip(*joint.values(), strict=True)]
