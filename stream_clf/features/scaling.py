"""Other units and origins for the columns, as a view that a whole plan sees."""

import functools
from dataclasses import dataclass, replace
from typing import TypeVar, cast

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk, frozen, packed
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Lasting, Plan, relayed
from stream_clf.features.maps import Standardise
from stream_clf.kernels.features import centre_sparse
from stream_clf.kernels.rows import Array, Csr

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Scaling:
    """The step to (x - origin) / scales. Sparse rows store each column that is `centred`."""

    scales: Array
    origin: Array

    @functools.cached_property
    def centred(self) -> Array:
        return np.flatnonzero(self.origin)

    def __call__(self, chunk: Chunk) -> Chunk:
        rows = packed(chunk).rows
        if not (isinstance(rows, Csr) and len(self.centred)):
            origin = self.origin if len(self.centred) else None
            return Standardise(origin, self.scales)(chunk.with_rows(rows))
        room = len(rows.values) + chunk.n_rows * len(self.centred)
        values, indices = np.empty(room), np.empty(room, rows.indices.dtype)
        out = Csr(values, indices, np.zeros_like(rows.indptr), rows.width)
        centre_sparse(cast(Csr, frozen(rows)), self.origin, self.scales, self.centred, out)
        stored = slice(out.indptr[-1])
        return chunk.with_rows(out._replace(values=values[stored], indices=indices[stored]))

    def applied(self, plan: Plan[T], schema: Schema) -> Plan[T]:
        """The plan, with every pass through this step."""
        growth = 8 / np.dtype(schema.dtype).itemsize
        if schema.sparse:
            growth += 12 * len(self.centred) / max(schema.row_bytes, 1)
        most_rows = int(4 * CHUNK_BYTES / max(growth * schema.row_bytes, 1)) + 1
        return relayed(
            plan, lambda ask: replace(ask, reducer=Lasting(ask.reducer, self, growth, most_rows))
        )
