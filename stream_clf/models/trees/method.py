"""Fitting boosted trees, with every setting taken from the data."""

import functools
import math
from typing import Any

import numpy as np

from stream_clf.arguments import check_integer, check_that
from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.schema import Schema
from stream_clf.data.splits import Split, inner_hold_out, seed_of
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Listing, Pass, Plan
from stream_clf.engine.row_orders import AnyOrder, Sample
from stream_clf.kernels.rows import Array
from stream_clf.models.additive.inputs import InputValues, inputs_of
from stream_clf.models.classifier import n_scores, warn_of_empty_classes
from stream_clf.models.method import immutable, require_weight
from stream_clf.models.tabular import TableMethod
from stream_clf.models.trees.fitted import FittedTrees
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.trees.binning import Binning, LevelColumns, NumberColumn
from stream_clf.solvers.trees.boosting import Boosted, Boosting
from stream_clf.solvers.trees.forest import MOST_LEAVES, Forest
from stream_clf.solvers.trees.levels import LabelledSample, find_binning
from stream_clf.solvers.trees.sampling import Deriving, folds_of, keys_of
from stream_clf.solvers.trees.stage import HISTOGRAM_BYTES, Grower, cell_width

_MOST_TREES = 2000
_FEWEST_ROWS_TO_HOLD_OUT, _TREES_FOR_FEW_ROWS = 100, 100
_REFIT_SHARE = 0.05  # if more rows were held out, the trees are grown again with them
_SURVEYED_VALUES = 2**21
_ROWS_PER_LEAF, _SAMPLE_SHARE, _SAMPLE_BYTES = 4096, 0.5, 24 * 2**20


