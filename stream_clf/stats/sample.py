"""A bottom-k sample: the rows with the lowest keys. It does not depend on the chunks."""

from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk, concatenated
from stream_clf.kernels.rows import Array


@dataclass(frozen=True, eq=False)
class BottomK:
    """Copies of at most `size` rows in the order of their `keys`. They keep their `ids`."""

    size: int
    keys: Array
    chunk: Chunk | None = None

    def merge(self, other: "BottomK") -> "BottomK":
        return self if other.chunk is None else self.joined(other.chunk, other.keys)

    def joined(self, chunk: Chunk, keys: Array) -> "BottomK":
        """The sample with a chunk's rows added. A row with an infinite key is never taken."""
        both, n_own = np.concatenate([self.keys, keys]), len(self.keys)
        best = np.argsort(both, kind="stable")[: min(self.size, np.isfinite(both).sum())]
        if not (best >= n_own).any():
            return self
        new = Chunk(chunk.rows, offset=chunk.offset, picked=chunk.picked)
        parts = [new] if self.chunk is None else [self.chunk, new]
        return BottomK(self.size, both[best], concatenated(parts, best))
