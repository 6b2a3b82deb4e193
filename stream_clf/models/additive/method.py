"""Fitting the additive model: its structure on a sample, and its coefficients on all rows."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_clf.arguments import check_integer, check_number
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.threads import task_threads
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.additive.fitted import FittedAdditive
from stream_clf.models.additive.inputs import InputValues, inputs_of, position_of
from stream_clf.models.class_weights import check_class_weight, class_factors
from stream_clf.models.classifier import ClassifierMethod, n_scores, warn_of_empty_classes
from stream_clf.models.method import immutable, require_weight
from stream_clf.solvers.additive.quasi_newton import (
    HESSIANS_IN_A_PASS,
    LossSumming,
    LossSums,
    QuasiNewton,
    converge,
    tile_rows,
)
from stream_clf.solvers.additive.sample import StratifiedSample, StratifiedSampling
from stream_clf.solvers.additive.smoothing import SampleProblem
from stream_clf.solvers.additive.structure import Specification, Structure, find_structure
from stream_clf.solvers.additive.tables import Axis, Tables
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.moments import ratio

_MOST_INPUTS = 1000
_SAMPLE_VALUES, _SAMPLE_ROWS = 3_000_000, (10_000, 150_000)
_MOST_COMPARED_INPUTS, _MOST_COMPARED_CLASSES = 200, 10


@immutable
class AdditiveMethod(ClassifierMethod):
    saves = (FittedAdditive, Axis)
    takes_missing = True
    largest_value = np.inf  # a curve is flat beyond its last knot
    memory_remedy = "Use fewer columns, classes or pairs (pairs=0)"

    pairs: Any = "auto"
    monotone: Any = None
    class_weight: Any = None
    tol: float = 1e-6
    max_iter: int = 14

    def check_settings(self) -> None:
        pairs, monotone = self.pairs, self.monotone
        if isinstance(pairs, Sequence) and not isinstance(pairs, str):
            valid = all(not isinstance(pair, str) and np.shape(pair) == (2,) for pair in pairs)
        else:
            valid = bool(pairs == "auto" or (isinstance(pairs, int | np.integer) and pairs >= 0))
        if not valid:
            raise ValueError(f"pairs must be 'auto', a count or a list of pairs, not {pairs!r}.")
        if monotone is not None and not (
            isinstance(monotone, Mapping) and all(sign in (-1, 0, 1) for sign in monotone.values())
        ):
            raise ValueError(f"monotone must give columns 1 (rising) or -1, not {monotone!r}.")
        check_class_weight(self)
        check_number("tol", self.tol)
        check_integer("max_iter", self.max_iter)

    def check(self, schema: Schema) -> None:
        if schema.hashed or any(column.kind == "text" for column in schema.inputs):
            texts = [column.name for column in schema.inputs if column.kind == "text"]
            raise DataError(
                f"{self.title} has a curve for each column, and cannot take "
                + (
                    f"the text in {listed(texts)}. Leave it out with {with_option_names('--drop')}"
                    if texts
                    else with_option_names("hashed ones. Leave --hash-bits out")
                )
                + ", or use a linear model such as logistic."
            )
        if (n_inputs := len(schema.inputs) or schema.n_features) > _MOST_INPUTS:
            raise DataError(
                f"{schema.origin} has {n_inputs:,} columns, and {self.title} takes "
                f"{_MOST_INPUTS:,}. For words, use a linear model such as logistic. Otherwise "
                f"reduce them with {with_option_names('--pca')}."
            )
        super().check(schema)

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        if len(schema.labels) > _MOST_COMPARED_CLASSES:
            return f"It would fit curves for each of {len(schema.labels):,} classes."
        n_inputs = len(schema.inputs) or schema.n_features
        slow = _MOST_COMPARED_INPUTS < n_inputs <= _MOST_INPUTS
        return f"It would fit curves for {n_inputs:,} columns." if slow else None

    def footprint(self, schema: Schema) -> Footprint:
        wanted, n_rows = self._wanted(schema), min(schema.n_rows, _sample_rows(schema))
        matrix, n_inputs = 8 * wanted.most_coefficients() ** 2, len(wanted.n_levels)
        n_problems, rows = n_scores(schema), (8 + 20) * n_inputs * n_rows  # as values, and located
        if schema.n_rows <= n_rows:
            return Footprint(2 * min(n_problems, 2) * matrix + rows, 8 * n_inputs * n_rows)
        tile = (8 + 20) * n_inputs * tile_rows(n_inputs)
        summary = max(min(n_problems, HESSIANS_IN_A_PASS) * matrix + tile, 16 * n_inputs * n_rows)
        return Footprint((n_problems + 1) * matrix + rows, summary)

    def _wanted(self, schema: Schema) -> Specification:
        inputs, pairs = inputs_of(schema), self.pairs
        n_levels = [max(c.stop - c.start, 1) * (c.kind == "category") for c in inputs]
        named = (self.monotone or {}).items()
        monotone = {position_of(column, inputs, "monotone"): sign for column, sign in named if sign}
        if monotone and len(schema.labels) > 2:
            raise ValueError(
                with_option_names(
                    "monotone needs two classes. Choose one against the rest (--positive)."
                )
            )
        if levels := [inputs[number].name for number in monotone if n_levels[number]]:
            raise ValueError(
                f"monotone names {listed(levels)}, whose levels have no order. Leave it out, or if "
                f"they are numbers, read it with {with_option_names('--numeric')}."
            )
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
        found = find_structure(sample, self._wanted(schema), positives, task_threads(1))

        def measure(problems: Any) -> Plan[LossSums]:
            summing = LossSumming(values_of, found.design, problems)
            if sample.is_whole:
                return summing.add_located(
                    summing.start(), found.rows, sample.targets, sample.weights
                )
            return (yield Pass(summing, "gradient"))  # type: ignore[no-any-return]

        # Problems share passes, but each holds a Hessian, so without passes they take turns.
        results, converged, n_iter = [], True, 0
        for numbers in [[k] for k in positives] if sample.is_whole else [list(positives)]:
            problems = [self._newton(found, sample, positives.index(k), k) for k in numbers]
            n_iter = max(n_iter, (yield from converge(problems, measure, self.max_iter)))
            results += [_finished(problem, found, sample) for problem in problems]
            converged &= all(problem.converged for problem in problems)
        if not converged:
            from sklearn.exceptions import ConvergenceWarning

            message = (
                f"{self.title} did not converge in {self.max_iter} iterations. Raise max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        tables = found.design.tables
        intercept, values, errors, importances = map(np.array, zip(*results, strict=True))
        intercept += _log_odds_factors(factors, sample.class_weights)[positives]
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
            n_iter=n_iter,
            converged=bool(converged),
        )

    def _newton(
        self, found: Structure, sample: StratifiedSample, number: int, positive: int
    ) -> QuasiNewton:
        """Start from the sample's fit. Its classes have unequal rates, so correct the intercept."""
        design, estimate, weights = found.design, found.estimates[number], sample.scaled_weights
        own, start = sample.targets == positive, estimate.coefficients.copy()
        if own.any() and not own.all():
            rates = [weights[side].sum() / sample.weights[side].sum() for side in (own, ~own)]
            start[0] += np.log(rates[0] / rates[1])
        problem = SampleProblem(design, found.rows, own, weights, task_threads(1))
        hessian = problem.hessian(problem.terms(start)[2])
        return QuasiNewton(positive, design, estimate.variances(design), hessian, start, self.tol)


