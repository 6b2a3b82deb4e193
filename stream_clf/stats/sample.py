"""A bottom-k sample: the rows with the lowest keys. It does not depend on the chunks."""

from dataclasses import dataclass, field

import numpy as np

from stream_clf.chunk import Chunk, concatenated
from stream_clf.kernels.rows import Array


@dataclass(frozen=True, eq=False)
class BottomK:
    """Copies of rows, which keep their `ids`. A key must be below the `bar` to be of use.

    To drop rows is to copy the others, so that waits until there are twice `size` of them.
    """

    size: int
    keys: Array = field(default_factory=lambda: np.empty(0))
    parts: tuple[Chunk, ...] = ()
    bar: float = np.inf

    def joined(self, chunk: Chunk, keys: Array) -> "BottomK":
        """The sample with a chunk's rows added. A row with an infinite key is never taken."""
        picks = np.flatnonzero(keys < self.bar)
        picks = picks[self._lowest(keys[picks])]
        return self.merge(
            BottomK(self.size, keys[picks], (chunk.take(picks),) if len(picks) else ())
        )

    def merge(self, other: "BottomK") -> "BottomK":
        keys, parts = np.append(self.keys, other.keys), self.parts + other.parts
        if len(keys) <= 2 * self.size:
            return BottomK(self.size, keys, parts, min(self.bar, other.bar))
        best = self._lowest(keys)
        return BottomK(self.size, keys[best], (concatenated(parts, best),), keys[best].max())

    def rows(self) -> Chunk:
        """At most `size`, in the order of their keys."""
        return concatenated(self.parts, np.argsort(self.keys, kind="stable")[: self.size])

    def _lowest(self, keys: Array) -> Array:
        if len(keys) <= self.size:
            return np.arange(len(keys))
        return np.sort(np.argpartition(keys, self.size)[: self.size])
