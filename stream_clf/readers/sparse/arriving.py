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
from stream_clf.readers.blocks import Cut, Span, TextFile
from stream_clf.readers.sparse import parsed
from stream_clf.readers.sparse.blocks import BlockParser, beyond, labels_and_weights, placed
from stream_clf.readers.sparse.faults import FAULTS, LineError
from stream_clf.readers.sparse.lines import MOST_LINE_BYTES, Block, read_block


class Lines(NamedTuple):
    """Whole lines, from line number `first`."""

    origin: str
    first: int
    text: bytes
    following: Span = Span()

    @property
    def cost(self) -> int:
        return len(self.text)

    def padded(self) -> Block:
        return read_block(io.BytesIO(self.text), len(self.text), self.origin, self.first == 1)


class SparseText(TextFile[Lines]):
    @property
    def most_row_bytes(self) -> int:
        return MOST_LINE_BYTES

    def long_row_error(self, line: int) -> RowError:
        return RowError(f"{self.file.name}, line {line}: {FAULTS[parsed.LONG_LINE]}")

    def cut(
        self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None
    ) -> Cut[Lines]:
        text = data[at : len(data) if final else data.rfind(b"\n") + 1]
        following = Span(span.start + len(text), span.line + text.count(b"\n"))
        return Cut(Lines(self.file.name, span.line, text, following))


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
    rows, out, outcome = parser.rows_in(lines.padded())
    counts, labels, weights = labels_and_weights(out, outcome.n_rows)
    if (several := counts > 1).any():
        fault = with_option_names(
            "the row has several labels, and a stream has one a row. Use fit --resume."
        )
        raise LineError(int(out.lines[np.argmax(several)]), fault)
    targets, classes = np.full(len(counts), -1, np.int32), None
    if counts.any():
        targets[counts > 0], classes = encoded(labels, parser.options.label_map)
    places = lines.first + out.lines[: outcome.n_rows]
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
