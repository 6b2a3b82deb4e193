"""Fits of one exact method that differ in C, rows or problems, and can be solved together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.rows import Array


class Variant(NamedTuple):
    """A fit at this C, of these `problems`, on the rows that `rows` marks. None stands for all."""

    C: float
    rows: Callable[[Chunk], Array] | None = None
    problems: Sequence[int] | None = None

    def view(self, chunk: Chunk) -> Chunk:
        return chunk if self.rows is None else chunk.take(np.flatnonzero(self.rows(chunk)))
