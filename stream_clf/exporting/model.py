"""From features to a label: the steps and the scorer as a graph."""

import functools
import itertools

import numpy as np

from stream_clf.chunk import to_matrix
from stream_clf.errors import DataError
from stream_clf.exporting import links
from stream_clf.exporting.graph import (
    HUGE,
    Budget,
    Graph,
    Node,
    Value,
    apply,
    bucket,
    clip,
    decay,
    product,
    take,
    total,
    weighted_sum,
)
from stream_clf.exporting.inputs import Inputs
from stream_clf.exporting.trees import tree_scores
from stream_clf.features import maps
from stream_clf.kernels.additive import NUMBER
from stream_clf.kernels.rows import Array, Csr
from stream_clf.kernels.scaling import NORM, SPARSE_CLIP
from stream_clf.models.additive.fitted import AdditiveScorer
from stream_clf.models.calibration import PlattScorer
from stream_clf.models.linear.dynamic import ClippedScorer, OneClassScorer
from stream_clf.models.neighbors.knn import FittedNeighbors
from stream_clf.models.one_pass.scorers import DiagonalScorer, FlagScorer, QuadraticScorer
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import LinearScorer, Scorer, VotingScorer
from stream_clf.models.steps.base import FittedStep
from stream_clf.models.trees.fitted import TreeScorer
from stream_clf.solvers.additive.tables import Axis

_LEAST_KERNEL = -100.0  # exp of less is negligible, and later products could underflow


def graph_of(model: FittedPipeline, most_numbers: int) -> Graph:
    classifier, budget = model.classifier, Budget(most_numbers)
    if isinstance(model.uncalibrated, FittedNeighbors):
        raise _refusal(model.uncalibrated.method.title)
    if classifier.schema.multilabel:
        raise DataError("A multilabel model cannot be exported. Fit a model for each label.")
    inputs, scorer = Inputs(model.input_schema, budget), classifier.scorer()
    x = inputs.features
    for step in model.steps:
        budget.check(step.width, 0)
        x = _step(step, x)
    if isinstance(scorer, OneClassScorer):
        best, numbers = 0.0, [1.0]
    else:
        scores = _scores(scorer, x, model.uncalibrated.method.title)
        numbers = links.probabilities(scorer, scores) if scorer.has_probabilities else scores
        if classifier.thresholds is None:
            best = links.decide(scores)
        elif classifier.positive == 0:
            own = numbers[0] if scorer.has_probabilities else 0 - numbers[0]
            best = apply("if_greater", classifier.thresholds[0], own, 1, 0)
        else:
            best = apply("if_greater", classifier.thresholds[0], numbers[-1], 0, 1)
    # A row that `predict` would refuse for a missing number gets no answer.
    takes_missing = not model.steps and model.uncalibrated.method.takes_missing
    required = [] if takes_missing and not inputs.is_table else inputs.required
    complete = total(required) if required else inputs.zeros()

    def output(value: Value) -> Node:
        """Even a constant must have a row for each row."""
        if isinstance(value, Node) and not required:
            return value
        return Node("if_missing", [complete, np.nan, value])

    outputs = output(best), list(map(output, numbers))
    return Graph(
        inputs.columns, inputs.is_array, classifier.classes, *outputs, scorer.has_probabilities
    )


def _refusal(title: str) -> DataError:
    return DataError(
        f"{title} cannot be exported. Use a linear, naive Bayes, discriminant, additive or tree "
        "model, with the steps of stream_clf.features."
    )


def _step(step: FittedStep, x: list[Value]) -> list[Value]:
    match step.chunk_map():
        case maps.Standardise(means, scales):
            return [v / s for v, s in zip(_centred(x, means), scales, strict=True)]
        case maps.Project(axes, origin):
            return _centred(product(x, axes), origin)
        case maps.WeighTerms(idf, norm, sublinear):
            if sublinear:
                logs = (apply("log", apply("if_greater", v, 0, v, 1)) + 1 for v in x)
                x = [apply("if_greater", v, 0, log, 0) for v, log in zip(x, logs, strict=True)]
            x = [v * weight for v, weight in zip(x, idf, strict=True)]
            if norm is None:
                return x
            if norm == "l1":
                size = weighted_sum([apply("abs", v) for v in x])
            else:
                size = apply("sqrt", _norm(x))
            size = apply("if_greater", size, 0, size, 1)
            return [v / size for v in x]
        case maps.KernelFeatures(kernel, normalization, units):
            x = x if units is None else [v / s for v, s in zip(x, units, strict=True)]
            x, landmarks = _centred(x, kernel.centre), kernel.transposed
            if isinstance(landmarks, Csr):
                next(v for v in x if isinstance(v, Node)).budget.check(0, len(x) * step.width)
                landmarks = to_matrix(landmarks).toarray()
            own, dots = _norm(x), _centred(product(x, 2 * landmarks), kernel.norms)
            near = [decay((dot - own) * kernel.gamma, _LEAST_KERNEL) for dot in dots]
            return product(near, normalization.T)
        case maps.add_quadratic_terms:
            return x + [a * b for a, b in itertools.combinations_with_replacement(x, 2)]
    raise _refusal(step.method.title)


def _centred(x: list[Value], means: Array | None) -> list[Value]:
    return x if means is None else [v - mean for v, mean in zip(x, means, strict=True)]


def _norm(x: list[Value], weights: Array | None = None) -> Value:
    """The sum of squares."""
    return weighted_sum([v * v for v in x], weights)


