"""From what users name (paths, globs, folders, URLs, standard input) to files and their reader."""

import contextlib
import itertools
import os
import shutil
import sys
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import is_frame, is_pandas
from stream_clf.engine.stop import Stop
from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.location import Location, StorageOptions, TemporaryFolder
from stream_clf.readers import registry
from stream_clf.readers.base import FIRST_ROWS, Reader, Streaming
from stream_clf.readers.folders import WEIGHTS, FileFilter, Walk, both_splits, is_zarr
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import Pipe, RawFile

STANDARD_INPUT = "-"


@contextlib.contextmanager
def opened(
    source: object,
    options: ReadOptions,
    storage: StorageOptions,
    spool: bool = True,
    labelled: bool = True,
) -> Iterator[tuple[list[RawFile], ReadOptions]]:
    """The files that `source` names, and the options with those that `labels_file` names.

    A frame or a dataset has no files. With `spool`, streams are copied to disk, so that they can
    be read again and by workers. Rows that are only predicted need not be `labelled`.
    """
    has_files = not (is_frame(source) or is_pandas(source) or isinstance(source, Dataset))
    with contextlib.ExitStack() as cleanup:

        def find(paths: object) -> list[RawFile]:
            search = _Search(storage, cleanup, spool, labelled, options.format is not None)
            return search.find_files(paths)

        files = find(source) if has_files else []
        if options.labels_file is not None:
            options = replace(options, labels_file=find(options.labels_file))
        yield files, options


def open_files(
    files: Sequence[RawFile],
    options: ReadOptions,
    like: Columns | None,
    labelled: bool,
    stream: Streaming,
    cleanup: contextlib.ExitStack,
) -> Reader:
    """Text to be learnt, or from a pipe, is read as it arrives. Other pipes are copied to disk."""
    stream.origin, in_order = files[0].name, labelled or any(file.pipe for file in files)
    with stream.stop.at_once():
        if not (in_order and registry.FORMATS[registry.format_by_first_line(files, options)].lines):
            files = [spooled(file, cleanup) for file in files]
            return registry.reader_for(None, files, options, labelled, like)
    texts = cleanup.enter_context(contextlib.closing(_texts(files, options.encoding, stream.stop)))
    first, decoded = next(texts), replace(options, encoding=None)
    first.while_waiting = stream.while_buffering
    stream.texts = itertools.chain([first], texts)
    name = registry.named_format(files, options)
    if name is None:
        head, _ = first.first_lines(FIRST_ROWS if like is None else 1, FIRST_ROWS)
        name = registry.format_of([first.as_file(head)], decoded, like) if head.strip() else "csv"
    reader = registry.reader_for(None, files, replace(decoded, format=name), labelled, like)
    reader.stream = stream
    return reader


def _texts(files: Sequence[RawFile], encoding: str | None, stop: Stop) -> Generator[LiveText]:
    for file in files:
        with contextlib.closing(LiveText(file, encoding, stop)) as text:
            yield text
        if stop.requested:
            return


