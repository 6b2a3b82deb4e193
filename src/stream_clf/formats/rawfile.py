"""A raw file, wherever it is and however it is compressed."""

import bz2
import contextlib
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import zstandard

from stream_clf.errors import DataError
from stream_clf.location import Location

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}


@dataclass(frozen=True)
class RawFile:
    """A file that can be read again, from any worker. `name` is for messages."""

    location: Location
    name: str

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes."""
        with self.location.open() as file:
            decompress = _decompressor(file)
            try:
                yield file if decompress is None else decompress(file)
            except (
                EOFError,
                gzip.BadGzipFile,
                zlib.error,
                lzma.LZMAError,
                zstandard.ZstdError,
            ) as error:
                raise DataError(
                    f"{self.name} is damaged or cut short ({error}). Fetch it again."
                ) from None

    @property
    def compressed(self) -> bool:
        with self.location.open() as file:
            return _decompressor(file) is not None


def _decompressor(file: IO[bytes]) -> Callable[[Any], Any] | None:
    head = file.read(6)
    file.seek(0)
    return next(
        (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None
    )
