"""One task's work on sparse text: from a block of lines to parts of the store."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk, index_type
from stream_clf.data.labels.classes import distinct
from stream_clf.data.labels.mapping import translated
from stream_clf.kernels import parsed
from stream_clf.kernels.checks import inspect_indices
from stream_clf.kernels.decimals import DEFERRED, NEWLINE
from stream_clf.kernels.parsed import Outcome, Parsed, survey_values
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers.cutting import write_parts
from stream_clf.readers.lines import MOST_LINE_BYTES, Block, Span
from stream_clf.store.parts import Part, PartSink

_NUMBER = re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?")
_WORD = re.compile(rb"[^ \t\r\n]*")
_SHOWN_BYTES = 40
_FAULTS = {
    parsed.BAD_LABEL: "the label {} is not a whole number. Labels must be classes, such as -1 "
    "and 1. If the file is of another format, name it with --format.",
    parsed.BAD_PAIR: "{} is not an index:value pair. Correct the line, or name the file's format "
    "with --format.",
    parsed.BAD_VALUE: "the value in {} is not a finite number, written like -1.5 or 2e-3. "
    "Correct it, or drop the row.",
    parsed.BIG_INDEX: f"the index in {{}} is above the limit of {parsed.MOST_INDEX:,}. Number the "
    "features from 1, or hash them.",
    parsed.BAD_WEIGHT: "{} follows the label, where only an importance that is not negative and "
    "a tag may. A row has one label, and a tag begins with ' or touches the |.",
    parsed.NO_BAR: "there is no | before the features, after {}. Correct the line, or name the "
    "file's format with --format.",
    parsed.NAMED_FEATURE: "the feature {} has a name and not an index. Hash the names with "
    "--hash-bits 18 (hash_bits=), from the training data on.",
    parsed.OTHER_NAMESPACE: "the feature {} is in a second namespace, where indices would "
    "collide. Hash them with --hash-bits 18 (hash_bits=), from the training data on.",
    parsed.LONE_RETURN: "a carriage return without a line feed comes before {}. Save the file "
    "with LF or CRLF line ends.",
    parsed.REPEATED_INDEX: "the index {} appears twice. Keep one value, or add them up.",
    parsed.ZERO_INDEX: "there is an index 0, but these columns count from 1, as settled by the "
    "training data or by --zero-based. If all the files count from 0, convert the training data "
    "with --zero-based (zero_based=True).",
    parsed.LONG_LINE: f"it is longer than the limit of {MOST_LINE_BYTES >> 20} MiB. Check that "
    "the file has LF or CRLF line ends.",
}


class Fault(NamedTuple):
    """Lines count from the block's first, since a task does not know how many came before."""

    line: int
    message: str


@dataclass(frozen=True)
class Written:
    """What became of a block. `largest` is its largest index as written, or -1."""

    n_lines: int = 0
    parts: list[Part] = field(default_factory=list)
    base: int = 1
    largest: int = -1
    n_dropped: int = 0
    first_unlabelled: int | None = None
    first_listed: int | None = None  # the first line with several labels
    remark: int = 0
    fault: Fault | None = None


class _RowError(Exception):
    def __init__(self, reason: int, row: int, word: object = "") -> None:
        self.row, self.message = row, _FAULTS[reason].format(word)


