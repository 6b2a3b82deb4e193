"""svmlight and Vowpal Wabbit text as a live source."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import union
from stream_clf.data.labels.mapping import encoded
from stream_clf.errors import DataError, RowError
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers.base import divided
from stream_clf.readers.live.base import FIRST_ROWS, Arrival, Event, Source, parsed_ahead
from stream_clf.readers.live.text import LiveText
from stream_clf.readers.registry import reader_for
from stream_clf.readers.sparse import parsed
from stream_clf.readers.sparse.blocks import FAULTS, BlockParser, LineError, n_beyond, placed
from stream_clf.readers.sparse.lines import MOST_LINE_BYTES, read_block
from stream_clf.readers.sparse.reader import SECOND_NAMESPACE
from stream_clf.wording import counted

MOST_GROWN_WIDTH = 2**24
_HASH_BITS = 18  # for names, unless the options say otherwise


class _Lines(NamedTuple):
    origin: str
    first: int
    text: bytes


class _Parsed(NamedTuple):
    """The arrival's indices are as written."""

    arrival: Arrival
    namespace: int


@dataclass(kw_only=True)
class SparseSource(Source):
    """The first text has been opened already, to tell the format."""

    format: str
    first: LiveText
    others: Iterator[LiveText]
    _parser: BlockParser[None] = field(init=False)
    _reader: Any = field(init=False)
    _n_dropped: int = 0
    _namespace: int = 0

    def begin(self) -> None:
        self._use(self.options)
        found = self._head() if None in (self._parser.base, self._parser.width) else []
        if self.like is None and any(
            "--hash-bits" in str(f) for f in found if isinstance(f, RowError)
        ):
            self._use(replace(self.options, hash_bits=_HASH_BITS))
            self.notes.append(f"The names of features are hashed into 2^{_HASH_BITS} columns.")
        if self.like is None:
            found = self._head()
        arrivals = [event.arrival for event in found if isinstance(event, _Parsed)]
        if self.like is None and not arrivals:
            faults = [event for event in found if isinstance(event, RowError)]
            raise (
                faults[0] if faults else DataError(f"{self.origin} has no rows. Check its writer.")
            )
        self.first_classes = union(a.classes for a in arrivals if a.classes is not None)
        rows: list[Any] = [arrival.chunk.rows for arrival in arrivals]
        if (base := self._parser.base) is None:
            base = min((int(own.indices.min(initial=1)) for own in rows), default=1)
            self.notes.append(f"Indices count from {base}, by the first rows.")
        width = self._parser.width or max(1, *(own.width - base for own in rows))
        self._parser, self._base, self._width = replace(self._parser, base=base), base, width
        self._room = width
        self._reader.set_width(base, width)
        self.columns = self._reader.columns
        fixed = self.options.n_features or self.columns.hashed or self.columns.recipe is None
        self.grows &= not fixed

    def _use(self, options: Any) -> None:
        options, files = replace(options, format=self.format), [self.first.file]
        self._reader = reader_for(None, files, options, self.labelled, self.like)
        self._parser = self._reader.parser(None)

    def _head(self) -> list[_Parsed | RowError]:
        head, _ = self.first.first_lines(FIRST_ROWS if self.like is None else 1, FIRST_ROWS)
        return self._parse(_Lines(self.first.file.name, 1, head))

    def events(self) -> Iterator[Event]:
        texts = itertools.chain([self.first], self.others)
        for event in parsed_ahead(self._parse, itertools.chain.from_iterable(map(_lines, texts))):
            yield self._placed(*event) if isinstance(event, _Parsed) else event

    def _parse(self, lines: _Lines) -> list[_Parsed | RowError]:
        events: list[_Parsed | RowError] = []
        while lines.text:
            try:
                return events + self._rows(lines)
            except LineError as error:
                line, message = error.args
            *before, _, rest = (lines.text + b"\n").split(b"\n", line + 1)
            events += self._parse(lines._replace(text=b"\n".join(before)))
            events.append(RowError(f"{lines.origin}, line {lines.first + line}: {message}"))
            lines = _Lines(lines.origin, lines.first + line + 1, rest[:-1] if self.skips else b"")
        return events

    def _rows(self, lines: _Lines) -> list[_Parsed | RowError]:
        block = read_block(io.BytesIO(lines.text), len(lines.text), lines.first == 1)
        rows, out, outcome = self._parser.rows_in(block)
        counts = np.diff(out.label_ends[: outcome.n_rows + 1])
        if (several := counts > 1).any():
            fault = "the row has several labels, and a stream has one a row. Use fit --resume."
            raise LineError(int(out.lines[np.argmax(several)]), fault)
        targets, classes = np.full(len(counts), -1, np.int32), None
        if counts.any():
            targets[counts > 0], classes = encoded(
                out.labels[: counts.sum()], self.options.label_map
            )
        weights = out.weights[: outcome.n_rows]
        chunk = Chunk(rows, targets, None if (weights == 1).all() else weights)
        places = lines.first + out.lines[: outcome.n_rows]
        arrival = Arrival(chunk, classes, f"{lines.origin}, line", places)
        return [_Parsed(arrival, outcome.extra * (self.format == "vw"))] if len(counts) else []

    def _placed(self, arrival: Arrival, namespace: int) -> Arrival:
        self._namespace = self._namespace or namespace
        if namespace not in (0, self._namespace):
            raise DataError(f"{arrival.where} {arrival.places[0]}: {SECOND_NAMESPACE}")
        chunk, rows, moves = arrival.chunk, arrival.chunk.rows, None
        assert isinstance(rows, Csr)
        if self.grows and rows.width - self._base > self._width:
            indices = rows.indices[np.repeat(chunk.labels >= 0, np.diff(rows.indptr))]
            largest = int(indices.max(initial=0, where=indices < MOST_GROWN_WIDTH + self._base))
            self._width = max(self._width, largest + 1 - self._base)
        if self._width > self._room:
            moves, self._room = np.arange(self._room), max(self._width, self._room * 3 // 2)
        self._n_dropped += n_beyond(
            rows, self._base, MOST_GROWN_WIDTH if self.grows else self._width
        )
        chunk = chunk.with_rows(placed(rows, self._base, self._width)._replace(width=self._room))
        if divisor := self._reader.divisor:
            chunk = divided(chunk, divisor, self.origin)
        return arrival._replace(chunk=chunk, moves=moves)

    def grown(self, means: Array) -> tuple[Columns, Array]:
        if not self.grows:
            return super().grown(means)
        recipe = {**(self.columns.recipe or {}), "n_features": self._width}
        return replace(self.columns, n_features=self._width, recipe=recipe), np.arange(self._width)

    def finish(self) -> None:
        if self._n_dropped:
            self.warnings.append(
                f"Dropped {counted(self._n_dropped, 'value')} of features beyond the width of "
                f"{MOST_GROWN_WIDTH if self.grows else self._width:,}. A new model can have more "
                "with --n-features."
            )


def _lines(text: LiveText) -> Iterator[_Lines | None]:
    name, line, rest = text.file.name, 1, b""
    for piece in text.pieces():
        if piece is None:
            yield None
            continue
        data = rest + piece
        end = len(data) if text.complete else data.rfind(b"\n") + 1
        if end:
            yield _Lines(name, line, data[:end])
        line, rest = line + data.count(b"\n"), data[end:]
        if len(rest) > MOST_LINE_BYTES:
            raise DataError(f"{name}, line {line}: {FAULTS[parsed.LONG_LINE]}")
