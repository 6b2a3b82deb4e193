"""The files that a folder or a glob holds."""

import contextlib
import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.readers import unsupported

HIDDEN = ".", "_"  # what such names begin with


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
            earlier = by_target.setdefault(target := _target(file), file)
            if earlier != file:  # the path without links has the folders that give columns
                by_target[target] = min(earlier, file, key=_n_links)
        return sorted(by_target.values(), key=lambda file: path_order(file.url))

    def _below(self, location: Location, above: tuple[str, ...]) -> Iterator[Location]:
        if not _is_folder(location) or is_zarr(location):
            yield location
        elif (target := _target(location)) not in above:  # a link may lead back up
            names = location.names()
            self._check(location, [log for log in unsupported.LOGS if log in names])
            for name in names:
                if not name.startswith(HIDDEN):
                    yield from self._below(location / name, (*above, target))

    def _check_above(self, location: Location) -> None:
        url = _target(location)
        if location.is_web or "::" in url:  # such a URL has no folders to ask for
            return
        while (url := url.rstrip("/").rpartition("/")[0]) and not url.endswith(":/"):
            self._check(replace(location, url=url), list(unsupported.LOGS))

    def _check(self, folder: Location, logs: list[str]) -> None:
        """Refuse a folder with a transaction log, such as a Delta Lake table."""
        if folder.url in self._checked:
            return
        self._checked.add(folder.url)
        for log in logs:
            with contextlib.suppress(OSError):  # the folders above may be closed to us
                names = (folder / log).names()
                if any(unsupported.is_log_entry(log, name) for name in names):
                    raise unsupported.logged_table(str(folder), log)


def is_zarr(location: Location) -> bool:
    """Whether it is meant as a store, so that a damaged one is not read as a folder of files."""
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
        if (target := os.path.realpath(folder)) not in above:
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
