"""Comparing new rows with a model's profile of its training rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_clf.chunk import Chunk, concatenated
from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import NUMBER, TEXT, TOTAL, check_columns
from stream_clf.display import MOST_LISTED, Result, Table, frame, json_data, note_unlisted
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Listed, Pass, Plan, immediately
from stream_clf.engine.row_orders import Sample, one_in
from stream_clf.errors import DataError
from stream_clf.features.encoding.kinds.base import Legend
from stream_clf.features.encoding.recipe import legends_of
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.neighbors.knn import FittedNeighbors
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.profiling import (
    UNSEEN,
    InputProfile,
    Measures,
    measured_inputs,
    with_profile,
)
from stream_clf.wording import counted, first_of

if TYPE_CHECKING:
    from pandas import DataFrame

_LEAST_PSI = 0.1  # below this, by convention, a population is stable
_FALSE_ALARMS = 1e-3  # the chance that any column of unchanged rows passes the test
_MOST_EDGES = 64
_FEWEST_TIES = 5  # points of one value, which then has a bin of its own
_FLOAT32, _SIX_DIGITS = 2**-23, 5e-6  # how far rounding moves a number, for its size
_FEWEST_ROWS, _MOST_VALUES = 500, 2**18  # that are compared; a wide profile has 400 rows
_FEWEST_SCORED, _MOST_SCORED = 20, 200  # rows, for the effect of one column
_COPIED_BYTES = 2**20  # of the rows that are scored at once, so that they stay in the cache
_Sums = tuple[Array, Listed[Chunk], Listed[Array]]


@dataclass(frozen=True, repr=False, eq=False)
class Drift(Result):
    """How new rows differ from a model's training rows.

    Attributes
    ----------
    names : list of str
        The input columns, the worst first.
    figures : dict of ndarray
        Their "psi", "missing", "unseen", "out_of_range", "effect" and "drifted".
    n_rows, n_compared : int
        How many rows there are, and how many of them were compared.
    """

    names: list[str]
    figures: dict[str, Array]
    n_rows: int
    n_compared: int
    # For a position in `names`: the names of its bins, and their shares in training and now.
    bins: Callable[[int], tuple[list[str], Array]] = field(kw_only=True)

    @property
    def drifted(self) -> list[str]:
        """The names of the input columns that have drifted, the worst first."""
        return self.names[: self.figures["drifted"].sum()]

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON data."""
        columns = {
            name: {figure: values[n] for figure, values in self.figures.items()}
            for n, name in enumerate(self.names)
        }
        counts = {"n_rows": self.n_rows, "n_compared": self.n_compared}
        return {"columns": json_data(columns), **counts, "drifted": self.drifted}

    def to_frame(self) -> "DataFrame":
        """By column: psi, missing, unseen, out_of_range, effect and drifted."""
        return frame({"column": self.names} | self.figures, "column")

    def tables(self, everything: bool = False) -> list[Table]:
        n_drifted = len(self.drifted)
        shown = self.names if everything else self.names[: max(MOST_LISTED, n_drifted)]
        rows = []
        for name, psi, *shares, effect, drifted in zip(shown, *self.figures.values(), strict=False):
            verdict = "" if math.isnan(effect) else f"{effect:.4f}", "yes" if drifted else ""
            rows.append([name, f"{psi:.3f}", *map("{:.1%}".format, shares), *verdict])
        notes = note_unlisted(len(self.names) - len(shown), "column")
        if n_drifted:
            notes.append("The effect is how far a column's drift moves a prediction, on average.")
        if self.n_compared < self.n_rows:
            notes.append(f"From an even sample of {counted(self.n_compared, 'row')}.")
        title = f"Drift in {n_drifted:,} of {counted(len(self.names), 'column')}"
        header = "", "PSI", "missing", "unseen", "out of range", "effect", "drifted"
        return [Table(f"{title}, on {counted(self.n_rows, 'row')}", header, rows, notes)]


