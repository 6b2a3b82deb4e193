"""Choosing the knots, the pairs and the smoothness, all on the sample.

The variance of each part of each prior maximises the marginal likelihood, so a term without
evidence shrinks to 0. Pairs are ranked by their Bayes factor on the residuals, and added in rounds.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive import basis
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.hessian import CORE_SHARE
from stream_clf.solvers.additive.observations import design_effects
from stream_clf.solvers.additive.pairs import pair_evidence, with_pairs
from stream_clf.solvers.additive.sample import StratifiedSample
from stream_clf.solvers.additive.smoothing import SampleFit, SampleProblem
from stream_clf.solvers.additive.tables import Axis, Tables

_MOST_PAIRS = 100  # among as many inputs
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
        """A table's size sets what a term costs, so a curve's is no larger than a surface's."""
        share = CORE_SHARE // max(self.n_levels.count(0), 1)
        most = min(share, basis.PAIR_KNOTS**2, math.sqrt(weight))
        return max(int(most), 3)  # with fewer it cannot bend

    def most_coefficients(self) -> int:
        """In the core of the Hessian. Further levels have only its diagonal."""
        levels = min(sum(self.n_levels), CORE_SHARE) + len(self.n_levels)
        curves = 1 + levels + self.n_levels.count(0) * self.n_knots(math.inf)
        largest = max(min(max(self.n_levels), basis.PAIR_KNOTS) + 1, basis.PAIR_KNOTS) ** 2
        if not isinstance(self.pairs, str):
            n_pairs = self.pairs if isinstance(self.pairs, int) else len(self.pairs)
            return curves + largest * n_pairs
        room = CORE_SHARE + max(2 * CORE_SHARE - curves, 0)  # and what curves and levels leave
        return curves + min(room, largest * math.comb(len(self.n_levels), 2))

    def choose_pairs(
        self, design: Design, evidence: Array, sizes: Array, n_problems: int, n_later: int
    ) -> Array:
        """The best candidates, given their coefficients' numbers. Later rounds are left a share."""
        order = np.argsort(-evidence.round(6), kind="stable")
        most = self.pairs if isinstance(self.pairs, int) else _MOST_PAIRS
        n_paired = sum(len(term) == 2 for term in design.tables.terms)
        count = math.ceil((most - n_paired) / (1 + n_later))
        if self.pairs == "auto":
            outside_core = max(sum(self.n_levels) - CORE_SHARE, 0)
            room = (self.most_coefficients() - design.size + outside_core) / (1 + n_later / 2)
            least = n_problems + 1 + math.log(max(len(order), 1)) / 2
            worthy = (sizes[order].cumsum() <= room) & (evidence[order] > least)
            count = min(count, int(worthy.sum()))
        return order[:count]


@dataclass(frozen=True)
class _Class:
    """One class against the rest. Its labels and weights are not kept, as classes may be many."""

    sample: StratifiedSample
    rows: Located
    positive: int
    threads: TaskThreads
    errors: Array | None = None  # of a pilot fit, if the rows have groups

    def problem(self, design: Design) -> SampleProblem:
        own = self.sample.targets == self.positive
        return SampleProblem(design, self.rows, own, self.sample.weights_against(own), self.threads)

    def effects(self, terms: Sequence[tuple[int, ...]]) -> Array:
        if self.errors is None:
            return np.ones(len(terms))
        weights = self.sample.weights_against(self.sample.targets == self.positive)
        return design_effects(terms, self.rows, weights, self.errors, self.sample.group_numbers)

    def smooth(self, design: Design, earlier: SampleFit | None = None) -> SampleFit:
        return self.problem(design).smooth(earlier, self.effects(design.tables.terms))

    def piloted(self, design: Design) -> "_Class":
        """With errors that show how alike the rows of a group are, from a fit that is wary of that.

        A freer fit would learn the groups by heart, and leave no sign of them.
        """
        _, _, own, weights, _ = self.problem(design)
        wary = replace(self, errors=own - np.average(own, weights=weights)).smooth(design)
        scores = design.scores(self.rows, wary.coefficients)
        return replace(self, errors=own - scipy.special.expit(scores))


