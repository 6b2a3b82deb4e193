"""IDX and .npy files: a header, and then the values of one array."""

import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.lib import format as npy

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.rawfile import RawFile

MOST_ROW_BYTES = 2**27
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
