"""Dense rows from IDX and .npy files, with their labels in files of their own."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk, as_rows, checked
from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import MAX_CLASSES, Recode, distinct, plain_labels
from stream_clf.data.labels.mapping import translated
from stream_clf.engine.progress import progress_bar
from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.readers.array_files import ArrayFile
from stream_clf.readers.cutting import streamed
from stream_clf.readers.job import Ingested, Job
from stream_clf.readers.numeric import DENSE, divisor_of, recipe_for, reused_recipe
from stream_clf.store.parts import Part, PartSink

_LEAST_PART_BYTES = 2**20


class _Pair(NamedTuple):
    rows: ArrayFile
    labels: ArrayFile | None


class _Block(NamedTuple):
    pair: _Pair
    start: int
    rows: Array
    labels: Array | None


def ingest(job: Job) -> Ingested:
    reused_recipe(job, DENSE)
    pairs = _pairs(job)
    rows, labels = pairs[0]
    width = rows.width if job.like is None else job.like.n_features
    for pair in pairs:
        _check(pair, width, "the earlier data" if job.like else rows.file.name, labels)
    sink = replace(job.sink, divisor=divisor_of(job))
    writer = functools.partial(_write, sink, job.options.label_map)
    tasks = (task for pair in pairs for task in _tasks(pair, job, sink))
    parts = []
    with (
        progress_bar("read", sum(pair.rows.shape[0] for pair in pairs)) as advance,
        streamed(writer, tasks, "read", 4 * CHUNK_BYTES) as results,
    ):
        for part in itertools.chain.from_iterable(results):
            parts.append(part)
            advance(part.n_rows)
    notes = []
    if len(rows.shape) > 2:
        notes.append(f"Each {' x '.join(map(str, rows.shape[1:]))} array is one row.")
    if multilabel := labels is not None and labels.width > 1:
        notes.append("The labels are an indicator matrix, so the data is multilabel.")
    columns = job.like or Columns(width, recipe=recipe_for(job, DENSE, n_features=width))
    return Ingested(parts, replace(columns, multilabel=multilabel), notes)


def _pairs(job: Job) -> list[_Pair]:
    label_files = job.options.labels_file
    if label_files is None:
        return [_Pair(ArrayFile.of(file), None) for file in job.files]
    if len(label_files) != len(job.files):
        raise DataError(
            f"There are {len(job.files):,} files of rows and {len(label_files):,} of labels. Give "
            "--labels-file (labels_file=) one for each, in the same order."
        )
    return list(map(_Pair, map(ArrayFile.of, job.files), map(ArrayFile.of, label_files)))


def _check(pair: _Pair, width: int, other: str, first_labels: ArrayFile | None) -> None:
    rows, labels = pair
    if len(rows.shape) < 2 or rows.dtype.kind in "SU":
        raise DataError(
            f"{rows.file.name} is not rows of numbers: it holds {rows.dtype} in the shape "
            f"{rows.shape}. If these are labels, pass them with --labels-file (labels_file=)."
        )
    if rows.width != width:
        raise DataError(
            f"{rows.file.name} has {rows.width:,} features, against {width:,} in {other}. Use "
            "files with the same columns."
        )
    if labels is None or first_labels is None:
        return
    if labels.shape[0] != rows.shape[0]:
        raise DataError(
            f"{rows.file.name} has {rows.shape[0]:,} rows, and {labels.file.name} has "
            f"{labels.shape[0]:,} labels. Pass the labels of these rows."
        )
    if len(labels.shape) > 2 or labels.width != first_labels.width or labels.width > MAX_CLASSES:
        raise DataError(
            f"{labels.file.name} has the shape {labels.shape}. Files of labels must all hold one "
            "a row, or all hold indicator matrices of one width."
        )


def _tasks(pair: _Pair, job: Job, sink: PartSink) -> Iterator[Iterable[_Block]]:
    """The blocks of each task, a part's worth each. On a cluster a compressed file is one task."""
    rows, labels = pair
    stored_bytes = as_rows(np.zeros((1, 1), rows.dtype)).nbytes
    value_bytes = 8 if sink.divisor and stored_bytes == 1 else stored_bytes  # once loaded
    row_bytes = rows.width * value_bytes + (0 if labels is None else labels.row_bytes)
    n_rows = rows.shape[0]
    part_bytes = min(CHUNK_BYTES, max(n_rows * row_bytes // 16, _LEAST_PART_BYTES))
    step = job.options.chunk_rows or max(1, part_bytes // row_bytes)
    if all(array is None or array.file.splittable for array in pair):
        for start in range(0, n_rows, step):
            yield _Reading(pair, range(start, min(start + step, n_rows), step))
    elif active_client() is None:  # this thread decompresses, and the others write
        yield from ([block] for block in _Reading(pair, range(0, n_rows, step)))
    else:
        yield _Reading(pair, range(0, n_rows, step))


@dataclass(frozen=True)
class _Reading:
    """Blocks that are read by whoever goes through them."""

    pair: _Pair
    starts: range

    def __iter__(self) -> Iterator[_Block]:
        rows, labels = self.pair
        label_blocks = itertools.repeat(None) if labels is None else labels.blocks(self.starts)
        pairs = itertools.repeat(self.pair)
        return map(_Block, pairs, self.starts, rows.blocks(self.starts), label_blocks)


def _write(sink: PartSink, label_map: Mapping[Any, Any], blocks: Iterable[_Block]) -> list[Part]:
    parts = []
    for pair, start, rows, labels in blocks:
        chunk, classes = checked(Chunk(as_rows(rows), offset=start), pair.rows.file.name), None
        if pair.labels is not None and labels is not None:
            targets, found = _targets(labels, start, pair.labels.file.name)
            classes, lookup = translated(found, label_map)
            chunk = Recode(lookup, len(classes))(replace(chunk, targets=targets))
        parts.append(sink.write(chunk, classes))
    return parts


def _targets(block: Array, start: int, name: str) -> tuple[Array, Array]:
    """A block of labels as targets, and the labels that they count in."""
    if block.shape[1] > 1:
        if block.dtype.kind in "SU" or not ((block == 0) | (block == 1)).all():
            raise DataError(
                f"{name} has {block.shape[1]:,} columns, so it must be an indicator matrix, but it "
                "holds more than 0 and 1. Save one label a row."
            )
        return block.astype(np.uint8), np.arange(block.shape[1])
    try:
        if block.dtype.kind == "U":
            block.tobytes().decode("utf-32-le")  # NumPy does not check what it is given
        elif block.dtype.kind == "S":
            block = np.strings.decode(block, "utf-8")
        labels = plain_labels(block[:, 0], start)
    except UnicodeError as error:
        raise DataError(f"{name} holds labels that are not text ({error}).") from None
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    if labels.dtype.kind == "f":
        if np.abs(labels).max() >= 2**53:
            raise DataError(f"{name} holds labels above 2^53. Number the classes from 0.")
        labels = labels.astype(np.int64)
    found = distinct(labels)
    return found.searchsorted(labels), found
