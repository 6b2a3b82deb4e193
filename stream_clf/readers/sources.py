"""From what users name (paths, globs, folders, URLs, standard input) to stores and raw files."""

import contextlib
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import IO, Any

from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.location import Location, StorageOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.store.temporary import TemporaryFolder
from stream_clf.store.zarr_files import METADATA

STANDARD_INPUT = "-"


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns") and hasattr(source, "dtypes")


def is_zarr(location: Location) -> bool:
    """Whether it is meant as a store, so that a damaged one is not read as a folder of files."""
    if _is_web(location) and not location.url.endswith(".zarr"):
        return False  # some servers answer every path
    return (location / METADATA).exists() or (location / "manifests" / METADATA).exists()


def locations(source: Any, options: StorageOptions, cleanup: contextlib.ExitStack) -> list[RawFile]:
    """All that `source` names, in order, with stores left whole. Streams are spooled to disk."""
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
    return found


def _expand(path: str, options: StorageOptions, cleanup: contextlib.ExitStack) -> list[RawFile]:
    if path == STANDARD_INPUT:
        return [_spooled(sys.stdin.buffer, "standard input", cleanup)]
    location = Location.of(path, options)
    if location.is_local and location.exists() and _is_stream(location.url):
        with location.open() as stream:
            return [_spooled(stream, path, cleanup)]
    if _is_web(location) and active_client() is None and not is_zarr(location):
        return [_downloaded(location, cleanup)]
    matches = [location] if location.exists() else _glob(location)
    if not matches:
        raise DataError(f"There is no file at {location}. Check the path.")
    files = [file for match in matches for file in _files_in(match)]
    if not files:
        raise DataError(f"The folder {location} holds no data files. Check the path.")
    return [RawFile(file, _short_name(file)) for file in files]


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
        return _spooled(stream, str(location), cleanup)


def _is_stream(path: str) -> bool:
    """A pipe can be read only once, and /dev/stdin is another file in another process."""
    return path.startswith(("/dev/fd/", "/dev/stdin")) or not (
        os.path.isfile(path) or os.path.isdir(path)
    )


def _spooled(stream: IO[bytes], name: str, cleanup: contextlib.ExitStack) -> RawFile:
    folder = TemporaryFolder()
    cleanup.callback(lambda: folder.remove())  # the bare method would not keep the folder alive
    copy = folder.location / "input"
    with open(copy.url, "wb") as file:
        shutil.copyfileobj(stream, file, 2**20)
    return RawFile(copy, name)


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


def _short_name(location: Location) -> str:
    return str(location).removeprefix(os.path.join(os.getcwd(), ""))
