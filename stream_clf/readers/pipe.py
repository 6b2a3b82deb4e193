"""A stream that can be read only once, made to look like a file."""

import io
from dataclasses import dataclass, field
from typing import IO, Any

from stream_clf.errors import DataError

KEPT_BYTES = 16 * 2**20


@dataclass
class Pipe:
    """A stream that keeps its first bytes, as a reader looks at them several times."""

    stream: IO[bytes]
    name: str
    head: bytearray = field(default_factory=bytearray, repr=False)
    n_read: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipe, (None, self.name, b"", -1)  # a worker's copy refuses every read

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self))

    def read(self, position: int, size: int) -> bytes | bytearray:
        if position < len(self.head):
            return self.head[position : position + size]
        if position != self.n_read:
            raise self.refusal()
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

    def refusal(self) -> DataError:
        return DataError(
            f"{self.name} can be read only once, from start to end, and that is not enough for "
            "this data. Save it to a file."
        )


class _Cursor(io.RawIOBase):
    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._position = pipe, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            raise self._pipe.refusal()
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
