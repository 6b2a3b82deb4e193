"""Reading a remote file in few requests, without fetching much that is never used."""

import io
from typing import IO, Any

_LEAST_BYTES, _MOST_BYTES = 2**13, 2**23


class ReadAhead(io.RawIOBase):
    """The minimum size of a request doubles while reads are consecutive, and is reset by a jump.

    fsspec's own caches fetch a block of many MB even for a file's first bytes.
    """

    def __init__(self, file: IO[bytes], filesystem: object = None) -> None:
        self._filesystem = filesystem  # an archive's closes its files when it is garbage collected
        self._file, self._position = file, 0
        self._start, self._fetched, self._least = 0, memoryview(b""), _LEAST_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._file.seek(offset, whence)
        self._position = self._file.tell()
        return self._position

    def readinto(self, buffer: Any) -> int:
        skipped = self._position - self._start
        if not 0 <= skipped < len(self._fetched):
            consecutive = skipped == len(self._fetched)
            self._least = min(2 * self._least, _MOST_BYTES) if consecutive else _LEAST_BYTES
            self._start, skipped = self._position, 0
            self._fetched = memoryview(self._fetch(max(len(buffer), self._least)))
        data = self._fetched[skipped : skipped + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        data = self._fetch(-1)
        self._position += len(data)
        return data

    def close(self) -> None:
        self._file.close()
        super().close()

    def _fetch(self, size: int) -> bytes:
        self._file.seek(self._position)
        return self._file.read(size)
