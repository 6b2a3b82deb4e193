"""Where a nearest-neighbour model keeps its training rows: in itself, in a store, or at source."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, checked
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Loader
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Csr
from stream_clf.location import Location
from stream_clf.models.method import check_array, check_part
from stream_clf.store.manifest import is_store
from stream_clf.store.read import open_store
from stream_clf.store.zarr_files import checksum

_VALUE_TYPES = np.uint8, np.float32, np.float64


@dataclass(frozen=True)
class HeldRows:
    """Copies of the rows of positive weight, as plain arrays."""

    blocks: tuple[Any, ...] = ()

    @classmethod
    def of(cls, chunk: Chunk) -> "HeldRows":
        kept = chunk.take(np.flatnonzero(chunk.row_weights))
        rows = tuple(kept.rows) if isinstance(kept.rows, Csr) else kept.rows
        return cls(((rows, kept.labels, kept.weights, kept.ids),) if kept.n_rows else ())

    def merge(self, other: "HeldRows") -> "HeldRows":
        return HeldRows(self.blocks + other.blocks)

    def parts(self) -> Sequence[Chunk]:
        return [
            Chunk(Csr(*rows) if isinstance(rows, tuple) else rows, labels, weights, picked=ids)
            for rows, labels, weights, ids in self.blocks
        ]

    def verify(self, schema: Schema) -> None:
        name, width = "A training row", schema.n_features
        check_part(name, self.blocks)
        for chunk in self.parts():
            rows, n_rows = chunk.rows, len(chunk.labels)
            check_part(name, isinstance(rows, Csr) == schema.sparse)
            if isinstance(rows, Csr):
                check_part(name, type(rows.width) is int and rows.width == width)
                check_array(name, rows.values, (len(rows.values),), *_VALUE_TYPES)
                check_array(name, rows.indices, rows.values.shape, np.uint16, np.uint32)
                check_array(name, rows.indptr, (n_rows + 1,), np.int64)
            else:
                check_array(name, rows, (n_rows, width), *_VALUE_TYPES)
            check_array(name, chunk.labels, (n_rows,), np.int32)
            check_array(name, chunk.picked, (n_rows,), np.int64)
            check_array(name, chunk.row_weights, (n_rows,), np.float64)
            check_part(name, 0 <= chunk.labels.min() <= chunk.labels.max() < len(schema.labels))
            check_part(name, checked(chunk, name) is chunk)


@dataclass(frozen=True)
class StoredRows:
    """A store, and a digest of its parts' checksums. Credentials stay in `Location`, unsaved."""

    url: str
    digest: Any

    @classmethod
    def of(cls, data: Dataset) -> "StoredRows":
        rows = cls(str(data.store), _digest(data))
        vars(rows)["location"] = data.store
        return rows

    def beside(self, file: Location) -> "StoredRows":
        """These rows, reached with the credentials of the model file that names them."""
        # Credentials for one kind of server are not offered to another.
        if file.is_local or self.url.partition("://")[0] == file.url.partition("://")[0]:
            vars(self)["location"] = Location.of(self.url, file.options)
        return self

    def parts(self) -> Sequence[Loader]:
        store = vars(self).get("location") or Location.of(self.url)
        if not is_store(store):
            raise DataError(
                f"This model's training rows are in the store {store}, which is gone or out of "
                "reach. Put it back, or fit again."
            )
        data = open_store(store)
        if _digest(data) != self.digest:
            raise DataError(
                f"The store {store} has changed since this model was fitted on it. Fit again."
            )
        return data.loaders


def _digest(data: Dataset) -> Any:
    """It covers what the parts hold, and not their names, which differ with each writing."""
    sources: list[Any] = [loader.source for loader in data.loaders]
    parts = [{**vars(source.part), "name": None} for source in sources]
    return checksum(json.dumps(parts, sort_keys=True).encode())


@dataclass(frozen=True)
class StreamedRows:
    """Rows that are too many to hold and are not a store: they are read again from their source."""

    loaders: tuple[Loader, ...]

    why_unsaved = (
        "This KNeighborsClassifier reads its training rows from their source, as they exceed the "
        "memory budget, so it cannot be saved. Write them to a store (convert, write_dataset) and "
        "fit on that, or raise --memory."
    )

    def parts(self) -> Sequence[Loader]:
        return self.loaders
