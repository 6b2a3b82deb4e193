"""Choosing the knots, the pairs and the smoothness, all on the sample."""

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
from stream_clf.solvers.additive.pairs import pair_evidence
from stream_clf.solvers.additive.sample import StratifiedSample
from stream_clf.solvers.additive.smoothing import SampleFit, SampleProblem
from stream_clf.solvers.additive.tables import Axis, Tables

# Limits on the number of coefficients, since factoring the Hessian takes cubic time.
_OF_NUMBERS, _OF_LEVELS, _IN_ALL, _LEAST_FOR_PAIRS = 900, 1200, 2400, 600
_FEWEST_KNOTS, _MOST_KNOTS = 3, 128
_PAIR_KNOTS, _PAIR_LEVELS = 12, 16
_MOST_PAIRED_INPUTS = 100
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
        levels = min(sum(self.n_levels), _OF_LEVELS) + len(self.n_levels)
        curves = 1 + levels + self.n_levels.count(0) * self.n_knots(math.inf)
        largest = max(min(max(self.n_levels), _PAIR_LEVELS) + 1, 9) ** 2
        if not isinstance(self.pairs, str):
            return curves + largest * (
                self.pairs if isinstance(self.pairs, int) else len(self.pairs)
            )
        room = max(_IN_ALL - curves, _LEAST_FOR_PAIRS)
        return curves + min(room, largest * math.comb(len(self.n_levels), 2))


class Structure(NamedTuple):
    """The terms, a fit of each binary problem, and where the sample's rows lie on the axes."""

    design: Design
    estimates: list[SampleFit]
    rows: Located


def find_structure(
    sample: StratifiedSample, spec: Specification, positives: Sequence[int], threads: TaskThreads
) -> Structure:
    """`positives` has the class that each problem tells from the others."""
    n_inputs, weights = len(spec.n_levels), sample.weights
    axes = [Axis(0, np.zeros(0), True), *_axes(sample, spec)]
    every = Tables(axes, [(number,) for number in range(len(axes))])
    rows = every.locate(sample.values)
    sums = every.sums(rows, weights)
    masses = [sums[run] for run in every.runs]
    directions = [0, *(spec.monotone.get(number, 0) for number in range(n_inputs))]
    bases = list(map(basis.curve_basis, axes, masses, directions))
    marginals = {
        a: basis.marginal_basis(axes[a], masses[a]) for a in range(n_inputs + 1, len(axes))
    }
    terms, estimates = (
        list(every.terms[: n_inputs + 1]),
        [SampleFit(np.zeros(0), np.zeros(0))] * len(positives),
    )
    inner = threads if len(positives) == 1 else TaskThreads(1)

    def problem(number: int) -> SampleProblem:
        own = sample.targets == positives[number]
        return SampleProblem(design, rows, own, sample.weights_against(own), inner)

    def smooth(number: int) -> None:
        estimates[number] = problem(number).smooth(estimates[number].extended(design))

    def add(pairs: Sequence[tuple[int, int]]) -> Design:
        terms.extend(pairs)
        bases.extend(basis.surface_basis(marginals[a], marginals[b]) for a, b in pairs)
        return Design(Tables(axes, list(terms)), list(bases))

    listed = [] if isinstance(spec.pairs, str | int) else spec.pairs
    design = add([(n_inputs + 1 + a, n_inputs + 1 + b) for a, b in listed])
    threads.map(smooth, range(len(positives)))
    if listed or not spec.pairs:
        return Structure(design, estimates, rows)
    candidates = _candidates(design, estimates, masses, spec)
    for later in reversed(range(_PAIR_ROUNDS)):
        evidence = np.zeros(len(candidates))
        for number, estimate in enumerate(estimates):
            row_terms = problem(number).terms(estimate.coefficients)[1:]
            evidence += np.maximum(
                pair_evidence(axes, marginals, candidates, rows, *row_terms, threads), 0
            )
        order = np.argsort(-evidence.round(6), kind="stable")
        if isinstance(spec.pairs, int):
            n_taken = (spec.pairs - len(terms) + n_inputs + 1 + later) // (1 + later)
        else:
            sizes = [
                len(basis.surface_orders(*(marginals[a] for a in candidates[n]))[1]) for n in order
            ]
            room = (spec.most_coefficients() - design.size) / (1 + later / 2)
            least = len(positives) + math.log(max(len(candidates), 1)) / 2
            n_taken = int(np.sum((np.cumsum(sizes) <= room) & (evidence[order] > least)))
        if not len(order[:n_taken]):
            break
        design = add([candidates[n] for n in order[:n_taken]])
        candidates = [candidates[n] for n in sorted(order[n_taken:])]
        threads.map(smooth, range(len(positives)))
    return Structure(design, estimates, rows)


def _axes(sample: StratifiedSample, spec: Specification) -> list[Axis]:
    """An axis for each input's curve, and then a coarser one for each input's pairs."""
    counts = {}
    for number in np.flatnonzero(spec.n_levels).tolist():
        known = ~np.isnan(sample.values[number])
        levels = sample.values[number, known].astype(int)
        counts[number] = np.bincount(levels, sample.weights[known], spec.n_levels[number])
    ranks = np.argsort(-np.concatenate([[], *counts.values()]), kind="stable").argsort()
    kept = np.split(ranks < _OF_LEVELS, np.cumsum(spec.n_levels))
    n_knots, fine, coarse = spec.n_knots(sample.weights.sum()), [], []
    for number, values in enumerate(sample.values):
        if number in counts:
            commonest = np.argsort(-counts[number], kind="stable")[:_PAIR_LEVELS]
            fine.append(Axis(number, np.flatnonzero(kept[number]).astype(float), True))
            coarse.append(Axis(number, np.sort(commonest).astype(float), True))
        else:
            fine.append(Axis(number, basis.knots_for(values, sample.weights, n_knots), False))
            coarse.append(Axis(number, basis.knots_for(values, sample.weights, _PAIR_KNOTS), False))
    return fine + coarse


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
