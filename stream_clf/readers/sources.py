"""From what users name (paths, globs, folders, URLs, standard input) to the files of rows.

The READMEs, checksums and backups among them are left out.
"""

import contextlib
import fnmatch
import functools
import glob
import itertools
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import TypeVar

from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import is_frame, is_pandas
from stream_clf.data.labels.classes import listed
from stream_clf.engine.config import active_client
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.location import Location, StorageOptions, TemporaryFolder
from stream_clf.readers import registry
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import HIDDEN, Pipe, RawFile, path_order

T = TypeVar("T", str, RawFile)

STANDARD_INPUT = "-"
_NO_DATA = re.compile(
    r"""~\$.* | .*~ | \#.*\# | _success | _temporary | _(common_)?metadata | __macosx
    | (read_?me|licen[cs]e|copying|changelog|manifest|checksums?
       |(md5|sha\d*)sums?)([-_.][a-z]+)?(\.(txt|json))?
    | (dataset_(infos?|dict)|state|datapackage|(.*[-_.])?(metadata|schema|manifest))\.json
    | (notice|authors)(\.txt)? | citation\.(cff|bib) | thumbs\.db | desktop\.ini | schema\.ini
    | .*\.(md|rst|pdf|docx?|html?|png|jpe?g|ya?ml|toml|py|ipynb|sh|names|sclf|manifest
          |crc|md5|sha\d*|sig|sw[op]|partial|crdownload|lock)""",
    re.VERBOSE | re.IGNORECASE,
)
_COPY = re.compile(r"\.(bak|old|orig|te?mp)$", re.IGNORECASE)
_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|zip)$", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|test(?:ing)?|valid(?:ation)?|dev)(?![a-z])")
_WEIGHTS = ".weight"
# LightGBM and XGBoost keep more columns in files that are named after the data.
_SIDE_FILE = re.compile(r"\.(weight|query|group|init|position|base_margin)$")
_PREDICTIONS = re.compile(rb'"?prediction"?[,\t\r\n]')


@contextlib.contextmanager
def opened(
    source: object,
    options: ReadOptions,
    storage: StorageOptions,
    spool: bool = True,
    labelled: bool = True,
    check_inputs: Callable[[Sequence[Location]], None] = lambda inputs: None,
) -> Iterator[tuple[list[RawFile], ReadOptions]]:
    """The files that `source` names, and the options with those that `labels_file` names.

    A frame or a dataset has no files. With `spool`, streams are copied to disk, so that they can
    be read again and by workers. Rows that are only predicted need not be `labelled`.
    """
    has_files = isinstance(source, str | os.PathLike) or not (
        is_frame(source) or is_pandas(source) or isinstance(source, Dataset)
    )
    with contextlib.ExitStack() as cleanup:
        search = functools.partial(_Search, storage, cleanup, labelled, options.format is not None)
        files = search(spool).find_files(source) if has_files else []
        if options.labels_file is not None:
            options = replace(options, labels_file=search(True).find_files(options.labels_file))
        check_inputs([file.stored for file in (*files, *(options.labels_file or ()))])
        yield files, options


@dataclass
class _Walk:
    """Lists files. `several` says that other paths are read too, as from a shell's glob."""

    several: bool
    _checked: set[str] = field(default_factory=set)

    def files(self, location: Location) -> list[Location]:
        """Each file once, in natural order. A store counts as a file."""
        matches = [location] if location.exists() else _glob(location)
        if not matches:
            raise DataError(f"There is no file at {location}. Check the path.")
        files = [file for match in matches for file in self._below(match, ())]
        if self.several or files != [location]:
            for match in matches:
                self._check_above(match)
        by_target: dict[str, Location] = {}
        for file in files:
            target = file.target
            earlier = by_target.setdefault(target, file)
            if earlier != file:  # the path without links has the folders that give columns
                by_target[target] = min(earlier, file, key=_n_links)
        return sorted(by_target.values(), key=lambda file: path_order(file.url))

    def _below(self, location: Location, above: tuple[str, ...]) -> Iterator[Location]:
        if not _is_folder(location) or is_zarr(location):
            yield location
        elif (target := location.target) not in above:  # a link may lead back up
            names = location.names()
            self._check(location, [log for log in registry.LOGS if log in names])
            for name in names:
                if not name.startswith(HIDDEN):
                    yield from self._below(location / name, (*above, target))

    def _check_above(self, location: Location) -> None:
        url = location.target
        if location.is_web or "::" in url:  # such a URL has no folders to ask for
            return
        while (url := url.rstrip("/").rpartition("/")[0]) and not url.endswith(":/"):
            self._check(replace(location, url=url), list(registry.LOGS))

    def _check(self, folder: Location, logs: list[str]) -> None:
        """Refuse a folder with a transaction log, such as a Delta Lake table."""
        if folder.url in self._checked:
            return
        self._checked.add(folder.url)
        for log in logs:
            with contextlib.suppress(OSError):  # the folders above may be closed to us
                names = (folder / log).names()
                if any(registry.is_log_entry(log, name) for name in names):
                    raise registry.logged_table(str(folder), log)


