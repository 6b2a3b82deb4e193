"""A row's score as a sum of shares, one for each input column or pair, and a base."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.schema import InputColumn
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.additive.fitted import AdditiveScorer, FittedAdditive
from stream_clf.models.additive.inputs import inputs_of
from stream_clf.models.calibration import FittedPlatt, PlattScorer
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.importance import feature_namer
from stream_clf.models.linear.base import FittedLinear
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import LinearScorer, Scorer
from stream_clf.models.trees.fitted import FittedTrees, TreeScorer


@dataclass(frozen=True)
class Contributions:
    """Computes the shares of rows, as `(parts(rows) @ grouping + offsets) * factors`.

    `parts` gives, for one score, a matrix of rows by features or terms, which may be sparse.
    `grouping` sums its columns by name, `offsets` centres them, and `factors` calibrates them.
    """

    names: Sequence[str]
    base: Array
    parts: Callable[[Rows, int], Any]
    grouping: Any
    offsets: Array | None
    factors: Array | float = 1.0

    def matrix(self, rows: Rows, score: int) -> Any:
        """The shares of one score, with a row for each row and a column for each name."""
        shares = self.parts(rows, score) @ self.grouping
        if self.offsets is not None:
            shares = _dense(shares) + self.offsets[score]
        return shares * np.resize(self.factors, len(self.base))[score]

    def of_score(self, score: int, chunk: Chunk) -> Any:
        return self.matrix(chunk.rows, score)

    def dense(self, chunk: Chunk) -> Array:
        """Rows by names by scores."""
        scores = range(len(self.base))
        return np.stack([_dense(self.matrix(chunk.rows, score)) for score in scores], axis=-1)

    def sparse(self, chunk: Chunk) -> Any:
        """The sparse matrices of all scores, side by side."""
        from scipy.sparse import hstack

        return hstack([self.matrix(chunk.rows, score) for score in range(len(self.base))], "csr")

    def largest(self, rows: Rows, n: int, scores: Array) -> tuple[Array, Array]:
        """For each row's `n` largest shares: the numbers of their names or -1, and the shares.

        `scores` says which score is meant in each row.
        """
        from scipy.sparse import coo_array

        names, shares = np.full((n, len(scores)), -1), np.full((n, len(scores)), np.nan)
        for score in np.unique(scores):
            picks = np.flatnonzero(scores == score)
            matrix = self.matrix(Chunk(rows).take(picks).rows, score)
            if isinstance(matrix, np.ndarray) and n < matrix.shape[1]:  # sort only the few
                sizes = np.abs(matrix)
                matrix = np.where(sizes < np.partition(sizes, -n)[:, [-n]], 0.0, matrix)
            matrix = coo_array(matrix)
            own = np.flatnonzero(matrix.data)
            own = own[np.lexsort([matrix.col[own], -np.abs(matrix.data[own]), matrix.row[own]])]
            ranks = np.arange(len(own)) - matrix.row[own].searchsorted(matrix.row[own])
            own, ranks = own[ranks < n], ranks[ranks < n]
            names[ranks, picks[matrix.row[own]]] = matrix.col[own]
            shares[ranks, picks[matrix.row[own]]] = matrix.data[own]
        return names, shares


def shares_of(model: FittedPipeline, scorer: Scorer) -> Contributions:
    """The `Contributions` of a model. They take rows that have been through its feature steps.

    `scorer` is the classifier's own, and is passed in because each one copies the coefficients.
    A text that is the only input is explained by its words.
    """
    while isinstance(scorer, PlattScorer):
        scorer = scorer.inner
    given = model.input_schema
    by_word = len(given.inputs) == 1 and given.inputs[0].terms and not given.hashed
    keeps_columns = all(step.keeps_columns for step in model.steps)
    inputs = given.inputs if keeps_columns and not by_word else ()
    return _calibrated(_of_classifier(model, scorer, inputs), model.classifier)


def _calibrated(shares: Contributions, fitted: FittedClassifier) -> Contributions:
    if not isinstance(fitted, FittedPlatt):
        return shares
    inner = fitted.method.estimator
    if inner.has_probabilities and len(fitted.slope) > 1 and not fitted.schema.multilabel:
        raise ValueError(
            "The calibrated scores of this model are not sums. Explain it uncalibrated."
        )
    shares = _calibrated(shares, inner)
    base = shares.base * fitted.slope + fitted.offset
    return replace(shares, base=base, factors=shares.factors * fitted.slope)


def _of_classifier(
    model: FittedPipeline, scorer: Any, inputs: Sequence[InputColumn]
) -> Contributions:
    fitted = model.uncalibrated
    if isinstance(fitted, FittedAdditive):
        terms = [[fitted.axes[axis].input for axis in term] for term in fitted.term_axes]
        return _of_terms(model, inputs, terms, scorer.intercept, partial(_effects, scorer))
    if isinstance(fitted, FittedTrees):
        centres = [fitted.forest.path_changes(score)[0] for score in range(len(fitted.intercept))]
        base = fitted.intercept + centres
        return _of_terms(model, inputs, fitted.binning.inputs, base, partial(_paths, scorer))
    if not (isinstance(fitted, FittedLinear) and isinstance(scorer, LinearScorer)):
        raise ValueError(
            f"The scores of this {fitted.method.title} are not sums over columns. Use a linear "
            "model other than one-vs-one, the additive one, or trees."
        )
    width = fitted.schema.n_features
    sources = _by_feature(inputs, width) if inputs else map(feature_namer(model), range(width))
    names, grouping = _grouped(list(sources))
    _, offset = scorer.features(np.zeros((1, width)))
    zeros = np.resize(offset, width)  # the features of a row of zeros
    base, offsets = scorer.intercept + zeros @ scorer.weights, None
    if inputs or not fitted.schema.sparse:  # centring would make other sparse shares dense
        spreads = fitted.column_spreads()
        means = zeros if spreads is None else spreads[0]
        offsets = ((zeros - means) * scorer.weights.T) @ grouping
        base = base - offsets.sum(axis=1)
    return Contributions(names, base, partial(_products, scorer), grouping, offsets)


def _of_terms(
    model: FittedPipeline,
    inputs: Sequence[InputColumn],
    terms: Iterable[Sequence[int]],
    base: Array,
    parts: Callable[[Rows, int], Array],
) -> Contributions:
    """Each term is named by the raw columns behind its inputs. After steps, each feature is one."""
    own = inputs_of(model.uncalibrated.schema)
    sources = _by_feature(inputs, len(own)) if inputs and model.steps else [c.source for c in own]
    names, grouping = _grouped([" & ".join(dict.fromkeys(sources[j] for j in t)) for t in terms])
    return Contributions(names, base, parts, grouping, np.zeros((len(base), len(names))))


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _by_feature(inputs: Sequence[InputColumn], width: int) -> list[str]:
    """The raw column of each feature. Hashed columns cannot be told apart."""
    by_run: dict[tuple[int, int], list[str]] = {}
    for column in inputs:
        by_run.setdefault((column.start, column.stop), []).append(column.source)
    names = [""] * width
    for (start, stop), sources in by_run.items():
        names[start:stop] = [" + ".join(dict.fromkeys(sources))] * (stop - start)
    return names


def _grouped(names: list[str]) -> tuple[list[str], Any]:
    """The distinct names, and the matrix that sums columns by them."""
    from scipy.sparse import csr_array

    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    entries = np.ones(len(names)), [places[name] for name in names], np.arange(len(names) + 1)
    return list(places), csr_array(entries, shape=(len(names), len(places)))


def _products(scorer: LinearScorer, rows: Rows, score: int) -> Any:
    products = to_matrix(scorer.features(rows)[0]) * scorer.weights[:, score]
    return products.tocsr() if hasattr(products, "tocsr") else products


def _effects(scorer: AdditiveScorer, rows: Rows, score: int) -> Array:
    located, tables, values = scorer.locate(rows), scorer.tables, scorer.values[score]
    terms = [slice(term, term + 1) for term in range(len(tables.terms))]
    return np.column_stack([tables.effects(located, values, term) for term in terms])


def _paths(scorer: TreeScorer, rows: Rows, score: int) -> Array:
    return scorer.forest.shares(scorer.bins(rows), score).T
