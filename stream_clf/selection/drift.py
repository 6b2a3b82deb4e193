"""Comparing new rows with a model's profile of its training rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk, as_rows, concatenated, to_matrix
from stream_clf.data.columns import check_columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import InputColumn, Schema
from stream_clf.display import MOST_LISTED, Result, Table, note_unlisted
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Listing, Pass, Plan, immediately
from stream_clf.engine.row_orders import AnyOrder, Sample
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import MISSING_LEVEL
from stream_clf.features.encoding.recipe import table_recipe
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.neighbors.knn import FittedNeighbors
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.profile import InputProfile
from stream_clf.models.profiling import NUMBER, TEXT, TOTAL, Measures, measured_inputs, with_profile
from stream_clf.notebook import frame
from stream_clf.selection.json_data import json_data
from stream_clf.wording import counted

if TYPE_CHECKING:
    from pandas import DataFrame

_LEAST_PSI = 0.1  # below this, by convention, a population is stable
_FALSE_ALARMS = 1e-3  # the chance that any column of unchanged rows passes the test
_MOST_EDGES = 64
_FEWEST_TIES = 5  # points of one value, which then has a bin of its own
_FEWEST_ROWS, _MOST_VALUES = 1000, 2**19  # that are compared
_SCORED_ROWS = 200
_FIGURES = "psi", "missing", "unseen", "out_of_range", "effect", "drifted"


class _Input(NamedTuple):
    """A value equal to the `gap` is missing, and the recipe puts `filling` in its place."""

    column: InputColumn
    kind: int
    gap: float = math.nan
    filling: float = math.nan
    levels: Sequence[str] = ()
    decode: Callable[[Array], Array] = np.asarray


class ColumnDrift(NamedTuple):
    """`shares` has a row for training and one for now. `bins` gives their names."""

    name: str
    psi: float
    missing: float
    unseen: float
    out_of_range: float
    drifted: bool
    shares: Array
    bins: Callable[[], list[str]]
    effect: float = math.nan


@dataclass(frozen=True, repr=False)
class Drift(Result):
    """How new rows differ from a model's training rows.

    Attributes
    ----------
    columns : list
        The figures of each input column, the worst first.
    n_rows, n_compared : int
        How many rows there are, and how many of them were compared.
    """

    columns: list[ColumnDrift]
    n_rows: int
    n_compared: int

    @property
    def drifted(self) -> list[str]:
        """The names of the input columns that have drifted, the worst first."""
        return [column.name for column in self.columns if column.drifted]

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON data."""
        columns = {c.name: {name: getattr(c, name) for name in _FIGURES} for c in self.columns}
        return {**vars(self), "drifted": self.drifted, "columns": json_data(columns)}

    def to_frame(self) -> "DataFrame":
        """By column: psi, missing, unseen, out_of_range, effect and drifted."""
        figures = {name: [getattr(c, name) for c in self.columns] for name in _FIGURES}
        return frame({"column": [c.name for c in self.columns]} | figures, "column")

    def tables(self, everything: bool = False) -> list[Table]:
        n_drifted = len(self.drifted)
        shown = self.columns if everything else self.columns[: max(MOST_LISTED, n_drifted)]
        rows = [
            [c.name, f"{c.psi:.3f}"]
            + [f"{share:.1%}" for share in (c.missing, c.unseen, c.out_of_range)]
            + ["" if math.isnan(c.effect) else f"{c.effect:.4f}", "yes" * c.drifted]
            for c in shown
        ]
        notes = note_unlisted(len(self.columns) - len(shown), "column")
        if n_drifted:
            notes.append("The effect is how far a column's drift moves a prediction, on average.")
        if self.n_compared < self.n_rows:
            notes.append(f"From an even sample of {counted(self.n_compared, 'row')}.")
        title = f"Drift in {n_drifted:,} of {counted(len(self.columns), 'column')}"
        header = "", "PSI", "missing", "unseen", "out of range", "effect", "drifted"
        return [Table(f"{title}, on {counted(self.n_rows, 'row')}", header, rows, notes)]


def require_profile(model: FittedPipeline) -> InputProfile:
    profile, schema, inner = model.profile, model.input_schema, model.uncalibrated
    if isinstance(inner, FittedNeighbors) and not (profile or model.steps):
        parts = inner.training.parts()  # a model that only refers to its rows can sample them now
        if loaders := [part for part in parts if isinstance(part, Loader)]:
            rows = Dataset.of(loaders, schema)
            _, profile = rows.run(with_profile(immediately(None), rows.schema))
    if profile is None or not profile.fits(len(measured_inputs(schema))):
        raise DataError(
            "This model has no profile of its training rows, so there is nothing to compare with. "
            "Models from earlier releases have none. Fit it again."
        )
    return profile