@dataclass
class _Search:
    """Finds the files of one source. With `any_content`, no format is refused.

    The `skipped` files are known to be no data, and the `unlike` ones do not look like any.
    """

    storage: StorageOptions
    cleanup: contextlib.ExitStack
    labelled: bool
    any_content: bool
    spool: bool
    skipped: list[str] = field(default_factory=list)
    unlike: list[str] = field(default_factory=list)

    def find_files(self, source: object) -> list[RawFile]:
        """All that `source` names, in order, with archives unpacked and stores left whole."""
        paths = _list_paths(source)
        walk = _Walk(several=len(paths) > 1)
        # A shell turns a glob into a list.
        paths = self._filter_by_name(paths) or self._restore(paths)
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
        if self.skipped:
            note = f"Skipped what is no data, or a copy of it: {listed(self.skipped)}."
            files[0] = replace(files[0], notes=(note,))
        if self.unlike:
            warning = f"Skipped what is unlike the data beside it: {listed(self.unlike)}."
            files[0] = replace(files[0], warnings=(f"{warning} To read such a file, name it too.",))
        return files

    def _refuse_weights(self, files: list[RawFile]) -> None:
        skipped = set(self.skipped)
        for file in files:
            beside = file.location.is_local and os.path.isfile(file.location.url + _WEIGHTS)
            if beside or file.name + _WEIGHTS in skipped:
                raise DataError(
                    f"{file.name}{_WEIGHTS} holds weights, which are not read from a file of their "
                    "own. Write each into its row, as in svmlight's '1 cost:0.5', or in a table's "
                    f"column for {with_option_names('--weight')}. Then move that file away."
                )

    def _expand(self, path: str, walk: _Walk) -> list[RawFile]:
        if path == STANDARD_INPUT:
            return [RawFile(Location(path), "standard input", Pipe(sys.stdin.buffer))]
        location = Location.of(path, self.storage)
        if location.is_local and location.exists() and _is_stream(location.url):
            stream = self.cleanup.enter_context(location.open())
            return [RawFile(location, path, Pipe(stream))]
        if location.is_web and active_client() is None and not is_zarr(location):
            return [_downloaded(location, self.cleanup)]
        here, found = os.path.join(os.getcwd(), ""), walk.files(location)
        files = [RawFile(file, str(file).removeprefix(here)) for file in found]
        if found == [location]:
            return files
        data = self._select_data(files)
        if not data and not location.exists():  # a pattern such as *.bak asks for such files
            data = self._restore(files)
        if not data:
            raise DataError(f"The folder {location} holds no data files. Check the path.")
        both = _both_splits(data)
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
            members = self._select_data(members)
        if not members:
            lack = f"nothing that matches {inner}" if inner else "no data files"
            raise DataError(f"The archive {file.name} holds {lack}. Check the path.")
        both = _both_splits(members)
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

    def _filter_by_name(self, files: Sequence[T]) -> list[T]:
        """Filter by name alone. manifest.csv may be data, and so may a.old if there is no a."""
        kept, paths = [], set(map(_name, files))
        for file in files:
            path = _name(file)
            name = path.rstrip("/").rpartition("/")[2]
            is_data = registry.format_by_extension(name) and not name.startswith("~$")
            owners = {suffix.sub("", path) for suffix in (_COPY, _SIDE_FILE)} - {path}
            if owners & paths or (_NO_DATA.fullmatch(name) and not is_data):
                self.skipped.append(path)
            else:
                kept.append(file)
        return kept

    def _restore(self, files: list[T]) -> list[T]:
        """Keep these files after all."""
        names = set(map(_name, files))
        self.skipped = [name for name in self.skipped if name not in names]
        return files

    def _select_data(self, files: Sequence[RawFile]) -> list[RawFile]:
        """The data files among those of a folder, a glob or an archive."""
        files = self._filter_by_name(list(files))
        names = {file.name for file in files}
        unwanted = {n for n in names if _COMPRESSED.search(n) and _COMPRESSED.sub("", n) in names}
        formats = {file.name: registry.format_by_extension(file.name) for file in files}
        tables = [f for f in files if f.location.is_local and formats[f.name] in ("csv", "tsv")]
        predictions = {
            f.name for f in tables if not is_zarr(f.location) and _PREDICTIONS.match(f.head())
        }
        unwanted |= predictions if len(predictions) < len(files) else set()
        self.skipped += sorted(unwanted)
        files = [file for file in files if file.name not in unwanted]
        known = next((file for file in files if formats[file.name]), None)
        if known:
            unwanted = {f.name for f in files if not formats[f.name] and not _is_like(f, known)}
            for file in files:
                if file.name in unwanted and _may_hold_rows(file, known):
                    raise DataError(
                        f"{file.name} may hold rows too, though it is not like {known.name}. Name "
                        "the files to read, one by one or with a pattern such as '*.csv'."
                    )
            self.unlike += sorted(unwanted)
        return [file for file in files if file.name not in unwanted]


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
        return spooled(RawFile(location, str(location), Pipe(stream)), cleanup)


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


