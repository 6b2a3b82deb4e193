"""How much evidence rows are, given their weights, their copies and their groups.

Smoothness is chosen by evidence, so a row that passes for many observations is fitted as signal.
"""

from collections.abc import Sequence

import numpy as np

from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.stats.moments import ratio

_TRIMMED = 8  # so many of the heaviest observations have no say in the unit
_MOST_COPIES = 32  # times what is usual in its class: a row that comes more often is a common case


def weigh_observations(values: Array, targets: Array, weights: Array) -> tuple[float, Array]:
    """The weight that stands for one observation, and the weights with the heaviest trimmed.

    In a table of counts that unit is 1. Otherwise a row, with its copies, is one observation, and
    the unit makes the weights sum to Kish's effective number of them.
    """
    cases = _number_cases(values)
    n_rows = np.bincount(cases)
    n_classes = targets.max() + 1
    outcomes, repeats = np.unique(cases * n_classes + targets, return_counts=True)
    owners, labels = np.divmod(outcomes, n_classes)
    n_labels = np.bincount(owners)
    # A table of counts lists a case once for each label. Drawn rows are so even at most by half.
    even = (n_labels > 1) & (np.bincount(owners, repeats**2) * n_labels == n_rows**2)
    listed = even.sum() > 0.75 * (n_rows > 1).sum() and weights @ even[cases] > weights.sum() / 20
    if listed and (weights % 1 == 0).all():
        return 1.0, weights
    usual = np.exp(ratio(np.bincount(labels, np.log(repeats)), np.bincount(labels)))
    copied = n_rows > 1
    copied[owners[repeats > _MOST_COPIES * usual[labels]]] = False
    if copied.any():
        copied[cases[_expected_repeats(values) >= 1]] = False
        # Rows that are equal by chance would often differ in their labels.
        copied &= (n_labels == 1) & (np.sum(copied & (n_labels > 1)) < copied.sum() / 20)
    observations = np.where(copied[cases], cases, len(n_rows) + np.arange(len(cases)))
    totals = np.bincount(observations, weights)
    ranked = np.sort(totals[totals > 0])
    most = ranked[-1 - min(_TRIMMED, len(ranked) // 10)]
    shares = np.minimum(ranked, most) / most  # whose squares cannot overflow
    trimmed = weights * (most / np.maximum(totals[observations], most))
    return float(most * (shares @ shares) / shares.sum()), trimmed


def _number_cases(values: Array) -> Array:
    """A number for each row, which rows with equal inputs share."""
    rows = np.ascontiguousarray(values.T)
    return np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]


def _expected_repeats(values: Array) -> Array:
    """How often each row would come if the inputs were independent."""
    expected = np.full(values.shape[1], float(values.shape[1]))
    for column in values:
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[places] / len(column)
    return expected


def design_effects(
    terms: Sequence[tuple[int, ...]], rows: Located, weights: Array, errors: Array, groups: Array
) -> Array:
    """For each term, the variance of its gradient over what independent observations would give.

    It is 1 for an input that varies freely within groups, and up to their size for one that does
    not. The slope is along the term's axes, and `errors` are the labels less their probabilities.
    """
    effects = np.ones(len(terms))
    places = {axis: rows.cells[axis] + rows.fractions[axis] for axis in set().union(*terms)}
    for place in places.values():
        place -= np.average(place, weights=weights)
    for number, term in enumerate(terms):
        slopes = errors * np.prod([places[axis] for axis in term], axis=0)
        if independent := weights @ slopes**2:
            effects[number] = np.sum(np.bincount(groups, weights * slopes) ** 2) / independent
    return effects.clip(1)