@immutable
class TreesMethod(TableMethod):
    saves = (FittedTrees, Binning, NumberColumn, LevelColumns, Forest)
    reads_once = True  # and then its own columns, which need the memory
    takes_checkpoint = True
    splits_rows = True
    memory_remedy = "Use fewer columns or classes"

    n_estimators: Any = "auto"
    learning_rate: Any = "auto"
    max_leaf_nodes: Any = "auto"
    random_state: Any = 0

    def check_settings(self) -> None:
        super().check_settings()
        if self.n_estimators != "auto":
            check_integer("n_estimators", self.n_estimators)
        if self.max_leaf_nodes != "auto":
            check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, MOST_LEAVES)
        if self.learning_rate != "auto":
            wanted = "'auto', or above 0 and at most 1"
            check_that("learning_rate", self.learning_rate, wanted, lambda rate: 0 < rate <= 1)

    def footprint(self, schema: Schema) -> Footprint:
        n_inputs, n_rows = len(inputs_of(schema)), schema.n_rows
        survey = 4 * 8 * min(n_inputs * n_rows, _SURVEYED_VALUES)
        sample = 3 * self._sample_rows(schema) * _sample_row_bytes(schema)
        histograms = 4 * cell_width(n_scores(schema)) * self._n_leaves(schema) * 256 * n_inputs
        chunk_rows = min(n_rows, int(CHUNK_BYTES / max(schema.row_bytes, 1)))
        growing = sample + min(2 * histograms, HISTOGRAM_BYTES)
        return Footprint(max(survey, growing), 8 * n_scores(schema) * chunk_rows)

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedTrees]:
        seed, n_trees, loss = seed_of(self.random_state), self.n_estimators, None
        share = min(0.15, 30 / math.sqrt(schema.n_rows))
        split = None
        if n_trees == "auto" and schema.n_rows >= _FEWEST_ROWS_TO_HOLD_OUT:
            split = yield from inner_hold_out(schema, share, seed)
        if n_trees == "auto":
            n_trees = _MOST_TREES if split else _TREES_FOR_FEW_ROWS
        deriving, boosted = yield from self._boost(
            schema, split, n_trees, seed, checkpoint / "first"
        )
        if boosted.losses:
            loss, n_trees = min(boosted.losses), sum(own.n_trees for own in boosted.best_stages)
            if share > _REFIT_SHARE:
                n_trees = round(n_trees / (1 - share))
                deriving, boosted = yield from self._boost(
                    schema, None, n_trees, seed, checkpoint / "all"
                )
        return FittedTrees(
            method=self,
            schema=schema,
            binning=deriving.binning.without_folds(),
            forest=Forest.joined(boosted.best_stages, n_scores(schema)),
            intercept=deriving.base.astype(float),
            learning_rate=self._rate(schema),
            max_leaf_nodes=self._n_leaves(schema),
            validation_loss=loss,
        )

    def _boost(
        self, schema: Schema, split: Split | None, n_trees: int, seed: int, checkpoint: Checkpoint
    ) -> Plan[tuple[Deriving, Boosted]]:
        deriving, monotone = (
            (yield from self._deriving(schema, split, seed)),
            self.directions(schema),
        )
        binning = deriving.binning
        directions = np.array([monotone.get(inputs[0], 0) for inputs in binning.inputs], np.int64)
        grower = Grower(binning.sizes, directions, self._n_leaves(schema), self._rate(schema))
        boosting = Boosting(deriving, grower, n_trees, schema.n_rows, self._sample_rows(schema))
        return deriving, (yield from boosting.run(checkpoint))

    def _deriving(self, schema: Schema, split: Split | None, seed: int) -> Plan[Deriving]:
        inputs, n_classes = inputs_of(schema), len(schema.labels)
        values_of, stride = (
            InputValues.of(inputs),
            -(-schema.n_rows * len(inputs) // _SURVEYED_VALUES),
        )
        reducer = Listing(functools.partial(_survey, values_of, split, seed))
        parts = yield Pass(reducer, "sample", Sample(stride) if stride > 1 else AnyOrder())
        values, targets, weights, keys = (np.hstack(own) for own in zip(*parts, strict=True))
        del parts
        require_weight(weights.sum(), schema)
        totals = np.bincount(targets, weights / weights.mean(), n_classes)
        if stride == 1 and split is None:
            warn_of_empty_classes(totals == 0, schema)
        base = np.log(totals + 0.5 / stride)
        base = base[1:] - base[:1] if n_classes == 2 else base - base.mean()
        sample = LabelledSample.of(values, targets, folds_of(keys), n_classes)
        is_category = [column.kind == "category" for column in inputs]
        binning = find_binning(sample, is_category, self.directions(schema))
        return Deriving(values_of, binning, base.astype(np.float32), split, weights.mean(), seed)

    def _n_leaves(self, schema: Schema) -> int:
        if self.max_leaf_nodes != "auto":
            return int(self.max_leaf_nodes)
        wanted = math.sqrt(schema.n_rows * min(n_scores(schema), 4)) / 5
        return int(np.clip(wanted, 4, MOST_LEAVES))

    def _rate(self, schema: Schema) -> float:
        if self.learning_rate != "auto":
            return float(self.learning_rate)
        return round(float(np.clip(0.09 * (schema.n_rows / 30_000) ** 0.25, 0.03, 0.2)), 3)

    def _sample_rows(self, schema: Schema) -> int:
        """Enough to place the splits of a tree. It never depends on the budget."""
        most = min(
            _ROWS_PER_LEAF * self._n_leaves(schema), _SAMPLE_BYTES // _sample_row_bytes(schema)
        )
        return min(most, max(int(_SAMPLE_SHARE * schema.n_rows), min(schema.n_rows, 1000)))


def _sample_row_bytes(schema: Schema) -> int:
    return len(inputs_of(schema)) + 4 * n_scores(schema) + 16


def _survey(
    values_of: InputValues, split: Split | None, seed: int, chunk: Chunk
) -> tuple[Array, ...]:
    """The values, targets, weights and keys of the rows that are learnt from."""
    learnt = (chunk.row_weights > 0) & (split.trains_on(chunk) if split else True)
    own = chunk.take(np.flatnonzero(learnt))
    return values_of(own.rows), own.labels, own.row_weights, keys_of(own.ids, seed)
