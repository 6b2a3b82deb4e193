"""Predictions for single rows, from a prepared model that is cached until its estimators change.

The cache is outside the estimator, so copies, pickles and model files never see it.
"""

import weakref
from collections.abc import Mapping, Sequence
from operator import is_
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from stream_clf.chunk import Chunk
from stream_clf.data.schema import check_columns
from stream_clf.errors import DataError
from stream_clf.estimators.conversion import fitted_of, ready_fitted_of
from stream_clf.estimators.rows import takes_missing
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import LinearScorer

_DENSE_WIDTH = 4096  # up to here, one dense row is quicker to make and to score than a sparse one


class _Snapshot:
    """Tells whether an estimator's attributes were assigned to, or its arrays edited in place."""

    def __init__(self, estimator: Any, arrays: Sequence[str] | None = None) -> None:
        self.attributes = attributes = vars(estimator)
        self._values = list(attributes.values())
        if arrays is None:
            held = vars(fitted_of(estimator)).items()
            arrays = [f"{name}_" for name, value in held if isinstance(value, np.ndarray)]
        found = [attributes.get(name) for name in (*arrays, "classes_")]
        self._arrays = [(a, a.tobytes()) for a in found if isinstance(a, np.ndarray)]
        self._lists = [(a, repr(a)) for a in found if isinstance(a, list)]
        self._inner = [_Snapshot(v) for v in self._values if isinstance(v, BaseEstimator)]

    def is_assigned(self) -> bool:
        now = list(self.attributes.values())
        return len(now) != len(self._values) or not all(map(is_, now, self._values))

    def is_stale(self) -> bool:
        for array, content in self._arrays:
            if array.tobytes() != content:
                return True
        if self._lists and any(repr(items) != content for items, content in self._lists):
            return True
        return self.is_assigned() or any(map(_Snapshot.is_stale, self._inner))


class Served:
    """The encoder, steps and scorer that turn a dict into its scores. Threads can share it."""

    def __init__(self, parts: Sequence[Any]) -> None:
        from stream_clf.readers.options import ReadOptions  # models of arrays need no reader
        from stream_clf.readers.table.one_row import RowEncoder
        from stream_clf.readers.table.planning import recipe_of

        *steps, classifier = map(ready_fitted_of, parts)
        model = FittedPipeline(tuple(steps), classifier)
        _check_takes_raw_rows(model)
        recipe = recipe_of(model.columns, ReadOptions())
        of_arrays = model.columns.recipe is None and not recipe.named
        self._positions = tuple(recipe.columns) if of_arrays else None
        sparse = recipe.sparse and (bool(steps) or recipe.n_features > _DENSE_WIDTH)
        keeps_gaps = model.columns.recipe is None and takes_missing(model.parts[0])
        self._encode = RowEncoder(recipe, sparse, keeps_gaps)
        self._steps = [step.chunk_map() for step in steps]
        self.rule = DecisionRule.of(classifier)
        self.scorer: Any = self.rule.scorer
        self.labels = np.asarray(classifier.classes).tolist()
        self._coef, arrays = None, None
        coef = getattr(parts[-1], "coef_", None)
        if type(self.scorer) is LinearScorer and _is_copy(self.scorer.weights.T, coef):
            # Comparing all of a wide coef_ would take far longer than scoring a sparse row.
            self._coef = coef if sparse else None
            arrays = ["intercept_"] if sparse else ["coef_", "intercept_"]
        self.snapshots = [*map(_Snapshot, parts[:-1]), _Snapshot(parts[-1], arrays)]

    def scores(self, parts: Sequence[Any], row: Mapping[str, Any]) -> Array | None:
        """The row's scores, or None if the estimators have changed since this was made."""
        if len(parts) != len(self.snapshots):
            return None
        for part, snapshot in zip(parts, self.snapshots):  # noqa: B905
            if vars(part) is not snapshot.attributes or snapshot.is_stale():
                return None
        if self._positions and isinstance(row, Mapping) and tuple(row) != self._positions:
            # Nothing else would tell raw values from those that a feature step has changed.
            raise DataError(
                "This model was fitted on an array, so it cannot take a raw row by name. If "
                "feature steps came before it, save the Pipeline and ask the whole model that "
                "stream_clf.load returns. Otherwise use the keys x0, x1 and so on, in order."
            )
        rows = self._encode(row)
        for step in self._steps:
            rows = step(Chunk(rows)).rows
        if self._coef is not None and self._is_edited(self._coef, rows):
            return None
        scores: Array = self.scorer.scores(rows)
        return scores

    def _is_edited(self, coef: Array, rows: Rows) -> bool:
        used = rows.indices if isinstance(rows, Csr) else slice(None)
        return bool(coef.T[used].tobytes() != self.scorer.weights[used].tobytes())


def _is_copy(weights: Array, coef: Any) -> bool:
    return isinstance(coef, np.ndarray) and weights.tobytes() == coef.tobytes()


def _check_takes_raw_rows(model: FittedPipeline) -> None:
    schema = model.input_schema
    if schema.recipe and schema.recipe.steps:
        raise DataError(
            f"This model was fitted on rows that went through {schema.recipe.step_names}, so it "
            "cannot take a raw row. Save it in a Pipeline with those steps, and ask the whole "
            "model that stream_clf.load returns."
        )
    for step in model.steps:
        check_columns(step.schema, schema, step.method.title)
        schema = step.schema_after(schema)
    check_columns(model.classifier.schema, schema, model.classifier.method.title)


_SERVED: dict[int, Served] = {}  # by the id of a living model


def _scored(model: Any, parts: Sequence[Any], row: Mapping[str, Any]) -> tuple[Served, Array]:
    served = _SERVED.get(id(model))
    while served is None or (scores := served.scores(parts, row)) is None:
        served = Served(parts)
        if id(model) not in _SERVED:
            weakref.finalize(model, _SERVED.pop, id(model), None)
        _SERVED[id(model)] = served
    return served, scores


def label_of(model: Any, parts: Sequence[Any], row: Mapping[str, Any]) -> Any:
    """`parts` are the model's feature steps, and last its classifier."""
    served, scores = _scored(model, parts, row)
    decision = served.rule.decide(scores)[0]
    return decision.tolist() if served.scorer.multilabel else served.labels[decision]


def probabilities_of(model: Any, parts: Sequence[Any], row: Mapping[str, Any]) -> dict[Any, float]:
    served, scores = _scored(model, parts, row)
    if not served.scorer.has_probabilities:
        raise AttributeError("This model has no probabilities. Use stream_clf.calibrate.")
    return dict(zip(served.labels, served.scorer.probabilities(scores).tolist()[0]))  # noqa: B905


def serves_probabilities(model: Any) -> bool:
    """Whether the cached model is current and has probabilities. It is far quicker to ask."""
    served = _SERVED.get(id(model))
    if served is None or served.snapshots[-1].is_assigned():
        return False
    return bool(served.scorer.has_probabilities)
