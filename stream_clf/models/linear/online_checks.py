"""The checks after an online fit: for badly scaled columns, too few epochs or a useless model."""

import warnings

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, alongside
from stream_clf.engine.row_orders import BUFFER_ROWS, RowOrder
from stream_clf.errors import DataWarning
from stream_clf.flags import with_option_names
from stream_clf.models.units import Numbers
from stream_clf.solvers.column_statistics import thinned_statistics
from stream_clf.solvers.online.column_steps import NARROW, SAMPLE_ROWS
from stream_clf.solvers.online.epochs import Epochs, Online
from stream_clf.solvers.online.learner import OnlineState

_NO_GAIN = 0.998  # of a constant's loss
_MUCH_GAIN = 0.05  # of a constant's loss
_TREND_EPOCHS = 5


def with_scale_check(epochs: Plan[Epochs], schema: Schema, order: RowOrder) -> Plan[Epochs]:
    """Run the epochs. The first, which reads in this order, also serves to compare the columns."""
    if schema.n_features > NARROW or Numbers.of(schema):
        return (yield from epochs)
    thinning = -(-min(schema.n_rows, BUFFER_ROWS) // SAMPLE_ROWS)
    reducer = thinned_statistics(schema.n_features, thinning)
    result, statistics = yield from alongside(epochs, lambda _: reducer, order)
    if (column := statistics.dominant()) is not None:
        warnings.warn(
            f"The column {schema.name_of(column)!r} is on a far larger scale than most, which "
            "leaves the steps too short to learn them. Standardise the columns "
            f"({with_option_names('--standardize')}).",
            DataWarning,
            stacklevel=2,
        )
    return result


def has_levelled_off(online: Online, epochs: Epochs, loss: float | None = None) -> bool:
    """Whether an epoch now changes the fit by less than another sample of the rows would.

    That is a standard error, and the variance of a row's loss or mistake is about its mean.
    Where the result's `loss` is below the running one, that much of the change was only noise
    dying down. A perceptron must also make fewer mistakes than a constant.
    """
    scalars, history = epochs.learner.scalars, epochs.history
    if len(history) <= _TREND_EPOCHS:
        return False
    measure = "mistakes" if online.rule.rate else "objective"
    earlier, last = history[-1 - _TREND_EPOCHS][measure], history[-1][measure]
    error = np.sqrt(last * len(history) / (scalars["rows"].mean() * online.shards))
    share = epochs.learner.positive_shares()
    lately = np.mean([entry["mistakes"] for entry in history[-_TREND_EPOCHS:]])
    if online.rule.rate and lately + error > np.minimum(share, 1 - share).mean():
        return False
    noise = 0.0 if loss is None else max(history[-1]["loss"] - loss, 0.0)
    return bool(abs(earlier - last) <= _TREND_EPOCHS * error + noise)


def warn_of_swamped_columns(online: Online, learner: OnlineState, schema: Schema) -> None:
    """Warn of useful columns whose scale is so small that the penalty suppresses them."""
    if learner.steps.shared or Numbers.of(schema):
        return
    # At the optimum the loss has the slope -alpha w, and a curvature of about the variance / 4.
    alpha, curvatures = online.rule.alpha, learner.steps.deviations**2 / 4
    slopes = alpha * learner.parameters(online.rule.radius)[0]
    gains = np.einsum("jp,jp->j", slopes, slopes) / (2 * len(online.problems))
    small = (curvatures > 0) & (curvatures < min(alpha, 1e-2 * curvatures.max()))
    swamped = small & (gains > _MUCH_GAIN * online.constant_loss(learner) * curvatures)
    if names := [schema.name_of(j) for j in np.flatnonzero(swamped).tolist()]:
        warnings.warn(
            f"The penalty swamps {listed(names)}, whose scale is tiny beside that of other "
            "columns. Lower alpha, or standardise the columns "
            f"({with_option_names('--standardize')}).",
            DataWarning,
            stacklevel=2,
        )


def may_be_useless(online: Online, epochs: Epochs) -> bool:
    """Whether to measure the final loss. The running one is noisy, and misleads on sorted rows."""
    constant = online.constant_loss(epochs.learner)
    return epochs.history[-1]["loss"] > _NO_GAIN * constant or not online.shuffle


def is_no_gain(online: Online, learner: OnlineState, loss: float | None) -> bool:
    return loss is not None and loss > _NO_GAIN * online.constant_loss(learner) > 0


def compare_with_constant(title: str, online: Online, learner: OnlineState, loss: float) -> bool:
    """Warn if the training loss is no better than a constant's. Returns whether it is worse."""
    constant = online.constant_loss(learner)
    worse = loss > 1.02 * constant > 0
    if is_no_gain(online, learner, loss):
        remedy = "Raise alpha or max_iter." if worse else "Lower alpha."
        warnings.warn(
            f"{title} is {'worse' if worse else 'no better'} than a constant on its training "
            f"data: its loss is {loss:.4g}, against {constant:.4g}. "
            + (remedy if online.shuffle else "If the rows are sorted, use shuffle=True."),
            DataWarning,
            stacklevel=2,
        )
    return worse
