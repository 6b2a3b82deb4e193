"""A path or fsspec URL, whose credentials are never shown or saved; and temporary folders."""

import contextlib
import errno
import io
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from stream_clf.flags import with_option_names

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer
    from fsspec import AbstractFileSystem

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_SECRETS = re.compile(r"(?<=://)[^/]*@|\?[^/]*=.*$")  # user:password@ and signed queries
_LEAST_BYTES, _MOST_BYTES = 2**13, 2**23  # of one request for a remote file


@dataclass(frozen=True)
class Location:
    """Where a file or folder is. Its `str` is safe to show and to save.

    A `temporary` one is under TMPDIR, which a failed write then mentions.
    """

    url: str = field(repr=False)
    options: StorageOptions = field(default=None, repr=False, compare=False)
    temporary: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, path: "PathLike | Location", options: StorageOptions = None) -> "Location":
        if isinstance(path, Location):
            return path
        url = os.fspath(path).removeprefix("file://")
        # Absolute, because workers have working directories of their own.
        return cls(url if "://" in url else os.path.abspath(os.path.expanduser(url)), options)

    def __str__(self) -> str:
        return self.url if self.is_local else _SECRETS.sub("", self.url)

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}", self.options, self.temporary)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def target(self) -> str:
        """The URL, or the path without its links."""
        return os.path.realpath(self.url) if self.is_local else self.url

    def resolve(self) -> tuple["AbstractFileSystem", str]:
        """The fsspec file system, and the path in it."""
        from fsspec.core import url_to_fs

        filesystem, path = url_to_fs(self.url, **(self.options or {}))
        filesystem.invalidate_cache()  # other processes write too
        return filesystem, path

    @contextlib.contextmanager
    def connected(self) -> Iterator[tuple["AbstractFileSystem", str]]:
        """Like `resolve`, but a `PermissionError` within the context names this location."""
        try:
            yield self.resolve()
        except PermissionError as error:
            raise PermissionError(
                f"Access to {self} was refused ({error}). Check the credentials and the endpoint "
                f"in {with_option_names('--storage-option')}."
            ) from None

    def exists(self) -> bool:
        if self.is_local:
            return os.path.exists(self.url)
        with self.connected() as (filesystem, path):
            return bool(filesystem.exists(path))

    def names(self) -> list[str]:
        """What a folder holds; nothing if it is absent."""
        with contextlib.suppress(FileNotFoundError):
            if self.is_local:
                return sorted(os.listdir(self.url))
            with self.connected() as (filesystem, path):
                entries = filesystem.ls(path, detail=False)
            # An object store lists the empty object that marks a folder as one of its entries.
            children = {entry.rstrip("/") for entry in entries} - {path.rstrip("/")}
            return sorted(child.rpartition("/")[2] for child in children)
        return []

    def open(self) -> IO[bytes]:
        if self.is_local:
            return open(self.url, "rb")
        with self.connected() as (filesystem, path):
            if self.is_web:  # not every server sends ranges
                file: IO[bytes] = filesystem.open(path, "rb")
                return file
            file = filesystem.open(path, "rb", cache_type="none")
        return io.BufferedReader(ReadAhead(file, filesystem))

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Add this location to write errors, which the operating system reports without a path."""
        try:
            yield
        except (ConnectionError, TimeoutError):  # of a pipe, or of reading what is to be written
            raise
        except OSError as error:
            # A full disk may also refuse a new folder, or a new file, by name.
            full = self.temporary and error.errno in (errno.ENOSPC, errno.EDQUOT)
            if error.errno is None or (error.filename is not None and not full):
                raise
            remedy = ". Set TMPDIR to move temporary files elsewhere" if self.temporary else ""
            raise OSError(error.errno, f"{error.strerror}{remedy}", str(self)) from None

    def write(self, content: "ReadableBuffer", *, durable: bool = False) -> None:
        """Write a buffer in place, making its folder. Readers may see it half-written."""
        if not self.is_local:
            with self.connected() as (filesystem, path), self.writing():
                make_parent(filesystem, path)
                filesystem.pipe_file(path, bytes(content))
            return
        with self.writing():
            os.makedirs(os.path.dirname(self.url), exist_ok=True)
            with open(self.url, "wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())

    @contextlib.contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """A file to write, which atomically replaces this location once it is complete."""
        if not self.is_local:
            # A transaction belongs to its file system, which fsspec would share among threads.
            own = replace(self, options={**(self.options or {}), "skip_instance_cache": True})
            with own.connected() as (filesystem, path), self.writing():
                make_parent(filesystem, path)
                with filesystem.transaction, filesystem.open(path, "wb") as file:
                    yield file
            return
        if os.path.exists(self.url) and not os.path.isfile(self.url):  # a pipe or a device
            with self.writing(), open(self.url, "wb") as file:
                yield file
            return
        folder, name = os.path.split(os.path.realpath(self.url))
        partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with self.writing():
                os.makedirs(folder, exist_ok=True)
                with open(partial, "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(partial, os.path.join(folder, name))
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(partial)

    def remove(self) -> None:
        """Delete a file or a whole folder, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            if self.is_local:
                is_folder = os.path.isdir(self.url) and not os.path.islink(self.url)
                (shutil.rmtree if is_folder else os.remove)(self.url)
                return
            with self.connected() as (filesystem, path):
                filesystem.rm(path, recursive=True)


def refuse_overwriting(outputs: Iterable[PathLike | None], inputs: Iterable[Location]) -> None:
    """No output may be an input or an earlier output, nor a folder that holds one."""
    taken = [PurePath(file.target) for file in inputs]
    for output in outputs:
        if output is None or output == "-":
            continue
        location = Location.of(output)
        path = PurePath(location.target)
        if any(file.is_relative_to(path) for file in taken):
            raise ValueError(
                f"The output {location} is also an input, holds one, or comes twice. Name another."
            )
        taken.append(path)


def make_parent(filesystem: "AbstractFileSystem", path: str) -> None:
    """Skips object stores (the asynchronous file systems), where it would create a bucket."""
    if not filesystem.async_impl:
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)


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

    def readinto(self, buffer: "WriteableBuffer") -> int:
        room, skipped = memoryview(buffer), self._position - self._start
        if not 0 <= skipped < len(self._fetched):
            consecutive = skipped == len(self._fetched)
            self._least = min(2 * self._least, _MOST_BYTES) if consecutive else _LEAST_BYTES
            self._start, skipped = self._position, 0
            self._fetched = memoryview(self._fetch(max(len(room), self._least)))
        data = self._fetched[skipped : skipped + len(room)]
        room[: len(data)] = data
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


class TemporaryFolder(AbstractContextManager["TemporaryFolder"]):
    """A folder under TMPDIR, removed with its context or its last reference, or at exit."""

    def __init__(self) -> None:
        path = tempfile.mkdtemp(prefix="stream-clf-")
        self.location = Location(path, temporary=True)
        self.remove = weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    def __exit__(self, *error: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self.location),)  # a worker's copy owns nothing