def measure_drift(model: FittedPipeline, data: Dataset) -> Drift:
    profile, schema = require_profile(model), model.input_schema
    check_columns(schema, data.schema, model.classifier.method.title)
    inputs = list(_describe_inputs(schema))
    values, some = data.run(_sample(Measures.of(schema), data.schema))
    found = list(_compare(profile, inputs, values))
    drifted = {n: inputs[n] for n, column in enumerate(found) if column.drifted}
    for n, effect in _effects(model, profile, drifted, some) if drifted else ():
        found[n] = found[n]._replace(effect=effect)
    # A drifted text, whose effect is not known, comes first.
    found.sort(key=lambda c: (not c.drifted, -c.effect if c.effect >= 0 else -math.inf, -c.psi))
    return Drift(found, data.n_rows, values.shape[1])


def _sample(measures: Measures, schema: Schema) -> Plan[tuple[Array, Rows]]:
    """The values of many rows, and a few of the rows themselves."""
    stride = -(-schema.n_rows // max(_MOST_VALUES // len(measures.kinds), _FEWEST_ROWS))
    few = Sample(max(schema.n_rows // stride // _SCORED_ROWS, 1))
    reducer = Listing(partial(_measure_chunk, measures, stride, few))
    parts = yield Pass(reducer, "drift", Sample(stride) if stride > 1 else AnyOrder())
    values, chunks = zip(*parts, strict=True)
    return np.hstack(values), concatenated(chunks).rows


def _measure_chunk(
    measures: Measures, stride: int, few: Sample, chunk: Chunk
) -> tuple[Array, Chunk]:
    picks = np.flatnonzero(few.holds(chunk.ids // stride))
    return measures(chunk.rows, np.arange(chunk.n_rows)), Chunk(chunk.rows).take(picks)


def _describe_inputs(schema: Schema) -> Iterator[_Input]:
    recipe = table_recipe(schema.recipe)
    encoders = {own.name: own for own in recipe.inputs} if recipe else {}
    for column, kind in measured_inputs(schema):
        own = encoders.get(column.source)
        if kind in (TEXT, TOTAL):
            yield _Input(column, kind, gap=0.0)
        elif own is None or recipe is None:
            yield _Input(column, kind)
        elif kind == NUMBER:
            divide = recipe.divide if column.kind == "number" else None
            mean = getattr(own, "mean", None) if own.name == column.name else None
            filling = math.nan if mean is None else mean / (divide or 1)
            # Without a feature that marks it, a gap shows only by its filling.
            gap = filling if column.stop == column.start + 1 else math.nan
            yield _Input(column, kind, gap, filling, (), partial(own.decode, divide=divide))
        else:
            gap = own.strings.index(MISSING_LEVEL) if MISSING_LEVEL in own.strings else math.nan
            yield _Input(column, kind, gap, levels=own.strings)


def _compare(profile: InputProfile, inputs: list[_Input], values: Array) -> Iterator[ColumnDrift]:
    from scipy.special import chdtrc, rel_entr

    kinds, gaps, n_levels = np.array([(own.kind, own.gap, len(own.levels)) for own in inputs]).T
    gaps[(kinds == NUMBER) & (profile.points == gaps[:, None]).any(axis=1)] = np.nan  # a real value
    limits = np.where(n_levels, [[0.0], [np.inf]], np.nan_to_num(profile.limits))
    edges = np.empty((len(inputs), _MOST_EDGES))
    counts = np.empty((2, len(inputs), _MOST_EDGES + 2))
    _count_in_bins(profile.points, values, gaps.copy(), limits, edges, counts)
    shares = counts / counts.sum(axis=2, keepdims=True)
    # Even unchanged rows bring new levels, at most at this rate (Good and Turing).
    forgiven = (shares[1, :, 0] - shares[0, :, 0]).clip(0, n_levels / profile.n_rows)
    counts[1, :, 0] -= forgiven * values.shape[1]
    counts[0] = shares[0] * profile.n_sampled
    sizes = counts.sum(axis=2, keepdims=True).clip(1e-9)
    before, now = counts / sizes
    padding = 0.5 / sizes[1].clip(max=profile.points.shape[1])  # an empty bin has half a row
    psi = ((now - before) * np.log((now + padding) / (before + padding))).sum(axis=1)
    evidence = 2 * rel_entr(counts.clip(0), sizes * counts.sum(axis=0) / sizes.sum(axis=0))
    freedom = 2 + np.count_nonzero(edges[:, 1:] > edges[:, :-1], axis=1)
    chances = chdtrc(freedom, evidence.sum(axis=(0, 2)).clip(0))  # the G-test of two samples
    drifted = (psi > _LEAST_PSI) & (chances * len(inputs) < _FALSE_ALARMS)
    for n, own in enumerate(inputs):
        below, above, missing = (shares.item(1, n, at) for at in (0, -2, -1))
        unseen, outside = (below, 0.0) if own.levels else (0.0, below + above)
        figures = psi.item(n), missing, unseen, outside, drifted.item(n)
        bins = shares[:, n], partial(_bin_names, edges[n], own)
        yield ColumnDrift(own.column.name, *figures, *bins)


@exact_kernel
def _count_in_bins(
    points: Array, values: Array, gaps: Array, limits: Array, edges: Array, counts: Array
) -> None:
    """Bins start at the training deciles, and a common value has its own.

    The first bin is below the `limits`, and the last two are above them and missing.
    """
    size = points.shape[1]
    for n in range(len(points)):
        edges[n], edges[n, 0] = np.nextafter(limits[1, n], np.inf), limits[0, n]
        at, first = 1, 0
        for end in range(1, size + 1):
            x = points[n, first]
            if end < size and points[n, end] == x:
                continue
            is_common = end - first >= max(_FEWEST_TIES, size / 20)
            if x >= limits[0, n] and (
                is_common or 10 * max(first - 1, 0) // size < 10 * (end - 1) // size
            ):
                edges[n, at], edges[n, at + 1] = x, np.nextafter(x, np.inf) if is_common else x
                at += 2
            first = end
        for side, own in enumerate((points[n], values[n])):
            left = _count_from(own, -np.inf, gaps[n])
            counts[side, n, -1] = len(own) - left
            for e, edge in enumerate(edges[n]):
                above = left if e and edge == edges[n, e - 1] else _count_from(own, edge, gaps[n])
                counts[side, n, e], left = left - above, above
            counts[side, n, -2] = left


@helper
def _count_from(values: Array, least: float, gap: float) -> int:
    found = 0
    for i in range(len(values)):
        found += (values[i] >= least) & (values[i] != gap)
    return found


def _bin_names(edges: Array, own: _Input) -> list[str]:
    if own.levels:
        starts = np.ceil(edges).clip(0, len(own.levels)).astype(int)
        runs = (own.levels[start:stop] for start, stop in pairwise(starts))
        names = ["".join(run[:1]) + f" and {len(run) - 1:,} more" * (len(run) > 1) for run in runs]
        return ["unseen", *names, "", "missing"]
    previous = np.append(np.nan, edges[:-1])
    is_past = np.nextafter(previous, np.inf) == edges  # the edge that ends a common value's bin
    starts = own.decode(np.where(is_past, previous, edges)[:-1])
    shown = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in starts]
    signs = ["=" if alone else ">" if past else "≥" for past, alone in pairwise(is_past)]
    return ["below range", *map("{} {}".format, signs, shown), "above range", "missing"]


def _effects(
    model: FittedPipeline, profile: InputProfile, drifted: dict[int, _Input], rows: Rows
) -> Iterator[tuple[int, float]]:
    """Score the rows again, with a column's values replaced by training values of the same rank."""
    schema, points = model.input_schema, profile.points
    scorer, steps = model.classifier.scorer(), Chain([step.chunk_map() for step in model.steps])
    values, cells = Measures.of(schema)(rows, np.arange(rows.shape[0])), values_of(rows)
    if not schema.inputs and np.isnan(cells).any():  # in an array, whose model may refuse NaN
        typical = np.nan_to_num(points[:, points.shape[1] // 2])
        typical = np.broadcast_to(typical, schema.n_features)
        typical = typical[rows.indices] if isinstance(rows, Csr) else typical
        rows = with_values(rows, np.where(np.isnan(cells), typical, cells))

    def predict(rows: Rows) -> Array:
        scores = scorer.scores(steps(Chunk(rows)).rows)
        return scorer.probabilities(scores) if scorer.has_probabilities else np.nan_to_num(scores)

    now = predict(rows)
    for n, own in drifted.items():
        if own.kind not in (TEXT, TOTAL):
            ranks = values[n].argsort(kind="stable").argsort() + 0.5
            usual = points[n, (ranks * points.shape[1] / len(ranks)).astype(int)]
            yield n, float(np.abs(predict(_replaced(rows, own, usual)) - now).max(axis=1).mean())


def _replaced(rows: Rows, own: _Input, values: Array) -> Rows:
    """The rows, with these values in one input column: the reverse of `Measures`."""
    from scipy import sparse

    start, stop, matrix = own.column.start, own.column.stop, to_matrix(rows)
    block: Any
    if own.kind == NUMBER:
        gaps = np.isnan(values)
        block = np.column_stack([np.where(gaps, own.filling, values), gaps])[:, : stop - start]
    else:  # unseen levels are pooled in the last feature
        block = sparse.eye_array(stop - start, format="csr")[values.astype(int)]
    if isinstance(rows, Csr):
        return as_rows(
            sparse.hstack([matrix[:, :start], sparse.csr_array(block), matrix[:, stop:]])
        )
    return np.hstack([rows[:, :start], block.toarray() if own.levels else block, rows[:, stop:]])
