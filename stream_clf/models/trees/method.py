"""Fitting boosted trees, with every setting taken from the data."""

import functools
import math
from dataclasses import replace
from numbers import Integral
from typing import Annotated

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.schema import Schema
from stream_clf.data.splits import Split, inner_hold_out, seed_of
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Listing, Pass, Plan
from stream_clf.engine.row_orders import one_in
from stream_clf.kernels.forest import MOST_LEAVES
from stream_clf.kernels.growing import cell_width
from stream_clf.kernels.rows import Array
from stream_clf.models.additive.inputs import InputValues, inputs_of
from stream_clf.models.classifier import n_scores, warn_of_empty_classes
from stream_clf.models.method import immutable, require_weight
from stream_clf.models.settings import Auto, Count, Seed, number_rule
from stream_clf.models.tabular import TableMethod
from stream_clf.models.trees.fitted import FittedTrees
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.copies import find_originals, hash_rows
from stream_clf.solvers.thresholds import SIDE_BY_SIDE
from stream_clf.solvers.trees.binning import Binning, LevelColumns, NumberColumn
from stream_clf.solvers.trees.boosting import STAGE_TREES, Boosted, Boosting, best_of
from stream_clf.solvers.trees.counts import on_counted_rows
from stream_clf.solvers.trees.forest import Forest
from stream_clf.solvers.trees.levels import N_FOLDS, LabelledSample, find_binning
from stream_clf.solvers.trees.sampling import Deriving, folds_of, number_by_values
from stream_clf.solvers.trees.stage import Grower

_MOST_TREES = 2000
_FEWEST_ROWS_TO_HOLD_OUT, _TREES_FOR_FEW_ROWS = 100, 100
_REFIT_SHARE = 0.05  # if more rows were held out, the trees are grown again with them
_MOST_HELD_OUT, _MOST_HOLD_OUTS = 0.15, 6
_ENOUGH_EVIDENCE = 200  # a constant's log loss, summed over the held-out rows
_SURVEYED_VALUES, _MOST_SURVEYED_ROWS = 2**21, 2**18
_ROWS_PER_LEAF, _SAMPLE_SHARE = 4096, 0.5
_TREE_BYTES = 24 * 2**20  # of the sample that a tree grows on, and again of its histograms
_LEAST_COPIED = 0.1  # the share of the rows that are copies, and of those that are not
_RATE = number_rule("above 0 and at most 1", lambda rate: 0 < rate <= 1)
_LEAVES = number_rule(
    f"an integer from 2 to {MOST_LEAVES}", lambda n: 2 <= n <= MOST_LEAVES, Integral
)