def require_profile(model: FittedPipeline) -> InputProfile:
    profile, schema, inner = model.profile, model.input_schema, model.uncalibrated
    if isinstance(inner, FittedNeighbors) and not (profile or model.steps):
        parts = inner.training.parts()  # a model that only refers to its rows can sample them now
        if loaders := [part for part in parts if isinstance(part, Loader)]:
            rows = Dataset.of(loaders, schema)
            _, profile = rows.run(with_profile(immediately(None), rows.schema))
    if profile is None or not profile.fits(len(Measures.of(schema).kinds)):
        raise DataError(
            "This model has no profile of its training rows, so there is nothing to compare with. "
            "Models from earlier releases have none. Fit it again."
        )
    return profile


def measure_drift(model: FittedPipeline, profile: InputProfile, data: Dataset) -> Drift:
    schema = model.input_schema
    check_columns(schema, data.schema, model.classifier.method.title)
    measures = Measures.of(schema)
    inputs = list(legends_of(measured_inputs(schema), schema))
    n_levels = np.array([len(own.levels) for own in inputs])
    gaps = np.array([own.gap for own in inputs], float)
    is_real = (measures.kinds == NUMBER) & (profile.points == gaps[:, None]).any(axis=1)
    gaps[is_real] = np.nan
    edges = _choose_edges(profile, n_levels)
    stride = -(-data.n_rows // max(_MOST_VALUES // len(inputs), _FEWEST_ROWS))
    few = Sample(max(data.n_rows // stride // _MOST_SCORED, 1))
    categories = np.flatnonzero(n_levels)
    counting = _Counting(measures, _allow_for_rounding(edges), gaps, categories, stride, few)
    now, some, levels = data.run(counting.plan())
    counts = np.stack([counting.count(profile.points), now])
    shares = counts / counts.sum(axis=2, keepdims=True)
    psi, drifted = _test_bins(profile, counts, n_levels, edges)
    for n, own in zip(categories.tolist(), np.hstack(levels), strict=True):
        psi[n] = max(psi[n], of_vanished := _test_vanished(profile, n, own))
        drifted[n] |= of_vanished > _LEAST_PSI
    effects = np.full(len(inputs), np.nan)
    scored = np.flatnonzero(drifted & ~np.isin(measures.kinds, (TEXT, TOTAL)))
    if len(scored):
        fillings = np.array([own.filling for own in inputs])
        # All columns together score about as many rows as `evaluate` would.
        wanted = max(max(data.n_rows, _FEWEST_ROWS) // len(scored), _FEWEST_SCORED)
        kept = concatenated(some)
        rows = kept.take(np.arange(0, kept.n_rows, max(kept.n_rows // wanted, 1))).rows
        effects[scored] = _measure_effects(model, profile, measures, fillings, scored, rows)
    below, above, missing = shares[1][:, [0, -2, -1]].T
    figures = {
        "psi": psi,
        "missing": missing,
        "unseen": np.where(n_levels, below, 0.0),
        "out_of_range": np.where(n_levels, 0.0, below + above),
        "effect": effects,
        "drifted": drifted,
    }
    # A drifted text, whose effect is not known, comes first.
    order = np.lexsort([-psi, -np.nan_to_num(effects, nan=np.inf), ~drifted])
    inputs = [inputs[n] for n in order]
    return Drift(
        [own.name for own in inputs],
        {name: values[order] for name, values in figures.items()},
        data.n_rows,
        int(now[0].sum()),
        bins=partial(_describe_bins, inputs, edges[order], shares[:, order]),
    )


def _choose_edges(profile: InputProfile, n_levels: Array) -> Array:
    """For each column, where its bins start. The last edge, above the range, may repeat."""
    least, greatest = np.where(n_levels, [[0.0], [np.inf]], np.nan_to_num(profile.limits))
    edges = np.repeat(np.nextafter(greatest, np.inf)[:, None], _MOST_EDGES, axis=1)
    edges[:, 0] = least
    return edges[:, : _place_edges(profile.points, edges) + 1].copy()


@exact_kernel
def _place_edges(points: Array, edges: Array) -> int:
    """Bins start at the training deciles, and a common value has its own. Returns the most."""
    size, most = points.shape[1], 1
    for n in range(len(points)):
        at, first = 1, 0
        for end in range(1, size + 1):
            x = points[n, first]
            if end < size and points[n, end] == x:
                continue
            is_common = end - first >= max(_FEWEST_TIES, size / 20)
            is_decile = 10 * max(first - 1, 0) // size < 10 * (end - 1) // size
            if x >= edges[n, 0] and (is_common or is_decile):
                edges[n, at] = x
                if is_common:
                    edges[n, at + 1] = np.nextafter(x, np.inf)
                at += 1 + is_common
            first = end
        most = max(most, at)
    return most


def _allow_for_rounding(edges: Array) -> Array:
    """Move the edges off their values, which then keep their bins as float32 or in six digits."""
    before = np.nextafter(edges, -np.inf)
    is_end = (edges == edges[:, -1:]) | (before == np.roll(edges, 1, axis=1))
    sizes = np.abs(np.where(is_end, before, edges))
    slack = sizes * np.where(sizes == sizes.round(), _FLOAT32, _SIX_DIGITS)  # text keeps integers
    # Close values far from 0, such as times, stay apart. So do a constant and the next integer.
    spans = edges[:, -1:] - edges[:, :1]
    slack = np.minimum(slack, np.where(spans > _FLOAT32 * sizes[:, :1], spans / 1000, 0.25))
    return np.maximum.accumulate(edges + np.where(is_end, slack, -slack), axis=1)


@dataclass(frozen=True)
class _Counting:
    """Counts the values of one of `stride` rows into bins.

    It keeps a `few` of those rows, and the levels that all of them have in the `categories`.
    """

    measures: Measures
    edges: Array
    gaps: Array
    categories: Array
    stride: int
    few: Sample

    def plan(self) -> Plan[_Sums]:
        counts, some, levels = yield Pass(self, "drift", one_in(self.stride))
        return counts, some, levels

    def start(self) -> _Sums:
        return self.count(np.empty((len(self.edges), 0))), Listed(), Listed()

    def add(self, sums: _Sums, chunk: Chunk) -> _Sums:
        counts, some, levels = sums
        kept = np.flatnonzero(self.few.holds(chunk.ids // self.stride))
        some.append(Chunk(chunk.rows).take(kept))
        values = self.measures(chunk)
        levels.append(values[self.categories])
        return counts + self.count(values), some, levels

    def count(self, values: Array) -> Array:
        """A column's first bin is below its range, and its last two are above it and missing."""
        counts = np.empty((len(self.edges), self.edges.shape[1] + 2))
        _count_in_bins(values, self.gaps, self.edges, counts)
        return counts


@exact_kernel
def _count_in_bins(values: Array, gaps: Array, edges: Array, counts: Array) -> None:
    for n in range(len(values)):
        own = values[n]
        left = _count_from(own, -np.inf, gaps[n])
        counts[n, -1] = len(own) - left
        for e, edge in enumerate(edges[n]):
            above = left if e and edge == edges[n, e - 1] else _count_from(own, edge, gaps[n])
            counts[n, e], left = left - above, above
        counts[n, -2] = left


@helper
def _count_from(values: Array, least: float, gap: float) -> int:
    found = 0
    for i in range(len(values)):
        found += (values[i] >= least) & (values[i] != gap)
    return found


def _test_bins(
    profile: InputProfile, counts: Array, n_levels: Array, edges: Array
) -> tuple[Array, Array]:
    """The PSI of each column, and whether it has drifted. `counts` are of training, and of now."""
    from scipy.special import chdtrc, rel_entr

    totals = counts.sum(axis=2)
    below = counts[:, :, 0] / totals
    counts = counts * [[[profile.n_sampled / profile.points.shape[1]]], [[1]]]
    # Even unchanged rows bring new levels, at most at this rate (Good and Turing).
    counts[1, :, 0] -= (below[1] - below[0]).clip(0, n_levels / profile.n_rows) * totals[1]
    sizes = counts.sum(axis=2, keepdims=True).clip(1e-9)
    before, now = counts / sizes
    padding = 0.5 / sizes[1].clip(max=profile.points.shape[1])  # an empty bin has half a row
    psi = ((now - before) * np.log((now + padding) / (before + padding))).sum(axis=1)
    evidence = 2 * rel_entr(counts.clip(0), sizes * counts.sum(axis=0) / sizes.sum(axis=0))
    freedom = 2 + np.count_nonzero(edges[:, 1:] > edges[:, :-1], axis=1)
    chances = chdtrc(freedom, evidence.sum(axis=(0, 2)).clip(0))  # the G-test of two samples
    return psi, (psi > _LEAST_PSI) & (chances * len(edges) < _FALSE_ALARMS)


def _test_vanished(profile: InputProfile, n: int, levels: Array) -> float:
    """The PSI of the training levels that new rows lack, which deciles hide. 0 if it is noise."""
    points = profile.points[n]
    found, counts = np.unique(levels, return_counts=True)
    # Even unchanged rows lack levels, whose share is that of the ones seen once (Good and Turing).
    share = np.isin(points, found, invert=True).mean() - np.sum(counts == 1) / len(levels)
    # Training overrates the levels that it happened to see, by the share that is now unseen.
    share -= max(np.mean(levels == UNSEEN) - np.mean(points == UNSEEN), 0)
    variance = (1 / len(points) + 1 / profile.n_sampled) / 4 + 1 / len(levels)  # at most
    if share <= math.sqrt(2 * variance * math.log(len(profile.points) / _FALSE_ALARMS)):
        return 0.0
    return float(share * math.log1p(2 * share * min(len(points), len(levels))))  # padded as a bin


def _describe_bins(
    inputs: list[Legend], edges: Array, shares: Array, n: int
) -> tuple[list[str], Array]:
    own, edges = inputs[n], edges[n]
    if own.levels:
        starts = np.ceil(edges).clip(0, len(own.levels)).astype(int)
        runs = (own.levels[start:stop] for start, stop in pairwise(starts))
        names = [first_of(run[0], len(run)) if run else "" for run in runs]
        return ["unseen", *names, "", "missing"], shares[:, n]
    previous = np.append(np.nan, edges[:-1])
    is_past = np.nextafter(previous, np.inf) == edges  # the edge that ends a common value's bin
    starts = own.decode(np.where(is_past, previous, edges)[:-1])
    shown = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in starts]
    signs = ["=" if alone else ">" if past else "≥" for past, alone in pairwise(is_past)]
    names = ["below range", *map("{} {}".format, signs, shown), "above range", "missing"]
    return names, shares[:, n]


def _measure_effects(
    model: FittedPipeline,
    profile: InputProfile,
    measures: Measures,
    fillings: Array,
    columns: Array,
    rows: Rows,
) -> Array:
    """Score the rows again, with a column's values replaced by training values of the same rank."""
    schema, points, n_rows = model.input_schema, profile.points, rows.shape[0]
    scorer, steps = model.classifier.scorer(), Chain([step.chunk_map() for step in model.steps])
    ranks = measures(Chunk(rows))[columns].argsort(kind="stable").argsort() + 0.5
    usual = points[columns[:, None], (ranks * points.shape[1] / n_rows).astype(int)]
    cells = values_of(rows)
    if not schema.inputs and np.isnan(cells).any():  # in an array, whose model may refuse NaN
        typical = np.nan_to_num(points[:, points.shape[1] // 2])
        typical = np.broadcast_to(typical, schema.n_features)
        typical = typical[rows.indices] if isinstance(rows, Csr) else typical
        rows = with_values(rows, np.where(np.isnan(cells), typical, cells))

    def predict(rows: Rows) -> Array:
        scores = scorer.scores(steps(Chunk(rows)).rows)
        return scorer.probabilities(scores) if scorer.has_probabilities else np.nan_to_num(scores)

    now, effects = predict(rows), []
    widest = max(8 * cells.size, now.nbytes, *(8 * n_rows * step.width for step in model.steps))
    size = max(_COPIED_BYTES // widest, 1)
    for start in range(0, len(columns), size):
        own = columns[start : start + size]
        copies = measures.replace_values(rows, own, usual[start : start + size], fillings[own])
        changes = predict(copies).reshape(len(own), *now.shape) - now
        effects.append(np.abs(changes).max(axis=2).mean(axis=1))
    return np.concatenate(effects)
