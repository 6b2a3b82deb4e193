"""The warnings that follow an online fit: of ill-scaled columns, and of a useless model."""

import warnings
from typing import Any

from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, summarise, together
from stream_clf.engine.row_orders import RowOrder
from stream_clf.errors import DataWarning
from stream_clf.solvers.column_statistics import spot_statistics
from stream_clf.solvers.online import Epochs, MeanLoss, Online

_NO_GAIN = 0.998  # of a constant's loss
_MOST_CHECKED_COLUMNS = 4096  # wider rows are words or hashes, which share a scale


def with_scale_check(epochs: Plan[Epochs], schema: Schema, order: RowOrder) -> Plan[Epochs]:
    """Run the epochs. The first, which reads in this order, also serves to compare the columns."""
    if schema.n_features > _MOST_CHECKED_COLUMNS:
        return (yield from epochs)
    plans: list[Plan[Any]] = [epochs, spot_statistics(schema.n_features, order)]
    result, statistics = yield from together(plans)
    if (column := statistics.dominant()) is not None:
        warnings.warn(
            f"The column {schema.name_of(column)!r} is on a far larger scale than most, which "
            "leaves the steps too short to learn them. Standardise the columns (--standardize).",
            DataWarning,
            stacklevel=2,
        )
    assert isinstance(result, Epochs)
    return result


def compare_with_constant(title: str, online: Online, epochs: Epochs) -> Plan[None]:
    """Warn if the model is no better on its training data than one that ignores X."""
    # The running loss is that of noisy iterates, and on sorted labels it is low although the
    # model is useless. So a suspicion is checked on the result, in a pass of its own.
    constant = online.constant_loss(epochs.learner)
    suspect = epochs.history[-1]["loss"] > _NO_GAIN * constant or not online.shuffle
    if not (constant > 0 and suspect):
        return
    measure = MeanLoss(online.loss, online.problems, *epochs.learner.parameters())
    loss = measure.mean((yield from summarise(measure, "training loss")))
    if loss > _NO_GAIN * constant:
        worse = loss > 1.02 * constant
        change = "raise alpha or max_iter" if worse else "lower alpha"
        remedy = f"Standardise the columns (--standardize), or {change}."
        warnings.warn(
            f"{title} is {'worse' if worse else 'no better'} than a constant on its training "
            f"data: its loss is {loss:.4g}, against {constant:.4g}. "
            + (remedy if online.shuffle else "If the rows are sorted, use shuffle=True."),
            DataWarning,
            stacklevel=2,
        )
