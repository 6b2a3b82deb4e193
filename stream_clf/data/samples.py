"""A bounded sample of the rows, in memory, for work that reads them many times."""

import math

from stream_clf.chunk import Chunk, concatenated
from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import in_memory
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Listing, Pass, Plan
from stream_clf.engine.row_orders import BUFFER_ROWS, one_in

_MOST_BYTES = 32 * 2**20
_PARTS = 4  # so that threads share a pass


def sample_bytes(schema: Schema) -> int:
    return int(schema.n_rows * schema.row_bytes) // _stride(schema)


def sample_in_memory(schema: Schema) -> Plan[Dataset]:
    """All rows if they are few, and else rows from all over the data."""
    stride = _stride(schema)
    parts = yield Pass(Listing(_itself), "sample", one_in(stride))
    rows = concatenated(parts).numbered(0, None)
    cut = rows.pieces(math.ceil(rows.n_rows / _PARTS))
    return Dataset.of([in_memory(part, part.__sizeof__()) for part in cut], schema)


def _stride(schema: Schema) -> int:
    """A power of two, so that another container of the same rows seldom changes it."""
    excess = max(schema.n_rows / BUFFER_ROWS, schema.n_rows * schema.row_bytes / _MOST_BYTES, 1)
    return 1 << math.ceil(math.log2(excess))


def _itself(chunk: Chunk) -> Chunk:
    return chunk
