"""Dense rows from IDX and .npy files, with their labels in files of their own."""

import functools
import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk, as_rows, checked
from stream_clf.data.labels.classes import MAX_CLASSES
from stream_clf.data.labels.mapping import encoded_file
from stream_clf.data.recipe import DENSE
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import Consumer, Reader
from stream_clf.readers.dense.array_files import ArrayFile
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile

T = TypeVar("T")

_LEAST_CHUNK_BYTES = 2**20


class _Pair(NamedTuple):
    rows: ArrayFile
    labels: ArrayFile | None


# A block of rows, with the number of its first row and its labels.
_Block: TypeAlias = tuple[int, Array, Array | None]


class DenseReader(Reader):
    def map(self, consume: Consumer[T]) -> Generator[T]:
        self.require_recipe(DENSE)
        pairs = _pairs(self.files, self.options.labels_file)
        rows, labels = pairs[0]
        width = rows.width if self.like is None else self.like.n_features
        for pair in pairs:
            _check(pair, width, "the earlier data" if self.like else rows.file.name, labels)
        if len(rows.shape) > 2:
            self.notes.append(f"Each {' x '.join(map(str, rows.shape[1:]))} array is one row.")
        as_classes = self.options.multilabel is False
        if multilabel := labels is not None and labels.width > 1 and not as_classes:
            self.notes.append("The labels are an indicator matrix, so the data is multilabel.")
        self.set_columns(width, DENSE, multilabel, n_features=width)
        function = functools.partial(_consume, consume, self.options)
        tasks = (t for pair in pairs for t in _tasks(pair, self.options.chunk_rows, self.divisor))
        one_hot = multilabel and not (
            self.options.multilabel or (self.like and self.like.multilabel)
        )
        with (
            progress_bar("read", sum(pair.rows.shape[0] for pair in pairs)) as advance,
            closing(map_in_order(function, tasks, "read", 4 * CHUNK_BYTES)) as results,
        ):
            for n_rows, one_each, result in itertools.chain.from_iterable(results):
                advance(n_rows)
                one_hot &= one_each
                yield result
        if one_hot and labels is not None:
            raise DataError(
                f"Every row of {labels.file.name} has exactly one label, so it may hold one-hot "
                f"classes. Pass {with_option_names('--multilabel or --no-multilabel')}."
            )


def _pairs(files: Sequence[RawFile], label_files: Sequence[RawFile] | None) -> list[_Pair]:
    if label_files is None:
        return [_Pair(ArrayFile.of(file), None) for file in files]
    if len(label_files) != len(files):
        raise DataError(
            f"There are {len(files):,} files of rows and {len(label_files):,} of labels. Give "
            f"{with_option_names('--labels-file')} one for each, in the same order."
        )
    return list(map(_Pair, map(ArrayFile.of, files), map(ArrayFile.of, label_files)))


def _check(pair: _Pair, width: int, other: str, first_labels: ArrayFile | None) -> None:
    rows, labels = pair
    if len(rows.shape) < 2 or rows.dtype.kind in "SU":
        raise DataError(
            f"{rows.file.name} is not rows of numbers: it holds {rows.dtype} in the shape "
            f"{rows.shape}. If these are labels, pass them with "
            f"{with_option_names('--labels-file')}."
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


def _tasks(
    pair: _Pair, chunk_rows: int | None, divisor: float | None
) -> Iterator[tuple[_Pair, range | _Block]]:
    """Ranges of rows that tasks read for themselves, or blocks that this thread has read.

    Each makes one chunk, except that on a cluster a whole compressed file is one task.
    """
    rows, labels = pair
    stored_bytes = as_rows(np.zeros((1, 1), rows.dtype)).nbytes
    value_bytes = 8 if divisor and stored_bytes == 1 else stored_bytes  # once loaded
    row_bytes = rows.width * value_bytes + (0 if labels is None else labels.row_bytes)
    n_rows = rows.shape[0]
    chunk_bytes = min(CHUNK_BYTES, max(n_rows * row_bytes // 16, _LEAST_CHUNK_BYTES))
    step = chunk_rows or max(1, chunk_bytes // row_bytes)
    if all(array is None or array.file.splittable for array in pair):
        for start in range(0, n_rows, step):
            yield pair, range(start, min(start + step, n_rows), step)
    elif active_client() is None or any(array and array.file.pipe for array in pair):
        yield from ((pair, block) for block in _blocks(pair, range(0, n_rows, step)))
    else:
        yield pair, range(0, n_rows, step)


def _blocks(pair: _Pair, starts: range) -> Iterator[_Block]:
    labels = itertools.repeat(None) if pair.labels is None else pair.labels.blocks(starts)
    return zip(starts, pair.rows.blocks(starts), labels, strict=False)


def _consume(
    consume: Consumer[T], options: ReadOptions, task: tuple[_Pair, range | _Block]
) -> list[tuple[int, bool, T]]:
    """For each block, its number of rows, whether it is one-hot, and the consumer's result."""
    (pair, work), results = task, []
    for start, rows, labels in _blocks(pair, work) if isinstance(work, range) else [work]:
        chunk, classes = checked(Chunk(as_rows(rows), offset=start), pair.rows.file.name), None
        one_hot = False
        if pair.labels is not None and labels is not None:
            name = pair.labels.file.name
            targets, classes = encoded_file(labels, options.label_map, name, start)
            if targets.ndim == 2:
                several = np.flatnonzero(targets.sum(axis=1) != 1)
                one_hot = not len(several)
                if options.multilabel is False and not one_hot:
                    raise DataError(
                        f"{name}, row {start + several[0] + 1}: it has not exactly one label. "
                        f"Leave out {with_option_names('--no-multilabel')}."
                    )
                if options.multilabel is False:
                    targets = targets.argmax(axis=1).astype(np.int32)
            chunk = replace(chunk, targets=targets)
        results.append((chunk.n_rows, one_hot, consume(chunk, classes)))
    return results
