"""Choosing the knots, the pairs and the smoothness, all on the sample.

The variance of each part of each prior maximises the marginal likelihood, so a term without
evidence shrinks to 0. Pairs are ranked by their Bayes factor on the residuals, and added in rounds.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive import basis
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.hessian import MOST_CORE_LEVELS
from stream_clf.solvers.additive.observations import design_effects
from stream_clf.solvers.additive.pairs import pair_evidence
from stream_clf.solvers.additive.sample import StratifiedSample
from stream_clf.solvers.additive.smoothing import NO_FIT, SampleFit, SampleProblem
from stream_clf.solvers.additive.tables import Axis, Tables

# Limits on the number of coefficients, since factoring the Hessian takes cubic time.
_OF_NUMBERS, _IN_ALL, _LEAST_FOR_PAIRS = 900, 2400, 600
_FEWEST_KNOTS, _MOST_KNOTS = 3, 128
_PAIR_KNOTS, _PAIR_LEVELS = 12, 16
_MOST_PAIRED_INPUTS, _MOST_PAIRS = 100, 100
_PAIR_ROUNDS = 2  # strong pairs hide weaker ones


@dataclass(frozen=True)
class Specification:
    """The terms that the user asks for.

    `n_levels` is 0 for an input that is a number. `pairs` is "auto", a count or a list. `monotone`
    gives some inputs a direction, 1 or -1.
    """

    n_levels: Sequence[int]
    pairs: str | int | Sequence[tuple[int, int]]
    monotone: Mapping[int, int]

    def n_knots(self, weight: float) -> int:
        share = _OF_NUMBERS // max(self.n_levels.count(0), 1)
        return int(np.clip(min(share, 2 * weight**0.4), _FEWEST_KNOTS, _MOST_KNOTS))

    def most_coefficients(self) -> int:
        """In the core of the Hessian. Further levels have only its diagonal."""
        levels = min(sum(self.n_levels), MOST_CORE_LEVELS) + len(self.n_levels)
        curves = 1 + levels + self.n_levels.count(0) * self.n_knots(math.inf)
        largest = max(min(max(self.n_levels), _PAIR_LEVELS) + 1, 9) ** 2
        if not isinstance(self.pairs, str):
            return curves + largest * (
                self.pairs if isinstance(self.pairs, int) else len(self.pairs)
            )
        room = max(_IN_ALL - curves, _LEAST_FOR_PAIRS)
        return curves + min(room, largest * math.comb(len(self.n_levels), 2))


class Structure(NamedTuple):
    """The terms, where the sample's rows lie on the axes, and a fit of each binary problem."""

    design: Design
    rows: Located
    estimates: list[SampleFit]
    design_effects: list[Array]