def is_zarr(location: Location) -> bool:
    """Whether it is meant as a store, so that a damaged one is not read as a folder of files."""
    if location.is_local and not os.path.isdir(location.url):
        return False
    if location.is_web and not location.url.endswith(".zarr"):
        return False  # some servers answer every path
    return (location / "zarr.json").exists() or (location / "manifests/zarr.json").exists()


def _glob(pattern: Location) -> list[Location]:
    """A wildcard does not match a hidden name, unless its first character is spelled out."""
    if not glob.has_magic(pattern.url):
        return []
    if pattern.is_local:
        path, found = pattern.url, list(_local_glob(pattern.url, ()))
    else:
        filesystem, path = pattern.resolve()
        found = filesystem.glob(path)
    parts = path.strip("/").split("/")
    n_fixed = len(list(itertools.takewhile(lambda part: not glob.has_magic(part), parts)))
    asked = [part for part in parts[n_fixed:] if part.startswith(HIDDEN)]
    urls = [
        match.rstrip("/") if pattern.is_local else filesystem.unstrip_protocol(match)
        for match in found
        if all(
            not name.startswith(HIDDEN) or any(fnmatch.fnmatch(name, part) for part in asked)
            for name in match.strip("/").split("/")[n_fixed:]
        )
    ]
    return [Location(url, pattern.options) for url in urls]


def _local_glob(pattern: str, above: tuple[str, ...]) -> Iterator[str]:
    """Like `glob.glob`, whose ** would loop for ever on a link to a parent folder."""
    start, stars, rest = f"{pattern.rstrip('/')}/".partition("/**/")
    if not (stars and rest):  # a folder stands for all that is below it
        yield from glob.glob(start.rstrip("/"))
        return
    for folder in glob.glob(f"{start}/"):
        target = os.path.realpath(folder)
        if target not in above:
            yield from _local_glob(glob.escape(folder) + rest, ())
            yield from _local_glob(f"{glob.escape(folder)}*/**/{rest}", (*above, target))


def _n_links(location: Location) -> int:
    return sum(path.is_symlink() for path in (Path(location.url), *Path(location.url).parents))


def _is_folder(location: Location) -> bool:
    if location.is_local:
        return os.path.isdir(location.url)
    if location.is_web:  # fsspec takes any page for a folder
        return False
    filesystem, path = location.resolve()
    return bool(filesystem.isdir(path))


def _both_splits(files: Sequence[RawFile]) -> str | None:
    """The names of a training file and of a test file, if there seem to be both."""
    paths = {file.name: file.name.lower().split("/") for file in files}
    shared = set.intersection(*map(set, paths.values())) if paths else set()
    own = {
        name: "/".join(part for part in path if part not in shared) for name, path in paths.items()
    }
    found = ((_SPLIT.search(path), name) for name, path in own.items())
    names = {bool(match[1]): name for match, name in found if match}
    return f"{names[True]} and {names[False]}" if len(names) == 2 else None


def _name(file: str | RawFile) -> str:
    return file if isinstance(file, str) else file.name


def _is_like(file: RawFile, known: RawFile) -> bool:
    """Whether a file without a known extension has the format of the `known` one.

    Any text passes for CSV, so it must have the same header, or a name such as a.csv.1.
    """
    name = registry.format_by_extension(known.name)
    stem = re.sub(r"[-_.\d]+$", "", _COMPRESSED.sub("", file.name))
    if (
        is_zarr(file.location)
        or is_zarr(known.location)
        or registry.format_by_extension(stem) == name
    ):
        return True
    if _COPY.search(file.name):
        return False
    if name in ("csv", "tsv"):
        return file.head().splitlines()[:1] == known.head().splitlines()[:1]
    return registry.format_by_head(file.head()) == name


def _may_hold_rows(file: RawFile, known: RawFile) -> bool:
    """Whether it is an archive, is in a format of data, or has lines as wide as the `known`."""
    head = file.head()
    if _COPY.search(file.name) or not head.strip():
        return False
    if registry.is_archive(head) or registry.format_by_head(head) not in ("csv", "tsv"):
        return True
    lines = [*known.head().splitlines()[:1], *head.splitlines()[:2]]
    widths = ({line.count(mark) for line in lines} for mark in (b",", b";", b"\t", b"|"))
    return len(lines) == 3 and any(len(own) == 1 and own != {0} for own in widths)
