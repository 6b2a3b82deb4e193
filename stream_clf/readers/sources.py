"""From what users name (paths, globs, folders, URLs, standard input) to stores and raw files."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import is_frame, is_pandas
from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.location import Location, StorageOptions
from stream_clf.readers import unsupported
from stream_clf.readers.companions import FileFilter, both_splits
from stream_clf.readers.folders import Walk, is_zarr
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.pipe import Pipe
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.registry import format_by_extension
from stream_clf.readers.temporary import TemporaryFolder

STANDARD_INPUT = "-"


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
        find = functools.partial(
            _locations,
            options=storage,
            cleanup=cleanup,
            spool=spool,
            any_content=options.format is not None,
        )
        files = find(source) if has_files else []
        if options.labels_file is not None:
            options = replace(options, labels_file=find(options.labels_file))
        yield files, options


def _locations(
    source: Any,
    options: StorageOptions,
    cleanup: contextlib.ExitStack,
    spool: bool,
    any_content: bool,
) -> list[RawFile]:
    """All that `source` names, in order, with archives unpacked and stores left whole."""
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not paths:
        raise DataError("The list of files is empty. Name at least one file.")
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"Expected a path, a list of paths or a data frame, not {type(path).__name__}. "
                "Pass arrays straight to fit, or store them with write_dataset."
            )
    paths, file_filter = list(map(os.fspath, paths)), FileFilter()
    walk = Walk(several=len(paths) > 1)
    # A shell turns a glob into a list.
    paths = file_filter.without_companions(paths) or file_filter.restored(paths)
    found = [
        (file, inner)
        for path, inner in map(_within_archive, paths)
        for file in _expand(path, options, cleanup, walk, file_filter)
    ]
    files = []
    for file, inner in found:
        file = spooled(file.pipe, cleanup) if spool and file.pipe else file
        # A look at each of many pipes or remote files would be a wait for each.
        slow = file.pipe or (not file.location.is_local and format_by_extension(file.name))
        if (slow and len(found) > 1) or (not file.pipe and is_zarr(file.location)):
            files.append(file)
        else:
            files += _examined(file, inner, cleanup, file_filter, any_content)
    return [
        replace(files[0], notes=file_filter.notes(), warnings=file_filter.warnings()),
        *files[1:],
    ]


def _within_archive(path: str) -> tuple[str, str | None]:
    """Split a path such as data.zip/train.csv into the archive and the member, if any."""
    outer = next((folder for folder in PurePath(path).parents if os.path.isfile(folder)), None)
    return (str(outer), PurePath(path).relative_to(outer).as_posix()) if outer else (path, None)


def _examined(
    file: RawFile,
    inner: str | None,
    cleanup: contextlib.ExitStack,
    file_filter: FileFilter,
    any_content: bool,
) -> list[RawFile]:
    """The file, or an archive's members that match `inner`. Other formats are refused."""
    head = file.head()
    if not any_content:
        unsupported.check_content(file.name, head)
    if not unsupported.is_archive(head):
        if inner:
            raise DataError(f"There is no file at {file.name}/{inner}. Check the path.")
        return [file]
    from stream_clf.readers.archives import unpacked

    members = unpacked(spooled(file.pipe, cleanup) if file.pipe else file, cleanup, inner or "*")
    if not (members := members if inner and len(members) == 1 else file_filter.data_among(members)):
        lack = f"nothing that matches {inner}" if inner else "no data files"
        raise DataError(f"The archive {file.name} holds {lack}. Check the path.")
    if not inner and (both := both_splits(members)):
        raise DataError(
            f"The archive holds both {both}. Name the one to read, or all as '{file.name}/*'."
        )
    for member in members:
        if unsupported.is_archive(head := member.head()):
            raise DataError(
                f"{member.name} is an archive within an archive, and the limit is one level. "
                f"Unpack {file.name}, and name its files."
            )
        if not any_content:
            unsupported.check_content(member.name, head)
    return members


def _expand(
    path: str,
    options: StorageOptions,
    cleanup: contextlib.ExitStack,
    walk: Walk,
    file_filter: FileFilter,
) -> list[RawFile]:
    if path == STANDARD_INPUT:
        return [RawFile(Location(path), "standard input", Pipe(sys.stdin.buffer, "standard input"))]
    location = Location.of(path, options)
    if location.is_local and location.exists() and _is_stream(location.url):
        return [RawFile(location, path, Pipe(cleanup.enter_context(location.open()), path))]
    if location.is_web and active_client() is None and not is_zarr(location):
        return [_downloaded(location, cleanup)]
    here, found = os.path.join(os.getcwd(), ""), walk.files(location)
    files = [RawFile(file, str(file).removeprefix(here)) for file in found]
    if found == [location]:
        return files
    # A pattern such as *.bak asks for what a folder would skip.
    if not (
        data := file_filter.data_among(files)
        or ([] if location.exists() else file_filter.restored(files))
    ):
        raise DataError(f"The folder {location} holds no data files. Check the path.")
    file_filter.mixed = file_filter.mixed or both_splits(data)
    return data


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
    folder = cleanup.enter_context(TemporaryFolder())
    copy = folder.location / "input"
    with copy.writing(), open(copy.url, "wb") as file:
        shutil.copyfileobj(pipe.open(), file, 2**20)
    return RawFile(copy, pipe.name)
