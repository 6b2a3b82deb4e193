"""From what users name (paths, globs, folders, URLs, standard input) to stores and raw files."""

import contextlib
import functools
import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import is_frame, is_pandas
from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.location import Location, StorageOptions
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.pipe import Pipe
from stream_clf.readers.rawfile import RawFile

STANDARD_INPUT = "-"


class TemporaryFolder:
    """A folder under TMPDIR, removed when the last reference to it goes, or at exit."""

    def __init__(self) -> None:
        path = tempfile.mkdtemp(prefix="stream-clf-")
        self.location = Location(path, temporary=True)
        self.remove = weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self.location),)  # a worker's copy owns nothing


@contextlib.contextmanager
def opened(
    source: Any, options: ReadOptions, storage: StorageOptions, spool: bool = True
) -> Iterator[tuple[list[RawFile], ReadOptions]]:
    """The files that `source` names, and the options with those that `labels_file` names.

    A frame or a dataset has no files. With `spool`, streams are copied to disk, so that they can
    be read again and by workers.
    """
    has_files = not (is_frame(source) or is_pandas(source) or isinstance(source, Dataset))
    with contextlib.ExitStack() as cleanup:
        find = functools.partial(_locations, options=storage, cleanup=cleanup, spool=spool)
        files = find(source) if has_files else []
        if options.labels_file is not None:
            options = replace(options, labels_file=find(options.labels_file))
        yield files, options


def is_zarr(location: Location) -> bool:
    """Whether it is meant as a store, so that a damaged one is not read as a folder of files."""
    if _is_web(location) and not location.url.endswith(".zarr"):
        return False  # some servers answer every path
    return (location / "zarr.json").exists() or (location / "manifests/zarr.json").exists()


def _locations(
    source: Any, options: StorageOptions, cleanup: contextlib.ExitStack, spool: bool
) -> list[RawFile]:
    """All that `source` names, in order, with stores left whole."""
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not paths:
        raise DataError("The list of files is empty. Name at least one file.")
    found = []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"Expected a path, a list of paths or a data frame, not {type(path).__name__}. "
                "Pass arrays straight to fit, or store them with write_dataset."
            )
        found += _expand(os.fspath(path), options, cleanup)
    return [spooled(file.pipe, cleanup) if spool and file.pipe else file for file in found]


def _expand(path: str, options: StorageOptions, cleanup: contextlib.ExitStack) -> list[RawFile]:
    if path == STANDARD_INPUT:
        return [RawFile(Location(path), "standard input", Pipe(sys.stdin.buffer, "standard input"))]
    location = Location.of(path, options)
    if location.is_local and location.exists() and _is_stream(location.url):
        return [RawFile(location, path, Pipe(cleanup.enter_context(location.open()), path))]
    if _is_web(location) and active_client() is None and not is_zarr(location):
        return [_downloaded(location, cleanup)]
    matches = [location] if location.exists() else _glob(location)
    if not matches:
        raise DataError(f"There is no file at {location}. Check the path.")
    # A pattern with ** matches both a folder and its files.
    files = dict.fromkeys(file for match in matches for file in _files_in(match))
    if not files:
        raise DataError(f"The folder {location} holds no data files. Check the path.")
    here = os.path.join(os.getcwd(), "")
    return [RawFile(file, str(file).removeprefix(here)) for file in files]


def _is_web(location: Location) -> bool:
    return location.url.startswith(("http://", "https://"))


def _downloaded(location: Location, cleanup: contextlib.ExitStack) -> RawFile:
    """Not every web server can send a range of a file, or the same file twice."""
    filesystem, path = location.resolve()
    try:
        stream = filesystem.open(path, "rb", block_size=0)
    except FileNotFoundError:
        raise DataError(f"There is no file at {location}, or no answer. Check the URL.") from None
    with stream:
        return spooled(Pipe(stream, str(location)), cleanup)


def _is_stream(path: str) -> bool:
    """A pipe can be read only once, and /dev/stdin is another file in another process."""
    return path.startswith(("/dev/fd/", "/dev/stdin")) or not (
        os.path.isfile(path) or os.path.isdir(path)
    )


def spooled(pipe: Pipe, cleanup: contextlib.ExitStack) -> RawFile:
    folder = TemporaryFolder()
    cleanup.callback(lambda: folder.remove())  # the bare method would not keep the folder alive
    copy = folder.location / "input"
    with copy.writing(), open(copy.url, "wb") as file:
        shutil.copyfileobj(pipe.open(), file, 2**20)
    return RawFile(copy, pipe.name)


def _glob(pattern: Location) -> list[Location]:
    if not glob.has_magic(pattern.url):
        return []
    if pattern.is_local:
        urls = glob.glob(pattern.url, recursive=True)
    else:
        filesystem, path = pattern.resolve()
        urls = [filesystem.unstrip_protocol(match) for match in filesystem.glob(path)]
    return [Location(url, pattern.options) for url in sorted(urls, key=_natural)]


def _files_in(location: Location) -> Iterator[Location]:
    """The files below a folder, but for hidden ones and markers such as _SUCCESS."""
    if not _is_folder(location) or is_zarr(location):
        yield location
        return
    for name in sorted(location.names(), key=_natural):
        if not name.startswith((".", "_")):
            yield from _files_in(location / name)


def _is_folder(location: Location) -> bool:
    if location.is_local:
        return os.path.isdir(location.url)
    if _is_web(location):  # fsspec takes any page for a folder
        return False
    filesystem, path = location.resolve()
    return bool(filesystem.isdir(path))


def _natural(name: str) -> list[str | int]:
    """Sorts part.2 before part.10."""
    return [int(piece) if n % 2 else piece for n, piece in enumerate(re.split(r"(\d+)", name))]