@dataclass(frozen=True)
class BlockWriter:
    """Parses and writes blocks. `base` and `width` are None until they are settled."""

    parse: Callable[[Block, bool], tuple[Parsed, Outcome]]
    sums_repeats: bool
    sink: PartSink
    base: int | None
    width: int | None
    labelled: bool
    label_map: Mapping[Any, Any]
    chunk_rows: int | None

    def __call__(self, task: tuple[Span, int]) -> list[Written]:
        """Write a span's blocks, up to the first fault, with the base guessed so far."""
        span, guess = task
        results = []
        for block in span.blocks():
            results.append(written := self._write(block, guess))
            guess = min(guess, written.base)
            if written.fault:
                break
        return results

    def rewrite(self, task: tuple[Part, int, bool]) -> tuple[Part, int]:
        """A part with the settled base and width, and how many values that drops."""
        part, old_base, labelled = task
        chunk = self.sink.read(replace(part, divisor=None), 2**31)
        assert isinstance(chunk.rows, Csr) and self.base is not None
        indices = chunk.rows.indices.astype(np.uint32) + np.uint32(old_base)
        written = chunk.rows._replace(indices=indices, width=int(indices.max(initial=0)) + 1)
        rows = self._placed(written, self.base)
        labels = None if part.labels is None else np.array(part.labels)
        if labels is None and labelled:
            labels = np.empty(0, np.int64)
            chunk = replace(chunk, targets=np.empty((chunk.n_rows, 0), np.uint8))
        return self.sink.write(chunk.with_rows(rows), labels), len(indices) - len(rows.indices)

    def _write(self, block: Block, guess: int) -> Written:
        if block.overlong:
            line = int(np.count_nonzero(block.text[: block.size] == NEWLINE))
            return Written(fault=Fault(line, _FAULTS[parsed.LONG_LINE]))
        out, outcome = self.parse(block, self.labelled)
        if outcome.reason != parsed.FINISHED:
            return Written(fault=Fault(outcome.n_lines, _describe(block, outcome)))
        if outcome.n_rows == 0:
            return Written(outcome.n_lines, base=guess)
        try:
            written = self._rows(block, out, outcome.n_rows)
            base = self._base(written, guess)
        except _RowError as error:
            return Written(fault=Fault(int(out.lines[error.row]), error.message))
        rows, weights = self._placed(written, base), out.weights[: outcome.n_rows]
        counts = np.diff(out.label_ends[: outcome.n_rows + 1])
        chunk = Chunk(rows, None, None if (weights == 1).all() else weights)
        return Written(
            outcome.n_lines,
            self._parts(chunk, out.labels[: counts.sum()], counts),
            base,
            written.width - 1,
            len(written.values) - len(rows.values),
            _first_line(counts == 0, out.lines),
            _first_line(counts > 1, out.lines),
            outcome.remark,
        )

    def _rows(self, block: Block, out: Parsed, n_rows: int) -> Csr:
        """Sorted rows of finite, narrow values, with the indices as written."""
        indptr = out.indptr[: n_rows + 1]
        rows = Csr(out.values[: indptr[-1]], out.indices[: indptr[-1]], indptr, 0)
        if len(rows.values) == 0:
            return rows._replace(values=np.empty(0, np.uint8))
        finite, single, byte = survey_values(rows.values)
        if not finite:
            _read_deferred(block, rows.values, out.scales)
        largest, in_order = inspect_indices(rows.indices, indptr)
        rows = rows._replace(width=int(largest) + 1)
        if not in_order:
            rows = self._sorted(rows)
        if not (finite and in_order):
            finite, single, byte = survey_values(rows.values)
        if not finite:
            k = int(np.argmin(np.isfinite(rows.values)))
            raise _RowError(parsed.BAD_VALUE, _row_of(rows, k), f"feature {rows.indices[k]}")
        dtype = np.uint8 if byte else np.float32 if single else np.float64
        return rows._replace(values=rows.values.astype(dtype, copy=False))

    def _sorted(self, rows: Csr) -> Csr:
        from scipy.sparse import csr_array

        arrays = rows.values, rows.indices.view(np.int32), rows.indptr.astype(np.int32)
        matrix = csr_array(arrays, shape=rows.shape)
        matrix.sum_duplicates() if self.sums_repeats else matrix.sort_indices()
        indices = matrix.indices.astype(np.uint32)
        rows = Csr(matrix.data, indices, matrix.indptr.astype(np.int64), rows.width)
        if not inspect_indices(rows.indices, rows.indptr)[1]:
            k = int(np.setdiff1d(np.flatnonzero(indices[1:] == indices[:-1]) + 1, rows.indptr)[0])
            raise _RowError(parsed.REPEATED_INDEX, _row_of(rows, k), indices[k])
        return rows

    def _base(self, rows: Csr, guess: int) -> int:
        if guess == 0 or rows.indices.min(initial=1) > 0:
            return guess
        if self.base == 1:
            raise _RowError(parsed.ZERO_INDEX, _row_of(rows, int(np.argmin(rows.indices))))
        return 0

    def _placed(self, rows: Csr, base: int) -> Csr:
        """Rows whose columns count from 0, without those beyond a settled width."""
        values, indices, indptr, end = rows
        if self.base is not None and self.width is not None and end > self.width + base:
            end = self.width + base
            beyond = np.flatnonzero(indices >= end)
            values, indices = np.delete(values, beyond), np.delete(indices, beyond)
            indptr = indptr - np.searchsorted(beyond, indptr)
        width = self.width if self.base is not None and self.width else max(end - base, 1)
        columns = np.empty(len(indices), index_type(width))
        np.subtract(indices, np.uint32(base), out=columns, casting="unsafe")
        return Csr(values, columns, indptr, width)

    def _parts(self, chunk: Chunk, labels: Array, counts: Array) -> list[Part]:
        if len(labels) == 0:
            return write_parts(self.sink, None, self.chunk_rows, chunk)
        found = distinct(labels)
        classes, lookup = translated(found, self.label_map)
        codes = lookup[found.searchsorted(labels)]
        if (counts == 1).all():
            return write_parts(self.sink, classes, self.chunk_rows, replace(chunk, targets=codes))
        parts, ends = [], np.concatenate([[0], np.cumsum(counts)])
        step = min(self.chunk_rows or chunk.n_rows, max(CHUNK_BYTES // len(classes), 1))
        for start in range(0, chunk.n_rows, step):
            stop = min(start + step, chunk.n_rows)
            present, columns = np.unique(codes[ends[start] : ends[stop]], return_inverse=True)
            indicator = np.zeros((stop - start, len(present)), np.uint8)
            indicator[np.repeat(np.arange(stop - start), counts[start:stop]), columns] = 1
            piece = replace(chunk.sliced(start, stop), targets=indicator)
            parts.append(self.sink.write(piece, classes[present]))
        return parts


def _read_deferred(block: Block, values: Array, scales: Array) -> None:
    """Give Python the rare numbers that the kernel would not round."""
    deferred = np.flatnonzero(np.isnan(values))
    starts = (values[deferred].view(np.uint64) ^ DEFERRED).tolist()
    matches = (_NUMBER.match(block.text.data, start) for start in starts)
    values[deferred] = [float(match[0]) if match else np.nan for match in matches]
    if len(scales):
        with np.errstate(all="ignore"):  # what is not finite is reported with its line
            values[deferred] *= scales[deferred]


def _row_of(rows: Csr, k: int) -> int:
    return int(np.searchsorted(rows.indptr, k, side="right")) - 1


def _first_line(flags: Array, lines: Array) -> int | None:
    return int(lines[np.argmax(flags)]) if flags.any() else None


def _describe(block: Block, outcome: Outcome) -> str:
    text = block.text[outcome.at : min(outcome.at + _SHOWN_BYTES, block.size)].tobytes()
    if b"\0" in text:
        return "it holds NUL bytes. If it is UTF-16 text, pass --encoding utf-16 (encoding=)."
    [word, *_] = _WORD.findall(text)
    return _FAULTS[outcome.reason].format(repr(word.decode(errors="replace")))
