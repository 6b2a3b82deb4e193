"""What a solver reports: how it ended, the record of its iterations, and its inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from stream_clf.kernels.rows import Array

Outcome: TypeAlias = Literal[
    "converged", "max_iter", "stalled", "unproved", "separated", "not separable"
]
# An entry for each iteration, with at least "passes" so far and the "objective".
History: TypeAlias = list[dict[str, float]]


@dataclass(frozen=True)
class Inference:
    """The arrays are shaped like theta, in the columns' own units.

    For softmax they describe each class's difference from the first. They are None where the
    fit measured no Hessian, or had an L1 term. With `n_groups`, the errors are clustered.
    """

    log_likelihood: float
    n_parameters: int
    std_err: Array | None = None
    aliased: Array | None = None
    separated: Array | None = None
    n_groups: int | None = None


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