def _log_odds_factors(factors: Array, totals: Array) -> Array:
    """How class weights change the log odds of each class against the rest."""
    others = 1 - np.eye(len(totals))
    sides = np.array([factors, ratio(others @ (factors * totals), others @ totals)])
    own, rest = np.log(sides.clip(np.finfo(float).eps * factors.max()))
    return np.asarray(np.where((totals > 0) & (others @ totals > 0), own - rest, 0))


def _sample_rows(schema: Schema) -> int:
    return int(np.clip(_SAMPLE_VALUES // (len(schema.inputs) or schema.n_features), *_SAMPLE_ROWS))


def _finished(
    problem: QuasiNewton, found: Structure, sample: StratifiedSample
) -> tuple[float, Array, Array, Array]:
    """The intercept, the tables with means of 0, the curves' errors, and each term's deviation."""
    design, weights = found.design, sample.scaled_weights / sample.class_weights.sum()
    tables: Tables = design.tables
    values = design.expand(problem.result)
    errors, masses = np.zeros(len(values)), tables.sums(found.rows, weights)
    posterior = problem.posterior()
    importances = np.zeros(len(tables.terms))
    for term, entries in list(enumerate(tables.runs))[1:]:
        mass, matrix = masses[entries], design.bases[term].matrix
        mean = mass @ values[entries]
        # What no row has shown, such as a new level, has the mean effect.
        unseen = (mass == 0) & (values[entries] == 0) & (len(tables.terms[term]) == 1)
        values[entries] -= mean * ~unseen
        values[0] += mean
        importances[term] = np.sqrt(
            weights @ tables.effects(found.rows, values, slice(term, term + 1)) ** 2
        )
        if len(tables.terms[term]) == 1:
            matrix = np.eye(len(mass)) if matrix is None else matrix
            errors[entries] = posterior.standard_errors(design.runs[term], matrix - mass @ matrix)
            # A term that is shrunk to nothing is not known any better than the mean score is.
            errors[entries] = errors[entries].clip((problem.hessian[0, 0] + 1) ** -0.5)
    return values[0], values, errors, importances
