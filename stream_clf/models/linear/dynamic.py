"""Dynamic logistic regression: one pass in order, with forgetting."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stream_clf.chunk import Chunk, frozen, packed, to_matrix
from stream_clf.data.labels.classes import positions
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Listing, Pass, Plan, Several, Viewed
from stream_clf.engine.row_orders import InOrder, Sample, Shuffled
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.kernels.scaling import CLIP, COUNT, NORM, SPARSE_CLIP
from stream_clf.models.classifier import IncrementalMethod, n_scores, only_one_class
from stream_clf.models.linear.base import FittedLinear
from stream_clf.models.method import array, check_alike, check_part, immutable, require_weight
from stream_clf.models.scorer import LinearScorer, Scorer
from stream_clf.models.settings import Auto, Share
from stream_clf.models.units import number_features
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.online.filters import Filtering, Filters, bytes_for_filters, filter_settings
from stream_clf.stats.moments import ratio

_MOST_CENTRED = 1024  # wider rows are words or hashes, and centring would fill them
_SAMPLE_ROWS = 1000
_MOST_SORTED_RUNS = 4  # of a class


@dataclass(frozen=True, kw_only=True)
class ClippedScorer(LinearScorer):
    """scores = clip(rows, low, high) @ weights + intercept, with a row's `words` normalised"""

    low: Array
    high: Array
    words: Array  # the start and the end of each run of word columns

    def features(self, rows: Rows) -> tuple[Rows, Array]:
        columns = rows.indices if isinstance(rows, Csr) else np.arange(rows.shape[1])
        offset, high = np.clip(0.0, self.low, self.high), self.high[columns]
        values = values_of(rows).clip(self.low[columns], high) - offset[columns]
        if len(self.words):
            is_word = self.words.searchsorted(columns, "right") % 2 == 1
            squares = with_values(rows, (values * SPARSE_CLIP / high * is_word) ** 2)
            factors = NORM / np.sqrt(np.maximum(to_matrix(squares).sum(axis=1), 1))
            factors = (
                factors.repeat(np.diff(rows.indptr)) if isinstance(rows, Csr) else factors[:, None]
            )
            values *= np.where(is_word, factors, 1.0)
        return frozen(with_values(rows, values)), offset


@dataclass(frozen=True, kw_only=True)
class OneClassScorer(Scorer):
    """Predicts the only class that a stream has had so far."""

    def scores(self, rows: Rows) -> Array:
        return np.zeros((rows.shape[0], 1))

    def decide(self, scores: Array) -> Array:
        return np.zeros(len(scores), np.int32)

    def log_probabilities(self, scores: Array) -> Array:
        return np.zeros(scores.shape)

    def probabilities(self, scores: Array) -> Array:
        return np.ones(scores.shape)


@immutable
class FittedDynamic(FittedLinear):
    shown = ("low", "high")

    low: Array = array("features")
    high: Array = array("features")
    filters: Filters

    @property
    def has_separate_boundaries(self) -> bool:
        return True

    def scorer(self) -> Scorer:
        if len(self.classes) == 1:
            return OneClassScorer(link="logit")
        linear = self.linear_scorer(link="logit", one_vs_rest=True)
        words = word_runs(self.schema, self.filters)
        return ClippedScorer(
            **vars(linear), low=self.low.copy(), high=self.high.copy(), words=words
        )

    def column_spreads(self) -> Array:
        """A column that is not centred is taken to be either 0 or its typical nonzero value."""
        centres, scales = self.filters.centres_and_scales()
        shares = np.minimum(self.filters.scales[:, COUNT] / max(self.n_rows_seen, 1), 1)
        means, deviations = shares * scales, np.sqrt(shares * (1 - shares)) * scales
        centred = self.filters.centred
        means[centred], deviations[centred] = centres[centred], scales[centred]
        return np.vstack([means, deviations])

    def class_contrasts(self) -> Array:
        """A category's levels share a part of the intercept, which is taken out."""
        contrasts, shares = super().class_contrasts().copy(), self.column_spreads()[0]
        for column in self.schema.inputs:
            if column.n_levels and not self.schema.hashed:
                own = slice(column.start, column.stop)
                means = ratio(contrasts[:, own] @ shares[own], shares[own].sum())
                contrasts[:, own] -= means[:, None]
        return contrasts

    def verify(self) -> None:
        width, centred = self.schema.n_features, self.filters.centred
        check_part("The filters", np.array_equal(centred, np.intersect1d(centred, range(width))))
        check_alike("The filters", self.filters, Filters.new(width, centred, len(self.classes)))
        self.method.check_settings()
        super().verify()


