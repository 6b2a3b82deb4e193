"""The exact ranking of thousands of classes that each have few rows.

A histogram for each would hold mostly negatives. Instead the first pass keeps each row's margin
for its own class, and a second counts all margins at those values and between them.
"""

from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.kernels.counting import count_classes_between
from stream_clf.kernels.rows import Array
from stream_clf.metrics.histogram import FixedHistogram
from stream_clf.models.scorer import Scorer
from stream_clf.models.tiles import scored_tiles

BYTES_PER_ROW = 200  # two bins, their starts, and the sort that finds those


def own_margins(margins: Array, truth: Array) -> Array:
    """For each row, its class and its margin for that."""
    return np.column_stack([truth, margins[np.arange(len(truth)), truth]])


def bins_between(own: Array, scorer: Scorer, n_classes: int) -> Plan[list[Array]]:
    """The histogram bins of each class, from the `own_margins` of all rows and a second pass."""
    above = np.column_stack([own[:, 0], np.nextafter(own[:, 1], np.inf)])
    lowest = np.column_stack([np.arange(n_classes), np.full(n_classes, -np.inf)])
    classes, starts = np.unique(np.vstack([lowest, own, above]), axis=0).T.copy()
    firsts = classes.searchsorted(np.arange(n_classes + 1))
    counted = yield Pass(_Counting(scorer, starts, firsts), "count margins")
    tables = zip(*(np.split(x, firsts[1:-1]) for x in (starts, counted.table)), strict=True)
    return [FixedHistogram(*table).bins() for table in tables]


@dataclass(frozen=True)
class _Counting:
    scorer: Scorer
    starts: Array
    firsts: Array

    def start(self) -> FixedHistogram:
        return FixedHistogram.empty(self.starts)

    def add(self, histogram: FixedHistogram, chunk: Chunk) -> FixedHistogram:
        bins = self.starts, self.firsts, histogram.table
        # BLAS rounds a score by its place in a tile, so the tiles must be those of the first pass.
        for tile in scored_tiles(self.scorer, chunk, len(self.firsts) - 1, {}, capacity=0):
            margins = self.scorer.margins(tile.scores)
            count_classes_between(margins, tile.truth, tile.row_weights, *bins)
        return histogram
