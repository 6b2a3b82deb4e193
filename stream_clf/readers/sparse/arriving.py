"""Sparse lines to chunks, in their order. Bad lines are set apart, and the width may grow."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.mapping import encoded
from stream_clf.errors import DataError, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Csr
from stream_clf.readers.base import Arrival, Event, Streaming, divided
from stream_clf.readers.blocks import LineFile, Span
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sparse.blocks import BlockParser, beyond, placed
from stream_clf.readers.sparse.faults import LineError
from stream_clf.readers.sparse.lines import MOST_LINE_BYTES, Block, read_block


class Lines(NamedTuple):
    """Whole lines, from line number `first`."""

    origin: str
    first: int
    text: bytes

    def padded(self) -> Block:
        return read_block(io.BytesIO(self.text), len(self.text), self.origin, self.first == 1)


def read_lines(files: Iterable[RawFile], encoding: str | None, block_bytes: int) -> Iterator[Lines]:
    for file in files:
        for block in LineFile(file, encoding, block_bytes, MOST_LINE_BYTES).blocks(Span()):
            yield Lines(file.name, block.span.line, block.rows)


def arriving_lines(texts: Iterable[LiveText]) -> Iterator[Lines | RowError | None]:
    for text in texts:
        for block in LineFile(text.file, None, 0, MOST_LINE_BYTES).cut_pieces(
            text.pieces(), Span()
        ):
            if block is None or isinstance(block, RowError):
                yield block
            else:
                yield Lines(text.file.name, block.span.line, block.rows)


def parse_lines(
    parser: BlockParser, skips: bool, lines: Lines | RowError
) -> list[Arrival | RowError]:
    """The rows, with their indices as written, and the error of each bad line."""
    if isinstance(lines, RowError):
        return [lines]
    events: list[Arrival | RowError] = []
    while lines.text:
        try:
            return events + _arrival_of(parser, lines)
        except LineError as error:
            line, message = error.line, error.message
        *before, _, rest = (lines.text + b"\n").split(b"\n", line + 1)
        events += parse_lines(parser, skips, lines._replace(text=b"\n".join(before)))
        events.append(RowError(f"{lines.origin}, line {lines.first + line}: {message}"))
        lines = Lines(lines.origin, lines.first + line + 1, rest[:-1] if skips else b"")
    return events


def _arrival_of(parser: BlockParser, lines: Lines) -> list[Arrival | RowError]:
    found = parser.rows_in(lines.padded())
    rows, counts, labels, weights, *_ = found
    if (line := found.first_line(counts > 1)) is not None:
        fault = "the row has several labels, and a stream has one a row. Use fit --resume."
        raise LineError(line, with_option_names(fault))
    targets, classes = np.full(len(counts), -1, np.int32), None
    if counts.any():
        targets[counts > 0], classes = encoded(labels, parser.options.label_map)
    places = lines.first + found.lines
    arrival = Arrival(Chunk(rows, targets, weights), classes, f"{lines.origin}, line", places)
    return [arrival] if len(counts) else []


@dataclass
class Widening:
    """The columns of a stream. Its rows have room for `capacity`, so that they seldom move.

    Unless `may_drop`, a labelled row with an index that can get no column ends the run.
    """

    stream: Streaming
    base: int
    width: int
    capacity: int
    divisor: float | None
    may_drop: bool
    n_dropped: int = 0

    def place_all(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if not isinstance(event, Arrival):
                yield event
                continue
            rows = event.chunk.rows
            assert isinstance(rows, Csr)
            dropped = beyond(rows, self.base, self.limit)
            losing = rows.indptr.searchsorted(dropped, side="right") - 1
            losing = losing[event.chunk.labels[losing] >= 0]
            if len(losing) and not self.may_drop:
                yield self._place(event._replace(chunk=event.chunk.sliced(0, losing[0])))
                remedy = with_option_names(
                    "Give a new model more with --n-features, or drop such values with "
                    "--skip-bad-lines."
                )
                raise DataError(
                    f"{event.where} {event.places[losing[0]]}: an index is beyond the width of "
                    f"{self.limit:,}. {remedy}"
                )
            self.n_dropped += len(dropped)
            yield self._place(event)

    def _place(self, arrival: Arrival) -> Arrival:
        """Turn the indices as they are written into columns, and widen the rows if need be."""
        chunk, rows, moves = arrival.chunk, arrival.chunk.rows, None
        assert isinstance(rows, Csr)
        if self.stream.grows and rows.width - self.base > self.width:
            indices = rows.indices[np.repeat(chunk.labels >= 0, np.diff(rows.indptr))]
            largest = int(indices.max(initial=0, where=indices < self.limit + self.base))
            self.width = max(self.width, largest + 1 - self.base)
        if self.width > self.capacity:
            moves = np.arange(self.capacity)
            self.capacity = max(self.width, min(self.capacity * 3 // 2, self.limit))
        chunk = chunk.with_rows(placed(rows, self.base, self.width)._replace(width=self.capacity))
        return arrival._replace(chunk=divided(chunk, self.divisor, self.stream.origin), moves=moves)

    @property
    def limit(self) -> int:
        return self.stream.most_width if self.stream.grows else self.width


def written_rows(events: Iterable[Event]) -> Iterator[Csr]:
    """The rows among the events of `parse_lines`."""
    for event in events:
        if isinstance(event, Arrival) and isinstance(event.chunk.rows, Csr):
            yield event.chunk.rows
