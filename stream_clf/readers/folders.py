"""The data files of a folder or a glob, without the READMEs, checksums and backups among them."""

import contextlib
import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.readers import registry
from stream_clf.readers.rawfile import RawFile

T = TypeVar("T", str, RawFile)

HIDDEN = ".", "_"  # what such names begin with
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
WEIGHTS = ".weight"
# LightGBM and XGBoost keep more columns in files that are named after the data.
_SIDE_FILE = re.compile(r"\.(weight|query|group|init|position|base_margin)$")
_PREDICTIONS = re.compile(rb'"?prediction"?[,\t\r\n]')


@dataclass
class Walk:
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
            target = _target(file)
            earlier = by_target.setdefault(target, file)
            if earlier != file:  # the path without links has the folders that give columns
                by_target[target] = min(earlier, file, key=_n_links)
        return sorted(by_target.values(), key=lambda file: path_order(file.url))

    def _below(self, location: Location, above: tuple[str, ...]) -> Iterator[Location]:
        if not _is_folder(location) or is_zarr(location):
            yield location
        elif (target := _target(location)) not in above:  # a link may lead back up
            names = location.names()
            self._check(location, [log for log in registry.LOGS if log in names])
            for name in names:
                if not name.startswith(HIDDEN):
                    yield from self._below(location / name, (*above, target))

    def _check_above(self, location: Location) -> None:
        url = _target(location)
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


def is_zarr(location: Location) -> bool:
    """Whether it is meant as a store, so that a damaged one is not read as a folder of files."""
    if location.is_local and not os.path.isdir(location.url):
        return False
    if location.is_web and not location.url.endswith(".zarr"):
        return False  # some servers answer every path
    return (location / "zarr.json").exists() or (location / "manifests/zarr.json").exists()


def path_order(path: str) -> list[list[str | int]]:
    """Sorts part.2 before part.10."""
    names = (re.split(r"(\d+)", name) for name in path.split("/"))
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(name)] for name in names]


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


def _target(location: Location) -> str:
    return os.path.realpath(location.url) if location.is_local else location.url


def _n_links(location: Location) -> int:
    return sum(path.is_symlink() for path in (Path(location.url), *Path(location.url).parents))


def _is_folder(location: Location) -> bool:
    if location.is_local:
        return os.path.isdir(location.url)
    if location.is_web:  # fsspec takes any page for a folder
        return False
    filesystem, path = location.resolve()
    return bool(filesystem.isdir(path))


@dataclass
class FileFilter:
    """Picks out the data files, and records the others for notes and warnings.

    The `skipped` files are known to be no data, and the `unlike` ones do not look like any.
    """

    skipped: list[str] = field(default_factory=list)
    unlike: list[str] = field(default_factory=list)

    def filter_by_name(self, files: Sequence[T]) -> list[T]:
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

    def restore(self, files: list[T]) -> list[T]:
        """Keep these files after all."""
        names = set(map(_name, files))
        self.skipped = [name for name in self.skipped if name not in names]
        return files

    def select_data(self, files: Sequence[RawFile]) -> list[RawFile]:
        """The data files among those of a folder, a glob or an archive."""
        files = self.filter_by_name(list(files))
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

    def notes(self) -> Iterator[str]:
        if self.skipped:
            yield f"Skipped what is no data, or a copy of it: {listed(self.skipped)}."

    def warnings(self) -> Iterator[str]:
        if self.unlike:
            yield (
                f"Skipped what is unlike the data beside it: {listed(self.unlike)}. To read such a "
                "file, name it too."
            )


def both_splits(files: Sequence[RawFile]) -> str | None:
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