def _scores(scorer: Scorer, x: list[Value], title: str) -> list[Value]:
    match scorer:
        case PlattScorer():
            margins = links.margins(scorer.inner, _scores(scorer.inner, x, title))
            return list(map(_calibrated, margins, scorer.slope, scorer.offset, *scorer.limits))
        case VotingScorer():
            margins, codes = _scores(scorer.pairs, x, title), scorer.codes.T.astype(float)
            wins = product([apply("if_greater", margin, 0, 1, 0) for margin in margins], codes)
            votes = _centred(wins, np.minimum(codes, 0).sum(axis=0))
            sums = zip(votes, product(margins, codes), strict=True)
            return [vote + sure / ((apply("abs", sure) + 1) * 3) for vote, sure in sums]
        case AdditiveScorer():
            return _additive(scorer, x)
        case TreeScorer():
            return tree_scores(scorer, x)
        case DiagonalScorer():
            classes = zip(scorer.means, scorer.precisions, strict=True)
            return _gaussian(scorer.offsets, [_norm(_centred(x, m), p) for m, p in classes])
        case QuadraticScorer():
            x = [x[j] for j in scorer.columns]
            classes = zip(scorer.means, scorer.whiteners, strict=True)
            distances = [_norm(product(_centred(x, m), whitener)) for m, whitener in classes]
            return _gaussian(scorer.offsets, distances)
        case FlagScorer():
            return _linear(scorer, [apply("if_greater", v, scorer.threshold, 1, 0) for v in x])
        case ClippedScorer():
            return _linear(scorer, _clipped(scorer, x))
        case LinearScorer() if type(scorer) is LinearScorer:
            return _linear(scorer, x)
    raise _refusal(title)


def _linear(scorer: LinearScorer, x: list[Value]) -> list[Value]:
    return list(map(functools.partial(apply, "add"), product(x, scorer.weights), scorer.intercept))


def _calibrated(margin: Value, slope: float, offset: float, low: float, high: float) -> Value:
    bounded = apply("if_greater", -HUGE / 2, margin, low, margin)
    return apply("if_greater", margin, HUGE / 2, high, bounded) * slope + offset


def _gaussian(offsets: Array, distances: list[Value]) -> list[Value]:
    scores = [apply("sub", offset, d / 2) for offset, d in zip(offsets, distances, strict=True)]
    return [scores[1] - scores[0]] if len(scores) == 2 else scores


def _clipped(scorer: ClippedScorer, x: list[Value]) -> list[Value]:
    x, offsets = list(map(clip, x, scorer.low, scorer.high)), np.clip(0, scorer.low, scorer.high)
    words = np.flatnonzero(scorer.words.searchsorted(np.arange(len(x)), "right") % 2)
    squares = _norm([(x[j] - offsets[j]) * (SPARSE_CLIP / scorer.high[j]) for j in words])
    factor = NORM / apply("sqrt", apply("max", squares, 1))
    for j in words:
        x[j] = (x[j] - offsets[j]) * factor + offsets[j]
    return x


def _additive(scorer: AdditiveScorer, x: list[Value]) -> list[Value]:
    tables, owners, roles = scorer.tables, scorer.values_of.owners, scorer.values_of.roles
    located = []
    for axis in tables.axes:
        own = np.flatnonzero(owners == axis.input)
        located.append(_located(axis, [x[j] for j in own], roles[own[0]] == NUMBER))
    terms: list[list[Value]] = [[intercept] for intercept in scorer.intercept]
    for number, axes in enumerate(tables.terms):
        cells, fractions = zip(*(located[axis] for axis in axes), strict=True)
        shape = tables.shape(number)
        at = cells[0] if len(axes) == 1 else cells[0] * shape[1] + cells[1]
        for own_terms, values in zip(terms, scorer.values[:, tables.runs[number]], strict=True):
            own_terms.append(_interpolated(values.reshape(shape), at, fractions))
    return list(map(total, terms))


def _located(axis: Axis, x: list[Value], is_number: bool) -> tuple[Value, Value]:
    """The cell, and the fraction of the way to the next, which levels do not have."""
    knots = axis.knots
    if axis.levels and not is_number:
        cells = np.zeros(len(x))
        cells[knots.astype(int)] = np.arange(1, axis.size)
        return weighted_sum(x, cells), None
    if len(knots) < 2:
        return 0.0, None
    value, *absent = x
    if not absent:  # an array has NaN in the place of an indicator
        value, absent = apply("if_missing", value, 0, value), [apply("if_missing", value, 1, 0)]
    place = bucket(value, knots[1:-1])
    fraction = clip((value - take(place, knots[:-1])) / take(place, np.diff(knots)), 0, 1)
    return apply("if_greater", absent[0], 0, 0, place + 1), fraction


def _interpolated(table: Array, at: Value, fractions: tuple[Value, ...]) -> Value:
    """Along each axis in turn: the cell's value, plus the fraction of the rise to the next."""
    if not fractions:
        return take(at, table.reshape(-1))
    value, axis = _interpolated(table, at, fractions[:-1]), len(fractions) - 1
    if fractions[-1] is None:
        return value
    rises = np.zeros(table.shape)  # none from the cell of missing values
    rises.swapaxes(0, axis)[1:-1] = np.diff(table.swapaxes(0, axis)[1:], axis=0)
    return value + _interpolated(rises, at, fractions[:-1]) * fractions[-1]
