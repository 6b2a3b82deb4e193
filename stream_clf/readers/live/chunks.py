"""Stores and binary files as a live source."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import union
from stream_clf.kernels.rows import Csr
from stream_clf.readers.base import Labelled
from stream_clf.readers.live.base import FIRST_ROWS, Arrival, Event, Source


@dataclass(kw_only=True)
class ChunkSource(Source):
    """Rows that are parsed already. `known` gives their columns once the first have been read."""

    chunks: Generator[Labelled]
    known: Callable[[], Columns]

    def begin(self) -> None:
        self._first = list(itertools.islice(self.chunks, 1))
        self.columns, self.grows = self.known(), False
        self.first_rows = [chunk.sliced(0, FIRST_ROWS).rows for chunk, _ in self._first]
        self.sparse = any(isinstance(chunk.rows, Csr) for chunk, _ in self._first)
        if self.columns.multilabel:
            raise self.several_labels()
        self.first_classes = union(classes for _, classes in self._first if classes is not None)

    def events(self) -> Iterator[Event]:
        with contextlib.closing(self.chunks):
            for chunk, classes in itertools.chain(self._first, self.chunks):
                if self.stop.requested:
                    return
                yield Arrival(chunk, classes, f"{self.origin}, row", np.asarray(chunk.ids + 1))
