"""svmlight and Vowpal Wabbit text as a live source."""

import functools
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
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers.base import divided
from stream_clf.readers.live.base import FIRST_ROWS, Arrival, Event, Source, parsed_ahead
from stream_clf.readers.live.text import LiveText
from stream_clf.readers.registry import reader_for
from stream_clf.readers.sparse import parsed
from stream_clf.readers.sparse.blocks import BlockParser, labels_and_weights, n_beyond, placed
from stream_clf.readers.sparse.faults import FAULTS, LineError
from stream_clf.readers.sparse.headers import header_of
from stream_clf.readers.sparse.lines import MOST_LINE_BYTES, Block, read_block
from stream_clf.wording import counted

_HASH_BITS = 18  # for names, unless the options say otherwise
_NEEDS_HASHING = parsed.NAMED_FEATURE, parsed.OTHER_NAMESPACE


class _Lines(NamedTuple):
    origin: str
    first: int
    text: bytes


@dataclass(kw_only=True)
class SparseSource(Source):
    """Reads the text `first`, which was opened to detect the format, and then the `others`."""

    format: str
    first: LiveText
    others: Iterator[LiveText]
    _parser: BlockParser[None] = field(init=False)
    _reader: Any = field(init=False)
    _n_dropped: int = 0

    def begin(self) -> None:
        self._make_parser(self.options)
        if self.like is not None and self._parser.base is None:
            raise DataError(
                f"The model was fitted on arrays, and {self.origin} cannot show in time where its "
                f"indices begin. Pass {with_option_names('--zero-based or --one-based')}."
            )
        head, _ = self.first.first_lines(FIRST_ROWS if self.like is None else 1, FIRST_ROWS)
        if self.format == "vw" and not self._reader.setting("hash_bits"):
            self._settle_namespace(head)
        found = self._parse(_Lines(self.first.file.name, 1, head))
        arrivals = [event for event in found if isinstance(event, Arrival)]
        if self.like is None and not arrivals:
            raise self.no_rows(found)
        self.first_classes = union(a.classes for a in arrivals if a.classes is not None)
        rows: list[Any] = [arrival.chunk.rows for arrival in arrivals]
        header = header_of(_block(head))
        if (base := self._parser.base) is None and header:
            base = header.base
        elif base is None:
            base = min((int(own.indices.min(initial=1)) for own in rows), default=1)
            self.notes.append(f"Indices count from {base}, by the first rows.")
        stated = header.sizes[1] if header and header.sizes else 0
        width = self._parser.width or max(1, stated, *(own.width - base for own in rows))
        self._parser, self._base, self._width = replace(self._parser, base=base), base, width
        self._capacity = width
        self._reader.set_width(base, width)
        self.columns = self._reader.columns
        self.first_rows = [placed(own, base, width) for own in rows]
        fixed = self.options.n_features or self.columns.hashed or self.columns.recipe is None
        self.grows &= not fixed

    def _make_parser(self, options: Any) -> None:
        options, files = replace(options, format=self.format), [self.first.file]
        self._reader = reader_for(None, files, options, self.labelled, self.like)
        self._parser = self._reader.parser(None)

    def _settle_namespace(self, head: bytes) -> None:
        """Fix the namespace of later indices. With names or several namespaces, hash instead."""
        lines = head.split(b"\n")
        while True:
            try:
                namespace = self._parser.rows_in(_block(b"\n".join(lines)))[2].extra
                break
            except LineError as error:
                if self.like is None and error.reason in _NEEDS_HASHING:
                    self._make_parser(replace(self.options, hash_bits=_HASH_BITS))
                    self.notes.append(
                        f"The names of features are hashed into 2^{_HASH_BITS} columns."
                    )
                    return
                if not self.skips:
                    return
                del lines[error.args[0]]
        parse = functools.partial(self._parser.parse, namespace=namespace)  # type: ignore[call-arg]
        self._parser = replace(self._parser, parse=parse)

    def events(self) -> Iterator[Event]:
        texts = itertools.chain([self.first], self.others)
        for event in parsed_ahead(self._parse, itertools.chain.from_iterable(map(_lines, texts))):
            yield self._placed(event) if isinstance(event, Arrival) else event

    def _parse(self, lines: _Lines) -> list[Arrival | RowError]:
        events: list[Arrival | RowError] = []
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

    def _rows(self, lines: _Lines) -> list[Arrival | RowError]:
        block = _block(lines.text, lines.first == 1)
        rows, out, outcome = self._parser.rows_in(block)
        counts, labels, weights = labels_and_weights(out, outcome.n_rows)
        if (several := counts > 1).any():
            fault = with_option_names(
                "the row has several labels, and a stream has one a row. Use fit --resume."
            )
            raise LineError(int(out.lines[np.argmax(several)]), fault)
        targets, classes = np.full(len(counts), -1, np.int32), None
        if counts.any():
            targets[counts > 0], classes = encoded(labels, self.options.label_map)
        places = lines.first + out.lines[: outcome.n_rows]
        arrival = Arrival(Chunk(rows, targets, weights), classes, f"{lines.origin}, line", places)
        return [arrival] if len(counts) else []

    def _placed(self, arrival: Arrival) -> Arrival:
        """Turn the indices as they are written into columns, and widen the rows if need be."""
        chunk, rows, moves = arrival.chunk, arrival.chunk.rows, None
        assert isinstance(rows, Csr)
        if self.grows and rows.width - self._base > self._width:
            indices = rows.indices[np.repeat(chunk.labels >= 0, np.diff(rows.indptr))]
            largest = int(indices.max(initial=0, where=indices < self.most_width + self._base))
            self._width = max(self._width, largest + 1 - self._base)
        if self._width > self._capacity:
            moves = np.arange(self._capacity)
            self._capacity = max(self._width, min(self._capacity * 3 // 2, self.most_width))
        self._n_dropped += n_beyond(
            rows, self._base, self.most_width if self.grows else self._width
        )
        chunk = chunk.with_rows(
            placed(rows, self._base, self._width)._replace(width=self._capacity)
        )
        if divisor := self._reader.divisor:
            chunk = divided(chunk, divisor, self.origin)
        return arrival._replace(chunk=chunk, moves=moves)

    def current_columns(self, means: Array) -> tuple[Columns, Array]:
        if not self.grows:
            return super().current_columns(means)
        recipe = {**(self.columns.recipe or {}), "n_features": self._width}
        return replace(self.columns, n_features=self._width, recipe=recipe), np.arange(self._width)

    def finish(self) -> None:
        if self._n_dropped:
            self.warnings.append(
                f"Dropped {counted(self._n_dropped, 'value')} of features beyond the width of "
                f"{self.most_width if self.grows else self._width:,}. A new model can have more "
                f"with {with_option_names('--n-features')}, and enough memory."
            )


def _block(text: bytes, first: bool = True) -> Block:
    return read_block(io.BytesIO(text), len(text), first)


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