@immutable
class DynamicMethod(IncrementalMethod):
    saves = (FittedDynamic, Filters)
    reads_once = gains_columns = True
    least_classes = 1
    largest_value = np.inf  # outliers are clipped
    memory_remedy = "Use fewer features (--hash-bits, --max-levels, --max-words) or classes"

    drift: Share | Auto = "auto"

    def footprint(self, schema: Schema) -> Footprint:
        size = bytes_for_filters(schema.n_features, len(_centred(schema)), n_scores(schema))
        return Footprint(model=size + size // 2, task=size)

    def filter_settings(self, schema: Schema) -> Array:
        """A category repeats in each of its crosses, which have no measure of their own."""
        n_crosses = sum(c.measure is None and c.source == c.name for c in schema.inputs)
        n_categories = sum(column.n_levels > 0 for column in schema.inputs) - n_crosses
        return filter_settings(self.drift, 1 + 2 * n_crosses / max(n_categories, 2))

    def untrained(self, schema: Schema, some_rows: Sequence[Rows] = ()) -> FittedDynamic:
        filters = Filters.new(schema.n_features, _centred(schema, some_rows), len(schema.labels))
        return self.fitted_from(schema, filters)

    def fit(
        self, schema: Schema, start: FittedDynamic | None, checkpoint: Checkpoint
    ) -> Plan[FittedDynamic]:
        afresh = start is None
        if afresh and len(schema.labels) < 2:
            raise only_one_class(schema)
        if start is None or not start.filters.class_weights.any():
            sample = []
            if _is_wide(schema):
                order = Sample(max(schema.n_rows // _SAMPLE_ROWS, 1))
                sample = yield Pass(Listing(operator.attrgetter("rows")), "sample", order)
            start = self.untrained(schema, sample)
        start.verify()  # a user may have assigned other classes or another width
        filters = start.filters
        if len(schema.labels) > len(start.classes):
            filters = filters.with_classes(
                positions(start.classes, schema.labels), len(schema.labels)
            )
        filtering = Filtering(
            filters, self.filter_settings(start.schema), word_runs(start.schema, filters)
        )
        filters, changes = yield Pass(Several([filtering, _LabelChanges()]), "filter", InOrder())
        if afresh and changes.show_sorting:  # then the order is not that of time
            filters = yield Pass(Viewed(filtering, packed), "filter", Shuffled(0, 0))
        require_weight(filters.class_weights.sum(), schema)
        return self.fitted_from(replace(start.schema, classes=schema.classes), filters)

    def fitted_from(self, schema: Schema, filters: Filters) -> FittedDynamic:
        coef, intercept = filters.parameters()
        centres, scales = filters.centres_and_scales()
        radii = np.where(scales > 0, SPARSE_CLIP * scales, np.inf)
        radii[filters.centred] *= CLIP / SPARSE_CLIP
        return FittedDynamic(
            method=self,
            schema=schema,
            coef=coef,
            intercept=intercept,
            filters=filters,
            low=centres - radii,
            high=centres + radii,
        )


@dataclass
class _LabelChanges:
    """How often the label changes from a row to the next. It is its own reducer."""

    count: int = -1
    last: int = -1
    class_rows: Counter[int] = field(default_factory=Counter)

    def start(self) -> "_LabelChanges":
        return _LabelChanges()

    def add(self, summary: "_LabelChanges", chunk: Chunk) -> "_LabelChanges":
        labels = np.append(summary.last, chunk.labels[chunk.row_weights > 0])
        summary.count += int(np.count_nonzero(np.diff(labels)))
        summary.last = int(labels[-1])
        summary.class_rows.update(dict(enumerate(np.bincount(labels[1:]).tolist())))
        return summary

    @property
    def show_sorting(self) -> bool:
        """Whether each class comes in a few runs, as in sorted files, and not by chance."""
        rows = np.array([n for n in self.class_rows.values() if n], float)
        by_chance = rows.sum() - rows @ rows / max(rows.sum(), 1)
        return bool(0 < self.count < min(_MOST_SORTED_RUNS * len(rows), by_chance / 4))


def _is_wide(schema: Schema) -> bool:
    return not schema.inputs and (schema.n_features > _MOST_CENTRED or schema.hashed)


def _centred(schema: Schema, some_rows: Sequence[Rows] = ()) -> Array:
    """The columns to centre: a table's numbers, or all if they are few, whether dense or sparse.

    Among many columns, the numbers are those that most rows have, with more than one value.
    """
    if schema.inputs:
        return number_features(schema.inputs)
    if not _is_wide(schema):
        return np.arange(schema.n_features)
    if not some_rows:
        return np.arange(0)
    from scipy import sparse

    rows = sparse.vstack([sparse.coo_array(to_matrix(own)) for own in some_rows], "csc")
    rows.eliminate_zeros()
    starts = rows.indptr
    common = np.flatnonzero(2 * np.diff(starts) > rows.shape[0])[:_MOST_CENTRED]
    return np.array([j for j in common if np.ptp(rows.data[starts[j] : starts[j + 1]])], int)


def word_runs(schema: Schema, filters: Filters) -> Array:
    """The start and the end of each text of a table, or else of the columns not centred."""
    if schema.inputs:
        runs = {(column.start, column.stop) for column in schema.inputs if column.terms}
        return np.array(sorted(runs), np.int64).reshape(-1)
    centred = filters.centred
    edges = np.column_stack([np.append(0, centred + 1), np.append(centred, schema.n_features)])
    return edges[edges[:, 0] < edges[:, 1]].reshape(-1)
