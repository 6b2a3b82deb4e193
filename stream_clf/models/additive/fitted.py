"""A fitted additive model: a table for each term, which is read by linear interpolation."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.display import frame
from stream_clf.features.encoding.recipe import legends_of
from stream_clf.kernels.additive import Located, add_scores
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.additive.inputs import InputValues, inputs_of, position_of
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.method import array, check_array, check_part, immutable
from stream_clf.models.scorer import TILE_SCORES, Scorer
from stream_clf.solvers.additive.tables import Axis, Tables

_Z = 1.959963984540054  # of a 95% band


@dataclass(frozen=True, kw_only=True)
class AdditiveScorer(Scorer):
    """scores = intercept + the sum of the terms. `values` has the tables of each score."""

    values_of: InputValues
    tables: Tables
    values: Array
    intercept: Array

    def scores(self, rows: Rows) -> Array:
        n_rows, n_axes = rows.shape[0], len(self.tables.axes)
        n_values = 2 * n_axes  # each axis has a cell, and a place in it
        if n_rows * n_values > TILE_SCORES:
            return np.concatenate([scores for _, scores in self.tiles(rows, n_values)])
        blanks, features, axes, knots, terms, tables = self._packed
        work = blanks.repeat(n_rows, axis=1)
        cells = np.zeros((n_axes + 1, n_rows), np.uint32)
        add_scores(rows, features, axes, knots, terms, tables, cells, work)
        scores: Array = np.add(work[: len(self.values)].T, self.intercept, order="C")
        return scores

    @functools.cached_property
    def _packed(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        """A column of the `work` of `add_scores`, and the arrays that describe the model to it."""
        axes, inputs = self.tables.axes, self.values_of
        ends = itertools.pairwise(np.cumsum([0, *(len(axis.knots) for axis in axes)]))
        return (
            np.concatenate([np.zeros(len(self.values) + len(axes) + 1), inputs.blanks])[:, None],
            np.array([inputs.owners, inputs.roles], np.int64),
            np.array([(a.input, *run, a.levels) for a, run in zip(axes, ends, strict=True)]),
            np.concatenate([axis.knots for axis in axes]),
            self.tables.layout.copy(),
            np.array(self.values, order="C"),
        )

    def locate(self, rows: Rows) -> Located:
        return self.tables.locate(self.values_of(rows))


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """What a column, or a pair of columns, adds to the score. Its mean over the rows is 0.

    Attributes
    ----------
    name : str
        The column, or the pair as "a & b".
    x : ndarray
        For a number, the knots: the curve is straight between them, and flat beyond them. For a
        category, the levels. For a pair, a tuple of two such arrays.
    effect, std_err, low, high : ndarray
        The effect at each `x`, its standard error, and its 95% band. With more than two classes
        they have a last axis for the classes. A pair has only an `effect`.
    missing : float or ndarray
        A curve's effect for a missing number, or for a level that is not in `x`.
    importance : float
        The standard deviation of the effect over the rows.
    """

    name: str
    x: Any
    effect: Array
    importance: float
    std_err: Array | None = None
    low: Array | None = None
    high: Array | None = None
    missing: Any = None

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each point, and each class if there are over two."""
        axes = {"x": self.x} if self.std_err is not None else {"x1": self.x[0], "x2": self.x[1]}
        if self.effect.ndim > len(axes):
            axes["class_index"] = np.arange(self.effect.shape[-1])
        places = np.indices(self.effect.shape).reshape(len(axes), -1)
        columns = {name: x[at] for (name, x), at in zip(axes.items(), places, strict=True)}
        for name in ("effect", "std_err", "low", "high"):
            if (values := getattr(self, name)) is not None:
                columns[name] = values.ravel()
        return frame(columns)

    def __repr__(self) -> str:
        size = " x ".join(str(len(x)) for x in (self.x if self.std_err is None else [self.x]))
        return f"<Term {self.name!r} at {size} points, importance {self.importance:.3g}>"


@immutable
class FittedAdditive(FittedClassifier):
    shown = ("intercept", "term_names", "term_importances", "n_iter", "converged")

    axes: list[Axis]
    term_axes: list[tuple[int, ...]]
    intercept: Array = array("scores")
    tables: Array = array("scores", "entries")
    errors: Array = array("scores", "entries")
    term_importances: Array = array("terms")
    n_iter: int
    converged: bool

    @property
    def layout(self) -> Tables:
        return Tables(self.axes, self.term_axes)

    @property
    def term_names(self) -> list[str]:
        inputs = inputs_of(self.schema)
        return [
            " & ".join(inputs[self.axes[a].input].name for a in term) for term in self.term_axes
        ]

    def sizes(self) -> dict[str, int]:
        return super().sizes() | {"entries": self.layout.size, "terms": len(self.term_axes)}

    def scorer(self) -> AdditiveScorer:
        inputs = inputs_of(self.schema)
        check_part("n_features_in_", inputs[-1].stop == self.schema.n_features)
        check_part("An axis", all(axis.input in range(len(inputs)) for axis in self.axes))
        return AdditiveScorer(
            link="logit",
            one_vs_rest=True,
            values_of=InputValues.of(inputs),
            tables=self.layout,
            values=self.tables.copy(),
            intercept=self.intercept.copy(),
        )

    def verify(self) -> None:
        for axis in self.axes:
            check_array("The knots", axis.knots, (np.size(axis.knots),), np.float64)
            rising = (np.diff(axis.knots) > 0).all() and np.isfinite(axis.knots).all()
            check_part("An axis", rising and type(axis.levels) is bool)
        known = all(axis in range(len(self.axes)) for axis in itertools.chain(*self.term_axes))
        check_part("A term", known and all(len(term) in (1, 2) for term in self.term_axes))
        super().verify()

    def find_term(self, columns: Sequence[Any]) -> int:
        """The number of the term of these columns, or of this name."""
        names, inputs = self.term_names, inputs_of(self.schema)
        if len(columns) == 1 and columns[0] in names:
            return names.index(columns[0])
        wanted = sorted(position_of(column, inputs, "term") for column in columns)
        for number, term in enumerate(self.term_axes):
            if sorted(self.axes[axis].input for axis in term) == wanted:
                return number
        raise ValueError(
            f"The model has no term for {columns}. term_names_ lists those that it has."
        )

    def term(self, number: int) -> Term:
        axes, layout = [self.axes[axis] for axis in self.term_axes[number]], self.layout

        def shaped(values: Array) -> Array:
            table = values[:, layout.runs[number]].T.reshape(*layout.shape(number), -1).copy()
            return table[..., 0] if table.shape[-1] == 1 else table

        name, importance = self.term_names[number], float(self.term_importances[number])
        effect, x = shaped(self.tables), tuple(map(self._points, axes))
        if len(axes) == 2:
            return Term(name, x, effect[1:, 1:], importance)
        errors = shaped(self.errors)[1:]
        band = effect[1:] - _Z * errors, effect[1:] + _Z * errors
        return Term(name, x[0], effect[1:], importance, errors, *band, effect[0])

    def _points(self, axis: Axis) -> Array:
        column = inputs_of(self.schema)[axis.input]
        if not axis.levels:
            return next(legends_of([column], self.schema)).decode(axis.knots.copy())
        names = (self.schema.name_of(column.start + int(level)) for level in axis.knots)
        return np.array([name.removeprefix(f"{column.name}=") for name in names], str)
