"""Fitting the additive model: its structure on a sample, and its coefficients on all rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.threads import task_threads
from stream_clf.kernels.rows import Array
from stream_clf.models.additive.fitted import FittedAdditive
from stream_clf.models.additive.inputs import InputValues, inputs_of, position_of
from stream_clf.models.class_weights import class_factors
from stream_clf.models.classifier import n_scores, warn_of_empty_classes
from stream_clf.models.method import immutable, require_weight
from stream_clf.models.settings import Count, NonNegative, Rule
from stream_clf.models.tabular import MOST_INPUTS, TableMethod
from stream_clf.solvers.additive.finishing import Finishing
from stream_clf.solvers.additive.observations import weigh_observations
from stream_clf.solvers.additive.passes import LossSumming
from stream_clf.solvers.additive.quasi_newton import HISTORY
from stream_clf.solvers.additive.sample import StratifiedSample, StratifiedSampling
from stream_clf.solvers.additive.structure import Specification, find_structure
from stream_clf.solvers.additive.tables import Axis
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.smooth.row_terms import TILE_SCORES
from stream_clf.solvers.thresholds import SIDE_BY_SIDE
from stream_clf.stats.moments import ratio

_SAMPLE_VALUES, _SAMPLE_ROWS = 3_000_000, (10_000, 150_000)
_MOST_COMPARED_INPUTS, _MOST_COMPARED_CLASSES = 200, 10


def _are_pairs(pairs: Any) -> bool:
    if isinstance(pairs, Sequence) and not isinstance(pairs, str):
        return all(not isinstance(pair, str) and np.shape(pair) == (2,) for pair in pairs)
    return bool(pairs == "auto" or (isinstance(pairs, int | np.integer) and pairs >= 0))


@immutable
class AdditiveMethod(TableMethod):
    saves = (FittedAdditive, Axis)
    memory_remedy = "Use fewer columns, classes or pairs (pairs=0)"

    pairs: Annotated[Any, Rule("'auto', a count or a list of pairs", _are_pairs)] = "auto"
    tol: NonNegative = 1e-5
    max_iter: Count = 100

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        if len(schema.labels) > _MOST_COMPARED_CLASSES:
            return f"It would fit curves for each of {len(schema.labels):,} classes."
        n_inputs = len(schema.inputs) or schema.n_features
        slow = _MOST_COMPARED_INPUTS < n_inputs <= MOST_INPUTS
        return f"It would fit curves for {n_inputs:,} columns." if slow else None

    def footprint(self, schema: Schema) -> Footprint:
        wanted, n_rows = self._wanted(schema), min(schema.n_rows, _sample_rows(schema))
        matrix, n_inputs = 8 * wanted.most_coefficients() ** 2, len(wanted.n_levels)
        n_problems, rows = n_scores(schema), (8 + 24) * n_inputs * n_rows  # as values, and located
        vectors = 8 * (2 * HISTORY + 10) * sum(wanted.n_levels)
        if schema.n_rows <= n_rows:
            held = min(n_problems, SIDE_BY_SIDE) * (2 * matrix + vectors)
            return Footprint(held + rows, 8 * n_inputs * n_rows)
        tile = 2 * (8 + 24) * TILE_SCORES
        summary = max(min(n_problems, SIDE_BY_SIDE) * matrix + tile, 16 * n_inputs * n_rows)
        return Footprint((n_problems + 1) * (matrix + vectors) + rows, summary)

    def _wanted(self, schema: Schema) -> Specification:
        inputs, pairs = inputs_of(schema), self.pairs
        n_levels = [column.n_levels for column in inputs]
        monotone = self.directions(schema)
        if not isinstance(pairs, str | Sequence):
            pairs = min(int(pairs), len(inputs) * (len(inputs) - 1) // 2)
        elif not isinstance(pairs, str):
            pairs = [
                tuple(position_of(column, inputs, "pairs") for column in pair) for pair in pairs
            ]
            if any(a == b or {a, b} & monotone.keys() for a, b in pairs):
                raise ValueError(
                    "A pair must be of two different columns, neither of them monotone."
                )
            pairs = list({frozenset(pair): pair for pair in pairs}.values())
        return Specification(n_levels, pairs, monotone)

    def weighs_classes(self, schema: Schema) -> bool:
        """As frequencies, class weights would pass for evidence, and the curves would fit noise."""
        return True

    def fit(self, schema: Schema, start: Any, checkpoint: Checkpoint) -> Plan[FittedAdditive]:
        inputs, n_classes, most = inputs_of(schema), len(schema.labels), _sample_rows(schema)
        values_of, positives = InputValues.of(inputs), range(n_classes)[-n_scores(schema) :]
        most = most if schema.n_rows <= most else most // n_classes
        sample: StratifiedSample = yield Pass(
            StratifiedSampling(values_of, len(inputs), n_classes, most), "sample"
        )
        require_weight(sample.class_weights.sum(), schema)
        warn_of_empty_classes(sample.class_weights == 0, schema)
        factors = class_factors(self.class_weight, schema.labels, sample.class_weights)
        require_weight(float(factors @ sample.class_weights), schema)
        sample = sample.take(sample.ids.argsort())
        unit, trimmed = weigh_observations(sample.values, sample.targets, sample.weights)
        totals, threads = sample.class_weights, task_threads(1)
        sample = replace(sample, weights=sample.weights / unit, class_weights=totals / unit)
        wanted = self._wanted(schema)
        found = find_structure(replace(sample, weights=trimmed / unit), wanted, positives, threads)
        finishing = Finishing(found, sample, self.tol, self.max_iter)
        if sample.is_whole:
            solutions = finishing.in_memory(threads)
        else:
            summing = LossSumming(values_of, found.design, unit)
            solutions = yield from finishing.in_passes(summing, threads)
        values, errors, importances, n_iter, converged = map(np.array, zip(*solutions, strict=True))
        if not converged.all():
            from sklearn.exceptions import ConvergenceWarning

            message = (
                f"{self.title} did not converge in {self.max_iter} iterations. Raise max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        tables = found.design.tables
        intercept = values[:, 0] + _log_odds_factors(factors, totals)[positives]
        importances = np.sqrt((importances**2).mean(axis=0))
        # A pair that was tried and shrunk away is left out.
        kept = [
            t
            for t in range(1, len(tables.terms))
            if t <= len(inputs) or self.pairs != "auto" or importances[t] > 0
        ]
        used = sorted({axis for t in kept for axis in tables.terms[t]})
        entries = np.r_[tuple(tables.runs[t] for t in kept)]
        return FittedAdditive(
            method=self,
            schema=schema,
            axes=[tables.axes[axis] for axis in used],
            term_axes=[tuple(map(used.index, tables.terms[t])) for t in kept],
            intercept=intercept,
            tables=values.take(entries, axis=1),
            errors=errors.take(entries, axis=1),
            term_importances=importances[kept],
            n_iter=int(n_iter.max()),
            converged=bool(converged.all()),
        )


def _log_odds_factors(factors: Array, totals: Array) -> Array:
    """How class weights change the log odds of each class against the rest."""
    others = 1 - np.eye(len(totals))
    sides = np.array([factors, ratio(others @ (factors * totals), others @ totals)])
    own, rest = np.log(sides.clip(np.finfo(float).eps * factors.max()))
    return np.asarray(np.where((totals > 0) & (others @ totals > 0), own - rest, 0))


def _sample_rows(schema: Schema) -> int:
    return int(np.clip(_SAMPLE_VALUES // (len(schema.inputs) or schema.n_features), *_SAMPLE_ROWS))
