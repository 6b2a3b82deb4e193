"""Dense rows from IDX and .npy files, with their labels in files of their own."""

import functools
import io
import itertools
import math
import struct
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.lib import format as npy

from stream_clf.chunk import CHUNK_BYTES, Chunk, as_rows, checked
from stream_clf.data.labels.classes import MAX_CLASSES
from stream_clf.data.labels.mapping import encoded_file
from stream_clf.data.recipe import DENSE
from stream_clf.engine.config import active_client
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import Consumer, Reader
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile

T = TypeVar("T")

MOST_ROW_BYTES = 2**27
_LEAST_CHUNK_BYTES = 2**20
_MOST_HEADER_BYTES = 10_000
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True)
class ArrayFile:
    """A file whose header has been read. `offset` is where the values begin."""

    file: RawFile
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    offset: int
    by_column: bool = False

    @classmethod
    def of(cls, file: RawFile) -> "ArrayFile":
        with file.open() as stream:
            magic = stream.read(4)
            if magic == npy.MAGIC_PREFIX[:4]:
                array = _npy_header(file, stream)
            elif len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _IDX_TYPES:
                array = _idx_header(file, stream, _IDX_TYPES[magic[2]], magic[3])
            else:
                fault = "is neither an IDX nor a .npy file" if magic else "is empty"
                raise DataError(
                    f"{file.name} {fault}. Check the path, and its format "
                    f"({with_option_names('--format')})."
                )
        array.check()
        return array

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def check(self) -> None:
        name = self.file.name
        if self.dtype.names:
            raise DataError(
                f"{name} holds a structured array, which is not supported. Save "
                "pandas.DataFrame(array) as Parquet, whose columns can be chosen by name."
            )
        if self.dtype.kind not in "biufSU":
            raise DataError(
                f"{name} holds values of the type {self.dtype}; objects are never unpickled. Save "
                "an array of numbers, or for labels one of strings: array.astype(str)."
            )
        if min(self.shape, default=0) < 1 or self.dtype.itemsize == 0:
            raise DataError(f"{name} is empty: its shape is {self.shape}. Check what wrote it.")
        if self.row_bytes > MOST_ROW_BYTES:
            raise DataError(
                f"The header of {name} states the shape {self.shape}, and the limit for a row is "
                f"{MOST_ROW_BYTES >> 20} MiB. If the file is not damaged, store its rows sparse."
            )
        size = None if self.file.compressed else self.file.size
        promised = self.offset + self.shape[0] * self.row_bytes
        if size is not None and size != promised:
            raise self._wrong_size("fewer" if size < promised else "more")
        if self.by_column and (size is None or not self.file.location.is_local):
            raise DataError(
                f"{name} is in Fortran order, which can be read only from a local, uncompressed "
                "file. Make such a copy, or save numpy.ascontiguousarray(X)."
            )

    def _wrong_size(self, than: str) -> DataError:
        hint = " If several arrays were saved to it, give each a file." if than == "more" else ""
        return DataError(
            f"{self.file.name} is damaged: it holds {than} values than the shape {self.shape} that "
            f"its header states. Fetch it again.{hint}"
        )

    def blocks(self, rows: range) -> Iterator[Array]:
        """Rows from `rows.start` to `rows.stop`, `rows.step` at a time, each made flat."""
        half = self.dtype.char == "e"  # float16 overflows when it is compared with a limit
        dtype = np.dtype(np.float32) if half else self.dtype.newbyteorder("=")
        with self.file.open() as stream:
            if rows.start:
                stream.seek(self.offset + rows.start * self.row_bytes)
            else:
                stream.read(self.offset)  # not every decompressor can seek
            for start in rows:
                n_rows = min(rows.step, rows.stop - start)
                block = (
                    self._mapped(start, n_rows) if self.by_column else self._read(stream, n_rows)
                )
                last = start + n_rows == self.shape[0] and not self.by_column
                if last and stream.read(1):  # which also makes a decompressor verify its checksum
                    raise self._wrong_size("more")
                yield block.reshape(n_rows, -1).astype(dtype, copy=False)

    def _read(self, stream: IO[bytes], n_rows: int) -> Array:
        """Read in steps, so that a false header cannot allocate more than the file holds."""
        pieces, missing = [], n_rows * self.row_bytes
        while missing and (piece := stream.read(min(missing, 2 * CHUNK_BYTES))):
            pieces.append(piece)
            missing -= len(piece)
        if missing:
            raise self._wrong_size("fewer")
        return np.frombuffer(b"".join(pieces), self.dtype)

    def _mapped(self, start: int, n_rows: int) -> Array:
        whole = np.memmap(self.file.location.url, self.dtype, "r", self.offset, self.shape, "F")
        return np.array(whole[start : start + n_rows], order="C")


def _idx_header(file: RawFile, stream: IO[bytes], dtype: str, ndim: int) -> ArrayFile:
    sizes = stream.read(4 * ndim)
    if len(sizes) < 4 * ndim:
        raise DataError(f"{file.name} is cut short in its header. Fetch it again.")
    return ArrayFile(file, np.dtype(dtype), struct.unpack(f">{ndim}I", sizes), 4 + 4 * ndim)


def _npy_header(file: RawFile, stream: IO[bytes]) -> ArrayFile:
    head = io.BytesIO(npy.MAGIC_PREFIX[:4] + stream.read(_MOST_HEADER_BYTES))
    try:
        major, _ = npy.read_magic(head)
        read = {1: npy.read_array_header_1_0, 2: npy.read_array_header_2_0}[min(major, 2)]
        shape, by_column, dtype = read(head)
    except Exception as error:  # NumPy passes on whatever Python's own parser raises
        raise DataError(
            f"{file.name} is damaged: its .npy header cannot be read ({str(error)[:200]!r}). "
            "Save it again with numpy.save."
        ) from None
    return ArrayFile(file, dtype, tuple(map(int, shape)), head.tell(), by_column and len(shape) > 1)


class _Pair(NamedTuple):
    rows: ArrayFile
    labels: ArrayFile | None


# A block of rows, with the number of its first row and its labels.
_Block: TypeAlias = tuple[int, Array, Array | None]


class ArrayReader(Reader):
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
    elif active_client() is None:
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
