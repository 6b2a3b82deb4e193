"""One task's work on sparse text: from a block of lines to chunks."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, MAX_FEATURES, Chunk, index_type
from stream_clf.data.labels.classes import MAX_CLASSES
from stream_clf.data.labels.mapping import encoded
from stream_clf.flags import with_option_names
from stream_clf.kernels.checks import inspect_indices
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers.base import Consumer, Labelled
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.sparse import parsed
from stream_clf.readers.sparse.decimals import DEFERRED
from stream_clf.readers.sparse.faults import LineError, described, value_error
from stream_clf.readers.sparse.lines import Block, Header, Origin, Work
from stream_clf.readers.sparse.parsed import Outcome, Parsed, count_marks, inspect_values
from stream_clf.readers.sparse.svmlight import parse_svmlight
from stream_clf.readers.sparse.vowpal import parse_vowpal

T = TypeVar("T")

_NO_BREAK_SPACE = "\xa0".encode()
_GLUED_TO_BAR = re.compile(rb"\|(?:(?<=\xc2\xa0\|)|[^\s|]*\xc2\xa0)")
_FIRST_COMBINING_BYTE = "\u0300".encode()[0]  # UTF-8 with only lower bytes is composed already
_NUMBER = re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?")


class WrittenRows(NamedTuple):
    """The rows of a block, with their indices as they are written. See `Outcome` and `Parsed`.

    Row `i` has `counts[i]` of the `labels`. There are no `weights` if all are 1.
    """

    rows: Csr
    counts: Array
    labels: Array
    weights: Array | None
    lines: Array
    outcome: Outcome


@dataclass(frozen=True)
class Summary:
    """What a block held.

    Attributes
    ----------
    files
        Those that have rows in it.
    largest, n_dropped
        The largest index as written, or -1, and how many values lie beyond a given width.
    first_unlabelled, lists_labels
        The first line with no label, and whether any has several.
    label_range
        The least and the largest label as written, if there are any.
    first_indices
        The indices that rows without labels begin with: 0, 1, or 2 for any higher one.
    feature_0_sum
        The sum of feature 0, if no row leaves out a feature. A precomputed kernel numbers its
        rows there.
    extra
        In svmlight, whether there was a query id. In Vowpal Wabbit, a hash of the namespace.
    """

    origin: Origin
    header: Header | None
    fault: LineError | None = None
    files: Sequence[str] = ()
    n_lines: int = 0
    n_rows: int = 0
    n_left_out: int = 0
    largest: int = -1
    n_dropped: int = 0
    first_unlabelled: int | None = None
    lists_labels: bool = False
    label_range: tuple[int, ...] = ()
    first_indices: tuple[int, ...] = ()
    feature_0_sum: float = 0.0
    extra: int = 0


@dataclass(frozen=True)
class BlockParser:
    """Parses blocks into chunks. `base` is the first index. It and `width` are None if unknown."""

    vowpal: bool  # or else svmlight
    base: int | None
    width: int | None
    labelled: bool
    options: ReadOptions
    declares_labels: bool = False  # each label that a header counts is a class, even if unused
    lists_labels: bool = False  # so a block without labels has empty lists of them
    hash_bits: int = 0
    composes: bool = False  # names are hashed in Unicode's composed form (NFC)
    namespace: int = 0  # the hash of the only one, if it is known
    streamed: bool = False

    def run(self, consume: Consumer[T], work: Work) -> tuple[int, list[tuple[Summary, list[T]]]]:
        """The work's cost, and each block's summary and results, up to the first fault."""
        done: list[tuple[Summary, list[T]]] = []
        for block in work.blocks():
            try:
                summary, chunks = self._parse_block(block)
            except LineError as error:
                done.append((Summary(block.origin, None, error), []))
                break
            results = [
                consume(piece, classes)
                for chunk, classes in chunks
                for piece in chunk.pieces(self.options.chunk_rows)
                if piece.n_rows
            ]
            done.append((summary, results))
        return work.cost, done

    def split_rows(self, skips: bool, block: Block) -> list[tuple[Origin, WrittenRows | LineError]]:
        """The runs of good rows, and each bad line. Without `skips`, the first of those ends it."""
        parts: list[tuple[Origin, WrittenRows | LineError]] = []
        while block.size:
            try:
                return [*parts, (block.origin, self.rows_in(block))]
            except LineError as error:
                before, after = block.around(error.line)
                parts += self.split_rows(skips, before)
                parts.append((block.origin, error.with_traceback(None)))  # or it holds the block
            if not skips:
                break
            block = after
        return parts

    def rows_in(self, block: Block) -> WrittenRows:
        """A bad line is a `LineError`."""
        if block.overlong:
            raise LineError.of(block.lines.count(b"\n"), parsed.LONG_LINE)
        header = block.header
        if header and self.base not in (None, header.base) and self.options.zero_based is None:
            raise LineError.of(header.n_lines, parsed.OTHER_BASE, header.base)
        block = self._check_names(block) if self.vowpal else block
        out, outcome = self._parse(block, header or Header(base=1))
        if outcome.reason != parsed.FINISHED:
            raise LineError(outcome.n_lines, described(block, outcome), outcome.reason)
        written = self._rows(block, out, outcome.n_rows)
        if self.base == 1 and not written.indices.min(initial=1):
            raise value_error(parsed.ZERO_INDEX, written, out, int(np.argmin(written.indices)))
        n_rows = outcome.n_rows
        counts, weights = np.diff(out.label_ends[: n_rows + 1]), out.weights[:n_rows]
        if (self.streamed or self.options.multilabel is False) and counts.max(initial=0) > 1:
            remedy = "Leave out --no-multilabel."
            if self.streamed:
                remedy = "A stream has one a row: use fit --resume."
            fault = with_option_names(f"the row has several labels. {remedy}")
            raise LineError(int(out.lines[np.argmax(counts > 1)]), fault)
        labels, own = out.labels[: counts.sum()], None if (weights == 1).all() else weights
        return WrittenRows(written, counts, labels, own, out.lines[:n_rows], outcome)

    def _check_names(self, block: Block) -> Block:
        """The block with its names composed, if the recipe says so."""
        highest = block.text[: block.size].max(initial=0)
        text = block.lines if highest > 127 else b""
        if _NO_BREAK_SPACE in text and (glued := _GLUED_TO_BAR.search(text)):
            fault = "a no-break space joins the label or the namespace to more. Write plain spaces."
            raise LineError(text.count(b"\n", 0, glued.start()), fault)
        if not self.composes or highest < _FIRST_COMBINING_BYTE:
            return block
        letters = unicodedata.normalize("NFC", text.decode(errors="surrogateescape"))
        return Block.of(letters.encode(errors="surrogateescape"), block.origin)

    def _parse(self, block: Block, header: Header) -> tuple[Parsed, Outcome]:
        text, size = block.text, block.size
        newlines, commas, colons = count_marks(text, size)
        if self.vowpal:
            out = Parsed.empty(newlines + 1, newlines + 1, size // 2 + 1, scaled=True)
            fields = parse_vowpal(text, size, self.labelled, out, self.hash_bits, self.namespace)
        else:
            out = Parsed.empty(newlines + 1, newlines + 1 + commas, colons)
            fields = parse_svmlight(text, header.end, header.n_lines, size, self.labelled, out)
        return out, Outcome(*fields)

    def _parse_block(self, block: Block) -> tuple[Summary, Iterable[Labelled]]:
        assert self.base is not None
        written, counts, labels, weights, lines, outcome = self.rows_in(block)
        header, n_declared = block.header, 0
        if header and header.sizes:
            n_declared = header.sizes[2] if self.declares_labels else 0
            if header.sizes[1] > MAX_FEATURES or n_declared > MAX_CLASSES:
                limits = f"{MAX_FEATURES:,} features and {MAX_CLASSES:,} labels"
                fault = f"the header is past the limits of {limits}. Keep fewer, and correct it."
                raise LineError(header.n_lines, fault)
        summary = Summary(block.origin, header, n_lines=outcome.n_lines)
        if outcome.n_rows == 0:
            return summary, ()
        chunk = Chunk(placed(written, self.base, self.width), None, weights)
        skips = self.labelled and self.options.skip_unlabelled
        if skips and not counts.all():
            chunk = chunk.take(np.flatnonzero(counts))
        chunks = self._chunks(chunk, labels, counts[counts > 0] if skips else counts, n_declared)
        unlabelled = self.labelled and not len(labels) and np.diff(written.indptr).all()
        first_indices = np.minimum(written.indices[written.indptr[:-1]], 2) if unlabelled else [2]
        full = len(written.values) == outcome.n_rows * written.width > 0
        feature_0 = written.values[:: written.width] if full else np.zeros(0)
        return replace(
            summary,
            files=block.origin.files_of(lines),
            n_rows=outcome.n_rows,
            n_left_out=outcome.n_rows - chunk.n_rows,
            largest=written.width - 1,
            n_dropped=len(beyond(written, self.base, self.width)),
            first_unlabelled=None if skips or counts.all() else int(lines[counts.argmin()]),
            lists_labels=bool(counts.max() > 1),
            label_range=(int(labels.min()), int(labels.max())) if len(labels) else (),
            first_indices=tuple(np.unique(first_indices).tolist()),
            feature_0_sum=float(feature_0.astype(float).clip(0, 2**31).sum()),
            extra=outcome.extra,
        ), chunks

    def _rows(self, block: Block, out: Parsed, n_rows: int) -> Csr:
        """Sorted rows of finite, narrow values, with the indices as written."""
        indptr = out.indptr[: n_rows + 1]
        rows = Csr(out.values[: indptr[-1]], out.indices[: indptr[-1]], indptr, 0)
        if len(rows.values) == 0:
            return rows._replace(values=np.empty(0, np.uint8))
        finite, single, byte = inspect_values(rows.values)
        if not finite:
            _read_deferred(block, rows.values, out.scales)
        largest, in_order = inspect_indices(rows.indices, indptr)
        rows = rows._replace(width=int(largest) + 1)
        if not in_order:
            rows = self._sorted(rows, out)
        if not (finite and in_order):
            finite, single, byte = inspect_values(rows.values)
        if not finite:
            k = int(np.argmin(np.isfinite(rows.values)))
            raise value_error(parsed.BAD_VALUE, rows, out, k, f"feature {rows.indices[k]}")
        dtype = np.uint8 if byte else np.float32 if single else np.float64
        return rows._replace(values=rows.values.astype(dtype, copy=False))

    def _sorted(self, rows: Csr, out: Parsed) -> Csr:
        from scipy.sparse import csr_array

        arrays = rows.values, rows.indices.view(np.int32), rows.indptr.astype(np.int32)
        matrix = csr_array(arrays, shape=rows.shape)
        matrix.sum_duplicates() if self.vowpal else matrix.sort_indices()
        indices = matrix.indices.astype(np.uint32)
        rows = Csr(matrix.data, indices, matrix.indptr.astype(np.int64), rows.width)
        if not inspect_indices(rows.indices, rows.indptr)[1]:
            k = int(np.setdiff1d(np.flatnonzero(indices[1:] == indices[:-1]) + 1, rows.indptr)[0])
            raise value_error(parsed.REPEATED_INDEX, rows, out, k, indices[k])
        return rows

    def _chunks(
        self, chunk: Chunk, labels: Array, counts: Array, n_declared: int
    ) -> Iterator[Labelled]:
        """Unless each row has one label, targets are a matrix. Declared labels become classes."""
        if len(labels) == 0:
            if self.lists_labels:
                chunk = replace(chunk, targets=np.empty((chunk.n_rows, 0), np.uint8))
            yield chunk, labels if self.lists_labels else None
            return
        codes, classes = encoded(labels, self.options.label_map)
        if n_declared:  # they are the columns of the first row alone, as they may be very many
            known = np.union1d(encoded(np.arange(n_declared), self.options.label_map)[1], classes)
            row = np.isin(known, classes[codes[: counts[0]]])[None].astype(np.uint8)
            yield replace(chunk.sliced(0, 1), targets=row), known
            chunk, codes, counts = chunk.sliced(1, chunk.n_rows), codes[counts[0] :], counts[1:]
        if (counts == 1).all():
            yield replace(chunk, targets=codes), classes
            return
        ends = np.concatenate([[0], np.cumsum(counts)])
        step = min(self.options.chunk_rows or chunk.n_rows, max(CHUNK_BYTES // len(classes), 1))
        for start in range(0, chunk.n_rows, step):
            stop = min(start + step, chunk.n_rows)
            present, columns = np.unique(codes[ends[start] : ends[stop]], return_inverse=True)
            indicator = np.zeros((stop - start, len(present)), np.uint8)
            indicator[np.repeat(np.arange(stop - start), counts[start:stop]), columns] = 1
            yield replace(chunk.sliced(start, stop), targets=indicator), classes[present]


def placed(rows: Csr, base: int, width: int | None) -> Csr:
    """Rows whose columns count from 0, without those beyond a given width."""
    values, indices, indptr, end = rows
    if len(dropped := beyond(rows, base, width)):
        values, indices = np.delete(values, dropped), np.delete(indices, dropped)
        indptr = indptr - np.searchsorted(dropped, indptr)
    width = width or max(end - base, 1)
    columns = np.empty(len(indices), index_type(width))
    np.subtract(indices, np.uint32(base), out=columns, casting="unsafe")
    return Csr(values, columns, indptr, width)


def beyond(rows: Csr, base: int, width: int | None) -> Array:
    """The positions of the values that have no column."""
    if width is None or rows.width <= width + base:
        return np.zeros(0, np.intp)
    return np.flatnonzero(rows.indices >= width + base)


def _read_deferred(block: Block, values: Array, scales: Array) -> None:
    """Parse in Python the rare numbers that the kernel could not round with certainty."""
    deferred = np.flatnonzero(np.isnan(values))
    starts = (values[deferred].view(np.uint64) ^ DEFERRED).tolist()
    matches = (_NUMBER.match(block.text.data, start) for start in starts)
    values[deferred] = [float(match[0]) if match else np.nan for match in matches]
    if len(scales):
        with np.errstate(all="ignore"):  # what is not finite is reported with its line
            values[deferred] *= scales[deferred]