class Structure(NamedTuple):
    """The terms, where the sample's rows lie on the axes, and by class a fit against the rest."""

    design: Design
    rows: Located
    estimates: dict[int, SampleFit]
    design_effects: dict[int, Array]


def find_structure(
    sample: StratifiedSample, spec: Specification, positives: Sequence[int], threads: TaskThreads
) -> Structure:
    """`positives` has the class that each problem tells from the others."""
    axes, masses = _axes_and_masses(sample, spec)
    first = len(spec.n_levels) + 1  # of the axes for pairs
    marginals = {a: basis.marginal_basis(axes[a], masses[a]) for a in range(first, len(axes))}
    curves = [
        basis.curve_basis(axes[a], masses[a], spec.monotone.get(a - 1, 0)) for a in range(first)
    ]
    design = Design(Tables(axes, [(a,) for a in range(first)]), curves)
    listed = [] if isinstance(spec.pairs, str | int) else spec.pairs
    design = with_pairs(design, [(first + a, first + b) for a, b in listed], marginals)
    rows = design.tables.locate(sample.values)
    inner = threads if len(positives) == 1 else TaskThreads(1)
    classes = [_Class(sample, rows, positive, inner) for positive in positives]
    if np.bincount(sample.group_numbers).max() > 1:
        classes = threads.map(lambda own: own.piloted(design), classes)
    fits = dict[int, SampleFit]()

    def smooth(own: _Class) -> None:
        fits[own.positive] = own.smooth(design, fits.get(own.positive))

    threads.map(smooth, classes)
    first_fits = [fits[positive] for positive in positives]
    candidates = [] if listed or not spec.pairs else _candidates(design, first_fits, masses, spec)
    for n_later in reversed(range(_PAIR_ROUNDS if candidates else 0)):
        evidence = np.zeros(len(candidates))
        for own in classes:
            problem, point = own.problem(design), fits[own.positive].coefficients
            effects = own.effects(candidates)
            evidence += pair_evidence(problem, point, marginals, candidates, effects, threads)
        sizes = [len(basis.surface_orders(marginals[a], marginals[b])[1]) for a, b in candidates]
        best = spec.choose_pairs(design, evidence, np.array(sizes), len(classes), n_later)
        if not len(best):
            break
        design = with_pairs(design, [candidates[n] for n in best], marginals)
        candidates = [pair for pair in candidates if pair not in design.tables.terms]
        threads.map(smooth, classes)
    by_class = {own.positive: own.effects(design.tables.terms) for own in classes}
    return Structure(design, rows, dict(sorted(fits.items())), by_class)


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
            commonest = np.argsort(-counts, kind="stable")[: basis.PAIR_KNOTS]
            fine.append(Axis(number, np.arange(float(n_levels)), True))
            coarse.append(Axis(number, np.sort(commonest).astype(float), True))
        else:
            fine.append(Axis(number, basis.knots_for(own, weights, n_knots), False))
            coarse.append(Axis(number, basis.knots_for(own, weights, basis.PAIR_KNOTS), False))
    axes = [Axis(0, np.zeros(0), True), *fine, *coarse]
    each = (Tables([axis], [(0,)]) for axis in axes)
    return axes, [tables.sums(tables.locate(values), weights) for tables in each]


def _candidates(
    design: Design, fits: Sequence[SampleFit], masses: Sequence[Array], spec: Specification
) -> list[tuple[int, int]]:
    """Pairs among the inputs with the strongest curves. A surface could undo a monotone one."""
    first = len(spec.n_levels) + 1
    squares = np.sum([design.expand(fit.coefficients) ** 2 for fit in fits], axis=0)
    strengths = [masses[t] @ squares[design.tables.runs[t]] for t in range(1, first)]
    free = [n for n in np.argsort(strengths)[::-1].tolist() if not spec.monotone.get(n)]
    return list(itertools.combinations(sorted(first + n for n in free[:_MOST_PAIRS]), 2))
