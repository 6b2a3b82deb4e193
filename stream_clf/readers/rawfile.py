"""A raw file or pipe, wherever it is and however it is compressed."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, cast
from urllib.parse import unquote

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.location import Location

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

HIDDEN = ".", "_"  # what the names of such files begin with
KEPT_BYTES = 16 * 2**20


@dataclass
class Pipe:
    """A stream that keeps its first bytes, which show its format before it is read once."""

    stream: IO[bytes]
    head: bytearray = field(default_factory=bytearray, repr=False)
    n_read: int = 0

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self))

    def read(self, position: int, size: int) -> bytes | bytearray:
        if position < len(self.head):
            return self.head[position : position + size]
        assert position == self.n_read, "a pipe that is read twice must be spooled"
        data = self._arrived(size)
        if self.n_read < KEPT_BYTES:
            self.head += data
        self.n_read += len(data)
        return data[:size]

    def _arrived(self, size: int) -> bytes:
        """What the stream has now, or else the next bytes that it gets."""
        if not isinstance(self.stream, io.BufferedReader):
            return getattr(self.stream, "read1", self.stream.read)(size)
        # The first read empties the buffer. A thread that waited in it would hold its lock, and
        # Python could not end.
        return self.stream.raw.read(size) or b"" if self.n_read else self.stream.read1(KEPT_BYTES)


class _Cursor(io.RawIOBase):
    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._position = pipe, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        room = memoryview(buffer)
        data = self._pipe.read(self._position, len(room))
        room[: len(data)] = data
        self._position += len(data)
        return len(data)


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    """Arrow's reader notices a file that is cut short."""
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))


_DECOMPRESSORS: dict[bytes, Callable[..., object]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"\x50\x2a\x4d\x18": _open_zstd,  # the skippable frame that pzstd begins with
}


@dataclass(frozen=True)
class RawFile:
    """A file that any worker can read, or else a `pipe` of this process. `name` is for messages.

    The first file of a source carries the `notes` and `warnings` about skipped files.
    """

    location: Location
    name: str
    pipe: Pipe | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def stored(self) -> Location:
        """The location that the user named: for a member of an archive, that of the archive."""
        return self.location

    @property
    def path(self) -> str:
        """Where it comes from, with all its folders."""
        return str(self.location).replace(os.sep, "/")

    @property
    def partitions(self) -> dict[str, str]:
        """The keys and values of the folders in its path that are named `key=value`."""
        folders = (folder.partition("=") for folder in self.path.split("/")[:-1])
        return {
            unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for key, equals, value in folders
            if equals
        }

    def head(self) -> bytes:
        """The first bytes. Of a pipe, only those that have arrived."""
        with self.open() as stream:
            return stream.read1(2**16)

    @contextlib.contextmanager
    def open(self, encoding: str | None = None) -> Iterator[io.BufferedReader]:
        """The decompressed bytes, converted from `encoding` to UTF-8 if it is given."""
        with self._decompressed() as stream:
            if encoding is None:
                yield stream
                return
            import pyarrow as pa

            try:
                recoded = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
                yield io.BufferedReader(recoded)
            except UnicodeError as error:
                raise not_in_encoding(self.name, encoding, error) from None

    @contextlib.contextmanager
    def open_as(self, format_name: str) -> Iterator[IO[bytes]]:
        """Open it for one of Arrow's readers, whose errors then name the file."""
        import pyarrow as pa

        with self.open() as stream:
            try:
                yield stream
            except (pa.ArrowException, OSError, UnicodeError) as error:
                if getattr(error, "errno", None) is not None:  # the system's fault, not the data's
                    raise
                raise DataError(
                    f"{self.name} is damaged, or is not {format_name} ({str(error)!r:.200}). Fetch "
                    f"it again, or check {with_option_names('--format')}."
                ) from None

    @contextlib.contextmanager
    def _decompressed(self) -> Iterator[io.BufferedReader]:
        with self._open_stored() as file:
            decompress = _decompressor(file)
            if decompress is None:
                yield cast(io.BufferedReader, file)
                return
            try:
                yield cast(io.BufferedReader, decompress(file))
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                if getattr(error, "errno", None) is not None:  # the system's fault, not the data's
                    raise
                raise damaged(self.name, error) from None

    @property
    def compressed(self) -> bool:
        with self._open_stored() as file:
            return _decompressor(file) is not None

    @property
    def splittable(self) -> bool:
        """Whether tasks can read ranges of it at once. memory:// has one cursor for all readers."""
        return not (self.location.url.startswith("memory://") or self.compressed)

    @property
    def size(self) -> int:
        """The bytes that it takes where it is stored."""
        with self._open_stored() as file:
            return file.seek(0, io.SEEK_END)

    def _open_stored(self) -> IO[bytes]:
        if self.pipe:
            return self.pipe.open()
        try:
            return self.location.open()
        except FileNotFoundError:
            raise DataError(
                f"{self.name} is not there. If it was not removed, then a worker cannot see it: "
                "put it on a file system that all workers share, or in an object store."
            ) from None


def path_order(path: str) -> list[list[str | int]]:
    """Sorts part.2 before part.10."""
    names = (re.split(r"(\d+)", name) for name in path.split("/"))
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(name)] for name in names]


def damaged(name: str, error: Exception) -> DataError:
    return DataError(f"{name} is damaged or cut short ({error}). Fetch it again.")


def not_in_encoding(name: str, encoding: str | None, error: UnicodeError) -> DataError:
    return DataError(
        f"{name} is not {encoding} text ({error}). Name its encoding with "
        f"{with_option_names('--encoding')}."
    )


def _decompressor(file: IO[bytes]) -> Callable[..., object] | None:
    head = file.readline(6)  # a pipe's first line may be shorter
    file.seek(0)
    return next(
        (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None
    )
