"""Columns that a plan derives from each chunk: kept, spilled to a temporary file, or made again."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.plan import finished
from stream_clf.engine.row_orders import Columns, Derived
from stream_clf.kernels.rows import Array

T = TypeVar("T")


def scan_derived(reducer: Any, parts: Iterable[Columns]) -> Any:
    """Add the columns of some chunks to a summary. A view may have left a chunk without rows."""
    summary = reducer.start()
    with serial_blas():
        for columns in parts:
            summary = reducer.add(summary, columns) if columns else summary
        return finished(reducer, summary)


class _Place(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class DerivedStore:
    """The columns of one derivation on this machine. Those of the chunks `keep` stay in memory."""

    def __init__(self, keep: frozenset[int], kept_bytes: int) -> None:
        self.kept_bytes, self._keep = kept_bytes, keep
        self._kept: dict[int, Columns] = {}
        self._spilled: dict[int, dict[str, _Place]] = {}
        self._lock, self._size = threading.Lock(), 0
        self._file: IO[bytes] | None = None

    def each(
        self, order: Derived, indices: Iterable[int], chunk_of: Callable[[int], Chunk]
    ) -> Iterator[Columns]:
        """The columns of these chunks. What their reader replaces is stored before the next."""
        for index in indices:
            if index in self._kept:
                yield self._kept[index]
            elif index in self._keep:
                yield self._kept.setdefault(index, order.make(chunk_of(index)))
            else:
                places = self._spilled.setdefault(index, {})
                stored = {name: self._read(place) for name, place in places.items()}
                columns = dict(stored) or order.make(chunk_of(index))
                yield columns
                for name, array in columns.items():
                    if array is not stored.get(name):
                        places[name] = self._write(array, places.get(name))

    def _read(self, place: _Place) -> Array:
        array = np.empty(place.shape, place.dtype)
        with self._lock:
            assert self._file is not None
            self._file.seek(place.offset)
            self._file.readinto(array)  # type: ignore[attr-defined]
        return array

    def _write(self, array: Array, place: _Place | None) -> _Place:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="stream-clf-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if place is None:
                place = _Place(self._size, array.shape, array.dtype)
                self._size += array.nbytes
            self._file.seek(place.offset)
            self._file.write(array.data)
        return place
