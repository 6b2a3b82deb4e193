"""How much evidence rows are, given their weights, their copies and their groups.

Smoothness is chosen by evidence, so a row that passes for many observations is fitted as signal.
"""

from collections.abc import Sequence

import numpy as np

from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.copies import find_originals, hash_rows, lists_counts


def weigh_observations(values: Array, targets: Array, weights: Array) -> tuple[float, Array]:
    """The weight that stands for one observation, and the weights with the heaviest trimmed.

    In a table of counts that unit is 1. Otherwise a row, with its copies, is one observation, and
    the unit makes the weights sum to Kish's effective number of them.
    """
    hashes = hash_rows(values)
    if (weights % 1 == 0).all() and lists_counts(hashes, targets, weights):
        return 1.0, weights
    observations = find_originals(values, hashes, targets)
    totals = np.bincount(observations, weights)
    ranked = np.sort(totals[totals > 0])
    most = ranked[-1 - int(np.log(len(ranked)))]  # the few heaviest have no say in the unit
    shares = np.minimum(ranked, most) / most  # whose squares cannot overflow
    trimmed = weights * (most / np.maximum(totals[observations], most))
    return float(most * (shares @ shares) / shares.sum()), trimmed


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
