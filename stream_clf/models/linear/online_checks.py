"""The checks after an online fit: for too few epochs, swamped columns or a useless model."""

import warnings
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stream_clf.engine.plan import Plan, summarise
from stream_clf.errors import DataWarning
from stream_clf.kernels.rows import Array
from stream_clf.models.far_values import FarCheck
from stream_clf.models.linear.iterative import FittedIterative
from stream_clf.models.units import warn_of_swamped
from stream_clf.solvers.online.epochs import Epochs, MeanLoss, Online
from stream_clf.solvers.online.learner import OnlineState

F = TypeVar("F", bound=FittedIterative)

_NO_GAIN, _WORSE, _MUCH_GAIN = 0.998, 1.02, 0.05  # as shares of a constant's loss
_TREND_EPOCHS = 5


def check_result(fitted: F, online: Online, epochs: Epochs) -> Plan[F]:
    """Give the fit's warnings. A model that is worse than a constant has not converged."""
    method, schema, is_perceptron = fitted.method, fitted.schema, bool(online.rule.rate)
    constant, loss = online.constant_loss(epochs.learner), None
    doubtful = not (fitted.converged or method.tol is None or _has_levelled_off(online, epochs))
    # The running loss is noisy, and misleads on sorted rows.
    may_be_useless = epochs.history[-1]["loss"] > _NO_GAIN * constant or not online.shuffle
    if not is_perceptron and (doubtful or may_be_useless):
        parameters = epochs.learner.parameters(online.rule.radius)
        measure = MeanLoss(online.loss, online.problems, *parameters)
        loss = measure.mean((yield from summarise(measure, "training loss")))
    unconverged = doubtful and not _has_levelled_off(online, epochs, loss)
    is_useless = loss is not None and loss > _NO_GAIN * constant > 0
    if is_useless or (unconverged and is_perceptron):  # a far value in any column may be why
        check = FarCheck.of(method, schema)
        yield from replace(check, numbers=np.arange(schema.n_features)).refuse()
    if unconverged:
        fitted.warn_unconverged(f"after max_iter={method.max_iter} epochs {method.why_unconverged}")
    if not epochs.learner.steps.shared:
        warn_of_swamped("The penalty alpha", schema, _find_swamped(online, epochs.learner))
    if loss is None or not is_useless:
        return fitted
    worse = loss > _WORSE * constant
    remedy = "Raise alpha or max_iter." if worse else "Lower alpha."
    warnings.warn(
        f"{method.title} is {'worse' if worse else 'no better'} than a constant on its training "
        f"data: its loss is {loss:.4g}, against {constant:.4g}. "
        + (remedy if online.shuffle else "If the rows are sorted, use shuffle=True."),
        DataWarning,
        stacklevel=2,
    )
    return replace(fitted, converged=False) if worse else fitted


def _has_levelled_off(online: Online, epochs: Epochs, loss: float | None = None) -> bool:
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


def _find_swamped(online: Online, learner: OnlineState) -> Array:
    """The useful columns whose scale is so small that the penalty suppresses them."""
    # At the optimum the loss has the slope -alpha w, and a curvature of about the variance / 4.
    alpha, curvatures = online.rule.alpha, learner.steps.deviations**2 / 4
    slopes = alpha * learner.parameters(online.rule.radius)[0]
    gains = np.einsum("jp,jp->j", slopes, slopes) / (2 * len(online.problems))
    small = (curvatures > 0) & (curvatures < min(alpha, 1e-2 * curvatures.max()))
    return np.flatnonzero(small & (gains > _MUCH_GAIN * online.constant_loss(learner) * curvatures))