@dataclass
class _Search:
    """Finds the files of one source. With `any_content`, no format is refused."""

    storage: StorageOptions
    cleanup: contextlib.ExitStack
    spool: bool
    labelled: bool
    any_content: bool
    file_filter: FileFilter = field(default_factory=FileFilter)

    def find_files(self, source: object) -> list[RawFile]:
        """All that `source` names, in order, with archives unpacked and stores left whole."""
        paths = _list_paths(source)
        walk = Walk(several=len(paths) > 1)
        # A shell turns a glob into a list.
        paths = self.file_filter.filter_by_name(paths) or self.file_filter.restore(paths)
        found = [
            (file, inner)
            for path, inner in map(_within_archive, paths)
            for file in self._expand(path, walk)
        ]
        files = []
        for file, inner in found:
            file = spooled(file, self.cleanup) if self.spool else file
            # A look at each of many pipes or remote files would be a wait for each.
            slow = file.pipe or (
                not file.location.is_local and registry.format_by_extension(file.name)
            )
            if (slow and len(found) > 1) or (not file.pipe and is_zarr(file.location)):
                files.append(file)
            elif self._is_archive(file):
                files += self._unpack(file, inner)
            elif inner:
                raise DataError(f"There is no file at {file.name}/{inner}. Check the path.")
            else:
                files.append(file)
        if self.labelled:
            self._refuse_weights(files)
        notes, warnings = tuple(self.file_filter.notes()), tuple(self.file_filter.warnings())
        return [replace(files[0], notes=notes, warnings=warnings), *files[1:]]

    def _refuse_weights(self, files: list[RawFile]) -> None:
        skipped = set(self.file_filter.skipped)
        for file in files:
            beside = file.location.is_local and os.path.isfile(file.location.url + WEIGHTS)
            if beside or file.name + WEIGHTS in skipped:
                raise DataError(
                    f"{file.name}{WEIGHTS} holds weights, which are not read from a file of their "
                    "own. Write each into its row, as in svmlight's '1 cost:0.5', or in a table's "
                    f"column for {with_option_names('--weight')}. Then move that file away."
                )

    def _expand(self, path: str, walk: Walk) -> list[RawFile]:
        if path == STANDARD_INPUT:
            pipe = Pipe(sys.stdin.buffer, "standard input")
            return [RawFile(Location(path), pipe.name, pipe)]
        location = Location.of(path, self.storage)
        if location.is_local and location.exists() and _is_stream(location.url):
            stream = self.cleanup.enter_context(location.open())
            return [RawFile(location, path, Pipe(stream, path))]
        if location.is_web and active_client() is None and not is_zarr(location):
            return [_downloaded(location, self.cleanup)]
        here, found = os.path.join(os.getcwd(), ""), walk.files(location)
        files = [RawFile(file, str(file).removeprefix(here)) for file in found]
        if found == [location]:
            return files
        data = self.file_filter.select_data(files)
        if not data and not location.exists():  # a pattern such as *.bak asks for such files
            data = self.file_filter.restore(files)
        if not data:
            raise DataError(f"The folder {location} holds no data files. Check the path.")
        both = both_splits(data)
        if both and self.labelled:
            raise DataError(
                f"{location} holds both {both}. Name the one to read, or if test rows are meant to "
                "be among the others, list each."
            )
        return data

    def _is_archive(self, file: RawFile) -> bool:
        """A format that is not read is refused here, by the same first bytes."""
        head = file.head()
        if not self.any_content:
            registry.check_content(file.name, head)
        return registry.is_archive(head)

    def _unpack(self, file: RawFile, inner: str | None) -> list[RawFile]:
        """The archive's members that match `inner`."""
        from stream_clf.readers.archives import unpacked

        members = unpacked(spooled(file, self.cleanup), self.cleanup, inner or "*")
        if not inner or len(members) != 1:
            members = self.file_filter.select_data(members)
        if not members:
            lack = f"nothing that matches {inner}" if inner else "no data files"
            raise DataError(f"The archive {file.name} holds {lack}. Check the path.")
        both = both_splits(members)
        if both and not inner:
            raise DataError(
                f"The archive holds both {both}. Name the one to read, or all as '{file.name}/*'."
            )
        for member in filter(self._is_archive, members):
            raise DataError(
                f"{member.name} is an archive within an archive, and the limit is one level. "
                f"Unpack {file.name}, and name its files."
            )
        return members


def _list_paths(source: object) -> list[str]:
    given, paths = source if isinstance(source, list | tuple) else [source], []
    if not given:
        raise DataError("The list of files is empty. Name at least one file.")
    for path in given:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"Expected a path, a list of paths or a data frame, not {type(path).__name__}. "
                "Pass arrays straight to fit, or store them with write_dataset."
            )
        paths.append(os.fspath(path))
    return paths


def _within_archive(path: str) -> tuple[str, str | None]:
    """Split a path such as data.zip/train.csv into the archive and the member, if any."""
    outer = next((folder for folder in PurePath(path).parents if os.path.isfile(folder)), None)
    return (str(outer), PurePath(path).relative_to(outer).as_posix()) if outer else (path, None)


def _downloaded(location: Location, cleanup: contextlib.ExitStack) -> RawFile:
    """Not every web server can send a range of a file, or the same file twice."""
    filesystem, path = location.resolve()
    try:
        stream = filesystem.open(path, "rb", block_size=0)
    except FileNotFoundError:
        raise DataError(f"There is no file at {location}, or no answer. Check the URL.") from None
    with stream:
        return spooled(RawFile(location, str(location), Pipe(stream, str(location))), cleanup)


def _is_stream(path: str) -> bool:
    """A pipe can be read only once, and /dev/stdin is another file in another process."""
    return path.startswith(("/dev/fd/", "/dev/stdin")) or not (
        os.path.isfile(path) or os.path.isdir(path)
    )


def spooled(file: RawFile, cleanup: contextlib.ExitStack) -> RawFile:
    """A copy on disk, if it is a pipe."""
    if file.pipe is None:
        return file
    copy = cleanup.enter_context(TemporaryFolder()).location / "input"
    with copy.writing(), open(copy.url, "wb") as stream:
        shutil.copyfileobj(file.pipe.open(), stream, 2**20)
    return replace(file, location=copy, pipe=None)
