"""The members of zip and tar archives, unpacked under TMPDIR into numbered files."""

import contextlib
import functools
import lzma
import os
import posixpath
import shutil
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import IO, Any

from stream_clf.errors import DataError
from stream_clf.location import Location, TemporaryFolder
from stream_clf.readers import registry
from stream_clf.readers.rawfile import HIDDEN, RawFile, damaged, path_order

MAX_MEMBERS = 20_000
MAX_RATIO, FREE_BYTES = 200, 256 * 2**20  # the ratio is limited only past FREE_BYTES
_HEADER_BYTES = 2**20  # of one member of a tar archive
_unpacking = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Member(RawFile):
    """`location` is the unpacked copy. A worker that cannot see it unpacks one of its own."""

    archive: RawFile
    inner: str

    @property
    def stored(self) -> Location:
        return self.archive.location

    @property
    def path(self) -> str:
        return f"{self.archive.path}/{self.inner}"

    def _open_stored(self) -> IO[bytes]:
        if self.location.exists():
            return super()._open_stored()
        folder, number = os.path.split(self.location.url)
        with _unpacking:
            return (_own_copy(self.archive, folder).location / number).open()


@functools.lru_cache(maxsize=2)
def _own_copy(archive: RawFile, original: str) -> TemporaryFolder:
    """Unpack the archive on a worker. `original` is only a cache key, and is new for each read."""
    _unpack(archive, (folder := TemporaryFolder()).location)
    return folder


def unpacked(archive: RawFile, cleanup: contextlib.ExitStack, pattern: str) -> list[RawFile]:
    """The members that match `pattern` or are in a folder that does, in natural order.

    Hidden members are left out.
    """
    folder = cleanup.enter_context(TemporaryFolder())
    copies = _unpack(archive, folder.location, pattern)
    return [
        Member(copies[name], f"{archive.name}/{name}", archive=archive, inner=name)
        for name in sorted(copies, key=path_order)
    ]


def _unpack(archive: RawFile, folder: Location, pattern: str = "*") -> dict[str, Location]:
    """Of several members of one name the last counts, as when tar unpacks them."""
    copies, names = {}, []
    members = _of_zip if registry.begins(archive.head(), registry.ZIP) else _of_tar
    try:
        with archive.open() as stream:
            for number, (name, content) in enumerate(members(stream, archive)):
                names.append(name := posixpath.normpath(name.replace("\\", "/")).lstrip("/"))
                hidden = any(part.startswith(HIDDEN) and part != ".." for part in name.split("/"))
                if not hidden and (name == pattern or fnmatchcase(f"{name}/", f"{pattern}/*")):
                    copy = copies[name] = folder / str(number)
                    with folder.writing(), open(copy.url, "wb") as file:
                        shutil.copyfileobj(content, file, 2**20)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise damaged(archive.name, error) from None
    registry.check_archive(archive.name, names)
    return copies


def _of_zip(stream: IO[bytes], archive: RawFile) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and content of each file. zipfile never reads past a member's stated size."""
    with zipfile.ZipFile(stream) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
        registry.check_archive(archive.name, [member.filename for member in members])
        _check_limits(archive, archive.size, len(members), sum(m.file_size for m in members))
        for member in members:
            if member.external_attr >> 28 == 0xA:  # a link
                continue
            try:
                content = opened.open(member)
            except RuntimeError:
                raise DataError(
                    f"{archive.name} is encrypted, or compressed by a rare method. Unpack it, and "
                    "name its files."
                ) from None
            with content:
                yield member.filename, content


def _of_tar(stream: IO[bytes], archive: RawFile) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and content of each file, in one pass, as seeking would decompress them again."""
    limited: Any = _LimitedStream(stream, _HEADER_BYTES)
    size, stored = 0, archive.size
    with tarfile.open(fileobj=limited, mode="r|", bufsize=2**15) as opened:
        for number, member in enumerate(opened, 1):
            size += member.size
            _check_limits(archive, stored, number, max(size, opened.offset))
            limited.left = member.size + _HEADER_BYTES
            if member.isfile() and (content := opened.extractfile(member)):
                yield member.name, content
        # tarfile takes any bad header for the end. Reading on also verifies a checksum.
        rest: Any = opened.fileobj
        limited.left = FREE_BYTES
        blocks = iter(functools.partial(rest.read, 2**20), b"")
        if any(block.strip(b"\0") for block in blocks) or rest.tell() <= opened.offset + 511:
            raise tarfile.ReadError("it does not end as a tar archive does")


@dataclass
class _LimitedStream:
    """Refuses to read more than `left` bytes, as tarfile would load a header of any size."""

    stream: IO[bytes]
    left: int

    def read(self, size: int) -> bytes:
        self.left -= size
        if self.left < 0:
            raise tarfile.ReadError("a header is too long")
        return self.stream.read(size)


def _check_limits(archive: RawFile, stored: int, n_members: int, size: int) -> None:
    if n_members > MAX_MEMBERS:
        fault = f"has more members than the limit of {MAX_MEMBERS:,}"
    elif size > max(FREE_BYTES, MAX_RATIO * stored):
        fault = f"expands to more than the limit of {MAX_RATIO} times its size"
    else:
        return
    raise DataError(f"{archive.name} {fault}. If you trust it, unpack it and name the folder.")
