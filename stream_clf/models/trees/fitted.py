"""A fitted forest, with the columns that it splits."""

from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.forest import COLUMN, MOST_CUTS, MOST_LEAVES, PARENT
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.additive.inputs import InputValues, inputs_of
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.method import array, check_array, check_part, immutable
from stream_clf.models.scorer import Scorer
from stream_clf.solvers.trees.binning import Binning
from stream_clf.solvers.trees.forest import Forest
from stream_clf.solvers.trees.sampling import bins_of


@dataclass(frozen=True, kw_only=True)
class TreeScorer(Scorer):
    """scores = intercept + the value of the row's leaf in each tree"""

    values_of: InputValues
    binning: Binning
    forest: Forest
    intercept: Array

    def scores(self, rows: Rows) -> Array:
        scores = self.intercept[:, None].repeat(rows.shape[0], axis=1)
        self.forest.add_scores(self.bins(rows), scores)
        return np.ascontiguousarray(scores.T)

    def bins(self, rows: Rows) -> Array:
        return bins_of(rows, self.values_of, self.binning)


@immutable
class FittedTrees(FittedClassifier):
    shown = (
        "n_estimators",
        "learning_rate",
        "max_leaf_nodes",
        "validation_loss",
        "input_names",
        "feature_importances",
    )

    binning: Binning
    n_cuts: int  # nothing else would show that a file has lost one
    forest: Forest
    intercept: Array = array("scores")
    learning_rate: float
    max_leaf_nodes: int
    validation_loss: float | None

    @property
    def n_estimators(self) -> int:
        return self.forest.n_trees

    @property
    def input_names(self) -> list[str]:
        return [column.name for column in inputs_of(self.schema)]

    @property
    def feature_importances(self) -> Array:
        """Each input's share of the variance that the splits add to their trees' values."""
        by_column, by_input = np.zeros(len(self.binning.sizes)), np.zeros(len(self.input_names))
        for score in range(len(self.intercept)):
            variances = self.forest.split_variances(score)
            by_column += np.bincount(self.forest.splits[:, COLUMN], variances, len(by_column))
        for inputs, variance in zip(self.binning.inputs, by_column, strict=True):
            by_input[list(inputs)] += variance / len(inputs)
        return by_input / (by_input.sum() or 1)

    def scorer(self) -> TreeScorer:
        inputs = inputs_of(self.schema)
        check_part("n_features_in_", inputs[-1].stop == self.schema.n_features)
        return TreeScorer(
            link="logit",
            values_of=InputValues.of(inputs),
            binning=self.binning,
            forest=self.forest,
            intercept=self.intercept.copy(),
        )

    def verify(self) -> None:
        self._verify_binning()
        forest = self.forest
        n_splits, n_trees = len(forest.splits), len(forest.starts) - 1
        n_leaves = n_splits + n_trees
        check_array("The splits", forest.splits, (n_splits, 4), np.int32)
        check_array("The trees", forest.starts, (n_trees + 1,), np.int64)
        check_array("The leaves", forest.values, (len(self.intercept), n_leaves), np.float32)
        check_array("The covers", forest.covers, (n_leaves,), np.float32)
        sizes = np.diff(forest.starts)
        whole = forest.starts[0] == 0 and forest.starts[-1] == n_splits
        check_part("A tree", whole and ((sizes >= 0) & (sizes < MOST_LEAVES)).all())
        numbers = np.arange(n_splits) - forest.starts[:-1].repeat(sizes)
        known = forest.splits[:, COLUMN] < len(self.binning.sizes)
        check_part("A split", (forest.splits >= 0).all() and known.all())
        check_part("A split", (forest.splits[:, PARENT] <= numbers).all())
        check_part("A leaf", np.isfinite(forest.values).all() and np.isfinite(forest.covers).all())
        check_part("The intercept", np.isfinite(self.intercept).all())
        super().verify()

    def _verify_binning(self) -> None:
        for cuts in (number.cuts for number in self.binning.numbers):
            check_array("The cuts", cuts, (min(np.size(cuts), MOST_CUTS),), np.float64)
            check_part("A cut", (cuts[1:] > cuts[:-1]).all())
        check_part("The number of cuts", self.n_cuts == self.binning.n_cuts)
        for own in self.binning.levels:
            check_array("The levels", own.keys, (np.size(own.keys),), np.float64)
            check_array("Their bins", own.bins, (len(own.bins), 1, len(own.keys) + 1), np.uint8)
            check_part("A level", (own.keys[1:] > own.keys[:-1]).all())
        known = range(len(inputs_of(self.schema)))
        for inputs in self.binning.inputs:
            are_known = all(isinstance(j, int) and j in known for j in inputs)
            check_part("A column", are_known and len(inputs) in (1, 2))
