"""From features to the scores of boosted trees."""

import functools
import itertools

import numpy as np

from stream_clf.exporting.graph import Node, Tree, Value, apply, find, weighted_sum
from stream_clf.kernels.additive import NUMBER
from stream_clf.kernels.forest import COLUMN, CUT, PARENT, SHIFT
from stream_clf.kernels.rows import Array
from stream_clf.models.trees.fitted import TreeScorer
from stream_clf.solvers.trees.binning import LevelColumns

# A split compares numbers only. So what is missing is put beyond every threshold, on either side.
_LAST_THRESHOLD, _MISSING = 1.7e308, 1.79e308


def tree_scores(scorer: TreeScorer, x: list[Value]) -> list[Value]:
    forest, numbers = scorer.forest, scorer.binning.numbers
    levels = [(own, bins[-1]) for own in scorer.binning.levels for bins in own.bins]

    @functools.cache
    def input_value(position: int) -> Value:
        own = np.flatnonzero(scorer.values_of.owners == position)
        return _input_value([x[j] for j in own], scorer.values_of.roles[own[0]] == NUMBER)

    @functools.cache
    def place_among(own: LevelColumns) -> Node:
        first, *second = map(input_value, own.inputs)
        key = first * own.stride + second[0] if second else first
        return find(key, dict(zip(own.keys.tolist(), itertools.count(1))), 0)

    def split_value(column: int, shift: int) -> Value:
        missing = _MISSING if shift else -_MISSING
        if column < len(numbers):
            value = input_value(numbers[column].input)
            return apply("if_missing", value, missing, value)
        own, bins = levels[column - len(numbers)]
        return Node("take", [place_among(own)], (bins - np.uint8(shift)).astype(float))

    def threshold(column: int, shift: int, cut: int) -> float:
        if column >= len(numbers):
            return float(cut)
        cuts, place = numbers[column].cuts, cut + shift - 1
        if 0 <= place < len(cuts):
            return float(cuts[place])
        return -_LAST_THRESHOLD if place < 0 else _LAST_THRESHOLD

    used, args_of = np.unique(forest.splits[:, [COLUMN, SHIFT]], axis=0, return_inverse=True)
    args = tuple(split_value(*pair) for pair in used.tolist())
    if args:
        args[0].budget.check(0, 2 * forest.values.size)
    trees, intercept = [], scorer.intercept.astype(float)
    for number, (start, stop) in enumerate(itertools.pairwise(forest.starts.tolist())):
        splits, values = forest.splits[start:stop], forest.values[:, start + number :]
        if start == stop:
            intercept += values[:, 0]
            continue
        thresholds = [threshold(*split) for split in splits[:, [COLUMN, SHIFT, CUT]].tolist()]
        sides = _sides(splits[:, PARENT])
        trees.append(Tree(args_of[start:stop], thresholds, sides, values[:, : len(splits) + 1]))
    return [
        Node("forest", args, (trees, score)) + offset if trees else offset
        for score, offset in enumerate(intercept.tolist())
    ]


def _input_value(x: list[Value], is_number: bool) -> Value:
    """The number, or the position of the level, or NaN."""
    if is_number:
        value, *absent = x
        return apply("if_greater", absent[0], 0, np.nan, value) if absent else value
    level = weighted_sum(x, np.arange(1.0, len(x) + 1))
    return apply("if_greater", level, 0, level - 1, np.nan)


def _sides(parents: Array) -> list[tuple[int, int]]:
    """Split s moves rows from the leaf `parents[s]` to the leaf s + 1."""
    n_splits = len(parents)
    tops, sides = list(range(n_splits, 2 * n_splits + 1)), []
    for split, parent in reversed(list(enumerate(parents.tolist()))):
        sides.append((tops[parent], tops[split + 1]))
        tops[parent] = split
    return sides[::-1]