@immutable
class TreesMethod(TableMethod):
    saves = (FittedTrees, Binning, NumberColumn, LevelColumns, Forest)
    reads_once = True  # and then its own columns, which need the memory
    takes_checkpoint = True
    splits_rows = True
    memory_remedy = "Use fewer columns or classes"

    n_estimators: Count | Auto = "auto"
    learning_rate: Annotated[float, _RATE] | Auto = "auto"
    max_leaf_nodes: Annotated[int, _LEAVES] | Auto = "auto"
    random_state: Seed = 0

    def footprint(self, schema: Schema) -> Footprint:
        n_inputs, n_rows = len(inputs_of(schema)), schema.n_rows
        level_bytes = 24 * (N_FOLDS + 1)  # of the tables that give a level its bins
        survey = (4 * 8 * n_inputs + level_bytes) * _surveyed_rows(schema)
        sample = 3 * self._sample_rows(schema) * _sample_row_bytes(schema)
        histograms = 4 * cell_width(n_scores(schema)) * self._n_leaves(schema) * 256 * n_inputs
        chunk_rows = min(n_rows, int(CHUNK_BYTES / max(schema.row_bytes, 1)))
        growing = sample + SIDE_BY_SIDE * min(histograms, _TREE_BYTES)
        return Footprint(max(survey, growing), 8 * n_scores(schema) * chunk_rows)

    def whole_fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedTrees]:
        """Counts are read before class weights multiply them."""

        def fit(n_rows: int) -> Plan[FittedTrees]:
            return TableMethod.whole_fit(self, replace(schema, n_rows=n_rows), start, checkpoint)

        values_of, most = InputValues.of(inputs_of(schema)), _most_surveyed_rows(schema)
        fitted = yield from on_counted_rows(fit, schema.n_rows, values_of, most)
        return replace(fitted, schema=schema)

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedTrees]:
        n_trees, loss, found = self.n_estimators, None, None
        if n_trees == "auto" and schema.n_rows < _FEWEST_ROWS_TO_HOLD_OUT:
            n_trees = _TREES_FOR_FEW_ROWS
        elif n_trees == "auto":
            n_trees, loss, found = yield from self._count_trees(schema, checkpoint)
        if found is None:
            deriving = yield from self._survey(schema, None)
            assert deriving is not None
            found = yield from self._boost(schema, deriving, n_trees, checkpoint / "all")
        deriving, boosted = found
        return FittedTrees(
            method=self,
            schema=schema,
            binning=deriving.binning.without_folds(),
            n_cuts=deriving.binning.n_cuts,
            forest=Forest.joined(boosted.stages[: -(-n_trees // STAGE_TREES)], n_scores(schema)),
            intercept=deriving.base.astype(float),
            learning_rate=self._rate(schema),
            max_leaf_nodes=self._n_leaves(schema),
            validation_loss=loss,
        )

    def _count_trees(
        self, schema: Schema, checkpoint: Checkpoint
    ) -> Plan[tuple[int, float | None, tuple[Deriving, Boosted] | None]]:
        """The best number, its held-out loss, and the fit that found it if that is as good as any.

        Few rows, or few of a rare class, tell little. Then others are held out in turn.
        """
        share, trials = min(_MOST_HELD_OUT, 30 / math.sqrt(schema.n_rows)), list[Boosted]()
        seed, split, found = seed_of(self.random_state), None, None
        for number in range(_MOST_HOLD_OUTS // (2 if schema.timed else 1)):
            split = yield from inner_hold_out(schema, share, seed, number, split)
            deriving = yield from self._survey(schema, split)
            if deriving is None:
                continue
            found = yield from self._boost(schema, deriving, _MOST_TREES, checkpoint / number)
            trials.append(replace(found[1], stages=[]))
            if sum(own.evidence for own in trials) >= _ENOUGH_EVIDENCE:
                break
        n_stages, loss = best_of(trials)
        if loss is None or found is None:
            return _TREES_FOR_FEW_ROWS, None, None
        # A group cannot be cut, so it may hold out far more than the share.
        left_out = max(share, trials[0].n_held_out / schema.n_rows)
        if left_out <= _REFIT_SHARE and not (number or schema.timed) and found[0].known.all():
            return n_stages * STAGE_TREES, loss, found
        unseen = min(left_out, 0.5)  # more rows bear more trees
        return min(round(n_stages * STAGE_TREES / (1 - unseen)), _MOST_TREES), loss, None

    def _boost(
        self, schema: Schema, deriving: Deriving, n_trees: int, checkpoint: Checkpoint
    ) -> Plan[tuple[Deriving, Boosted]]:
        binning, monotone = deriving.binning, self.directions(schema)
        directions = np.array([monotone.get(inputs[0], 0) for inputs in binning.inputs], np.int64)
        n_leaves, rate = self._n_leaves(schema), self._rate(schema)
        grower = Grower(binning.sizes, directions, n_leaves, rate, _TREE_BYTES)
        boosting = Boosting(deriving, grower, n_trees, schema.n_rows, self._sample_rows(schema))
        return deriving, (yield from boosting.run(checkpoint))

    def _survey(self, schema: Schema, split: Split | None) -> Plan[Deriving | None]:
        """The columns and the base score, from a sample. None if the split leaves one class."""
        inputs, n_classes, seed = inputs_of(schema), len(schema.labels), seed_of(self.random_state)
        values_of, stride = InputValues.of(inputs), -(-schema.n_rows // _surveyed_rows(schema))
        for has_copies in False, True:
            reducer = Listing(functools.partial(_learnt_rows, values_of, split, seed, has_copies))
            parts = yield Pass(reducer, "sample", one_in(stride))
            values, targets, weights, folds = (np.hstack(own) for own in zip(*parts, strict=True))
            del parts
            originals = find_originals(values, hash_rows(values), targets)
            is_original = originals == np.arange(len(targets))
            if has_copies or schema.grouped or not _copies_matter(is_original, targets):
                break
        known = np.bincount(targets, minlength=n_classes) > 0
        if split and known.sum() < 2:
            return None
        require_weight(weights.sum(), schema)
        unit = float(weights.mean())
        totals = np.bincount(targets, weights / unit, n_classes)
        if stride == 1 and split is None:
            warn_of_empty_classes(~known, schema)
        base = np.log(totals + 0.5 / stride)
        base = base[1:] - base[:1] if n_classes == 2 else base - base.mean()
        own = is_original if has_copies else slice(None)  # copies would pass for ids
        sample = LabelledSample.of(
            values[:, own], targets[own], weights[own] / unit, folds[own], n_classes
        )
        is_category = [column.n_levels > 0 for column in inputs]
        n_bins = _TREE_BYTES // (4 * cell_width(1) * MOST_LEAVES)  # that the largest tree can count
        binning = find_binning(sample, is_category, self.directions(schema), n_bins)
        base = base.astype(np.float32)
        return Deriving(values_of, binning, base, split, known, unit, seed, has_copies)

    def _n_leaves(self, schema: Schema) -> int:
        if self.max_leaf_nodes != "auto":
            return int(self.max_leaf_nodes)
        wanted = math.sqrt(schema.n_rows * min(n_scores(schema), 4)) / 5
        return int(np.clip(wanted, 10, MOST_LEAVES))

    def _rate(self, schema: Schema) -> float:
        if self.learning_rate != "auto":
            return float(self.learning_rate)
        # The sample is bounded, so the rate must be: its noise sets a floor under the loss.
        return round(float(np.clip(0.09 * (schema.n_rows / 30_000) ** 0.25, 0.06, 0.13)), 3)

    def _sample_rows(self, schema: Schema) -> int:
        """Enough to place the splits of a tree. It never depends on the budget."""
        most = min(
            _ROWS_PER_LEAF * self._n_leaves(schema), _TREE_BYTES // _sample_row_bytes(schema)
        )
        return min(most, max(int(_SAMPLE_SHARE * schema.n_rows), min(schema.n_rows, 1000)))


def _copies_matter(is_original: Array, targets: Array) -> bool:
    """If they are many, or most of a class. Where nearly all rows repeat, new ones will too."""
    is_oversampled = (2 * np.bincount(targets, is_original) < np.bincount(targets)).any()
    are_many = np.sum(~is_original) > _LEAST_COPIED * len(targets)
    return bool((are_many or is_oversampled) and is_original.sum() > _LEAST_COPIED * len(targets))


def _sample_row_bytes(schema: Schema) -> int:
    return len(inputs_of(schema)) + 4 * n_scores(schema) + 16


def _surveyed_rows(schema: Schema) -> int:
    return min(schema.n_rows, _most_surveyed_rows(schema))


def _most_surveyed_rows(schema: Schema) -> int:
    return min(_SURVEYED_VALUES // len(inputs_of(schema)), _MOST_SURVEYED_ROWS)


def _learnt_rows(
    values_of: InputValues, split: Split | None, seed: int, has_copies: bool, chunk: Chunk
) -> tuple[Array, ...]:
    """The values, targets, weights and folds of the rows that are learnt from."""
    chunk = number_by_values(chunk, values_of) if has_copies else chunk
    learnt = (chunk.row_weights > 0) & (split.trains_on(chunk) if split else True)
    own = chunk.take(np.flatnonzero(learnt))
    return values_of(own.rows), own.labels, own.row_weights, folds_of(own, seed)
