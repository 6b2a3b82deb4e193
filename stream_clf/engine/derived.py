"""Columns that a plan derives from each chunk: kept, spilled to a temporary file, or made again."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import spread_within
from stream_clf.engine.plan import finished
from stream_clf.engine.row_orders import Columns, Derived
from stream_clf.engine.tasks import ChunkCache
from stream_clf.kernels.rows import Array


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
    """The columns of one derivation on this machine. Those that fit `room` stay in memory."""

    def __init__(self, sizes: list[int], room: int) -> None:
        self._keep = spread_within(sizes, room)
        self.kept_bytes = sum(sizes[index] for index in self._keep)
        self._kept: dict[int, Columns] = {}
        self._spilled: dict[int, dict[str, _Place]] = {}
        self._lock, self._size = threading.Lock(), 0
        if len(self._keep) < len(sizes):
            self._file = tempfile.TemporaryFile(prefix="stream-clf-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def each(self, order: Derived, run: range, cache: ChunkCache) -> Iterator[Columns]:
        """The columns of these chunks. What their reader replaces is stored before the next."""
        for index in run:
            if cache.stopped:
                raise CancelledError
            if index in self._kept:
                yield self._kept[index]
            elif index in self._keep:
                yield self._kept.setdefault(index, order.make(cache.get(index)))
            else:
                places = self._spilled.setdefault(index, {})
                stored = {name: self._read(place) for name, place in places.items()}
                columns = dict(stored) or order.make(cache.get(index))
                yield columns
                for name, array in columns.items():
                    if array is not stored.get(name):
                        places[name] = self._write(array, places.get(name))
            cache.on_rows(cache.loaders[index].n_rows)

    def _read(self, place: _Place) -> Array:
        array = np.empty(place.shape, place.dtype)
        with self._lock:
            self._file.seek(place.offset)
            self._file.readinto(array.data)
        return array

    def _write(self, array: Array, place: _Place | None) -> _Place:
        with self._lock:
            if place is None:
                place = _Place(self._size, array.shape, array.dtype)
                self._size += array.nbytes
            self._file.seek(place.offset)
            self._file.write(array.data)
        return place