def find_structure(
    sample: StratifiedSample, spec: Specification, positives: Sequence[int], threads: TaskThreads
) -> Structure:
    """`positives` has the class that each problem tells from the others."""
    n_inputs, groups = len(spec.n_levels), sample.group_numbers
    axes, masses = _axes_and_masses(sample, spec)
    rows = Tables(axes, []).locate(sample.values)
    directions = [0, *(spec.monotone.get(number, 0) for number in range(n_inputs))]
    bases = list(map(basis.curve_basis, axes, masses, directions))
    marginals = {
        a: basis.marginal_basis(axes[a], masses[a]) for a in range(n_inputs + 1, len(axes))
    }
    terms: list[tuple[int, ...]] = [(axis,) for axis in range(n_inputs + 1)]
    numbers, inner = range(len(positives)), threads if len(positives) == 1 else TaskThreads(1)

    def problem(number: int) -> SampleProblem:
        own = sample.targets == positives[number]
        return SampleProblem(design, rows, own, sample.weights_against(own), inner)

    def effects(number: int, terms: Sequence[tuple[int, ...]]) -> Array:
        return design_effects(terms, rows, problem(number).weights, pilots[number], groups)

    def smooth(number: int) -> SampleFit:
        return problem(number).smooth(estimates[number], effects(number, terms))

    def add(pairs: Sequence[tuple[int, int]]) -> Design:
        terms.extend(pairs)
        bases.extend(basis.surface_basis(marginals[a], marginals[b]) for a, b in pairs)
        return Design(Tables(axes, list(terms)), list(bases))

    listed = [] if isinstance(spec.pairs, str | int) else spec.pairs
    design = add([(n_inputs + 1 + a, n_inputs + 1 + b) for a, b in listed])
    pilots = threads.map(lambda number: problem(number).pilot_errors(groups), numbers)
    estimates = [NO_FIT] * len(positives)
    estimates = threads.map(smooth, numbers)
    candidates = [] if listed or not spec.pairs else _candidates(design, estimates, masses, spec)
    for later in reversed(range(_PAIR_ROUNDS if candidates else 0)):
        evidence = np.zeros(len(candidates))
        for number, estimate in enumerate(estimates):
            row_terms = (
                *problem(number).terms(estimate.coefficients)[1:],
                effects(number, candidates),
            )
            evidence += pair_evidence(axes, marginals, candidates, rows, *row_terms, threads).clip(
                0
            )
        order = np.argsort(-evidence.round(6), kind="stable")
        most = spec.pairs if isinstance(spec.pairs, int) else _MOST_PAIRS
        n_taken = (most - len(terms) + n_inputs + 1 + later) // (1 + later)
        if spec.pairs == "auto":
            sizes = [
                len(basis.surface_orders(*(marginals[a] for a in candidates[n]))[1]) for n in order
            ]
            beyond = max(sum(spec.n_levels) - MOST_CORE_LEVELS, 0)
            room = (spec.most_coefficients() - design.size + beyond) / (1 + later / 2)
            least = len(positives) + 1 + math.log(max(len(candidates), 1)) / 2
            n_taken = min(
                n_taken, int(np.sum((np.cumsum(sizes) <= room) & (evidence[order] > least)))
            )
        if not len(order[:n_taken]):
            break
        design = add([candidates[n] for n in order[:n_taken]])
        candidates = [candidates[n] for n in sorted(order[n_taken:])]
        estimates = threads.map(smooth, numbers)
    return Structure(design, rows, estimates, [effects(number, terms) for number in numbers])


def _axes_and_masses(
    sample: StratifiedSample, spec: Specification
) -> tuple[list[Axis], list[Array]]:
    """The intercept's axis, one for each input's curve, and a coarser one for each input's pairs.

    The masses are the weights in their cells.
    """
    values, weights = sample.values, sample.weights
    if not sample.is_whole:  # then it may lack a rare value, which needs a cell all the same
        values = np.hstack([values, sample.extremes])
        weights = np.append(weights, np.ones(sample.extremes.shape[1]))
    n_knots, fine, coarse = spec.n_knots(weights.sum()), [], []
    for number, (own, n_levels) in enumerate(zip(values, spec.n_levels, strict=True)):
        if n_levels:
            known = ~np.isnan(own)
            counts = np.bincount(own[known].astype(int), weights[known], n_levels)
            commonest = np.argsort(-counts, kind="stable")[:_PAIR_LEVELS]
            fine.append(Axis(number, np.arange(float(n_levels)), True))
            coarse.append(Axis(number, np.sort(commonest).astype(float), True))
        else:
            fine.append(Axis(number, basis.knots_for(own, weights, n_knots), False))
            coarse.append(Axis(number, basis.knots_for(own, weights, _PAIR_KNOTS), False))
    axes = [Axis(0, np.zeros(0), True), *fine, *coarse]
    each = (Tables([axis], [(0,)]) for axis in axes)
    return axes, [tables.sums(tables.locate(values), weights) for tables in each]


def _candidates(
    design: Design, estimates: Sequence[SampleFit], masses: Sequence[Array], spec: Specification
) -> list[tuple[int, int]]:
    """Pairs among the inputs with the strongest curves. A surface could undo a monotone one."""
    n_inputs = len(spec.n_levels)
    squares = sum(design.expand(estimate.coefficients) ** 2 for estimate in estimates)
    strengths = [
        masses[t] @ np.asarray(squares)[design.tables.runs[t]] for t in range(1, n_inputs + 1)
    ]
    free = [n for n in np.argsort(strengths)[::-1].tolist() if not spec.monotone.get(n)]
    return list(
        itertools.combinations(sorted(n_inputs + 1 + n for n in free[:_MOST_PAIRED_INPUTS]), 2)
    )
