"""Telling data files from the READMEs, checksums and backups beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from stream_clf.data.labels.classes import listed
from stream_clf.readers.folders import is_zarr
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.registry import format_by_extension, format_by_head

T = TypeVar("T", str, RawFile)

_COMPANION = re.compile(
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
_PREDICTIONS = re.compile(rb'"?prediction"?[,\t\r\n]')


@dataclass
class FileFilter:
    """Picks out the data files, and records the others for notes and warnings.

    The `skipped` files are surely no data, and the `doubtful` ones may be. `mixed` names a training
    file and a test file, if both are read.
    """

    skipped: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    mixed: str | None = None

    def without_companions(self, files: Sequence[T]) -> list[T]:
        """Filter by name alone. manifest.csv may be data, and so may a.old if there is no a."""
        kept, paths = [], set(map(_name, files))
        for file in files:
            path = _name(file)
            name = path.rstrip("/").rpartition("/")[2]
            is_data = format_by_extension(name) and not name.startswith("~$")
            is_copy = _COPY.search(path) and _COPY.sub("", path) in paths
            if is_copy or (_COMPANION.fullmatch(name) and not is_data):
                self.skipped.append(path)
            else:
                kept.append(file)
        return kept

    def restored(self, files: list[T]) -> list[T]:
        """Keep these files after all."""
        names = set(map(_name, files))
        self.skipped = [name for name in self.skipped if name not in names]
        return files

    def data_among(self, files: Sequence[RawFile]) -> list[RawFile]:
        """The data files among those of a folder, a glob or an archive."""
        files = self.without_companions(list(files))
        names = {file.name for file in files}
        unwanted = {n for n in names if _COMPRESSED.search(n) and _COMPRESSED.sub("", n) in names}
        formats = {file.name: format_by_extension(file.name) for file in files}
        tables = [f for f in files if f.location.is_local and formats[f.name] in ("csv", "tsv")]
        predictions = {
            f.name for f in tables if not is_zarr(f.location) and _PREDICTIONS.match(f.head())
        }
        unwanted |= predictions if len(predictions) < len(files) else set()
        self.skipped += sorted(unwanted)
        files = [file for file in files if file.name not in unwanted]
        if known := next((file for file in files if formats[file.name]), None):
            unwanted = {f.name for f in files if not formats[f.name] and not _is_like(f, known)}
            self.doubtful += sorted(unwanted)
        return [file for file in files if file.name not in unwanted]

    def notes(self) -> tuple[str, ...]:
        words = f"Skipped what is no data, or a copy of it: {listed(self.skipped)}."
        return (words,) if self.skipped else ()

    def warnings(self) -> tuple[str, ...]:
        words = (
            f"Skipped what is unlike the data beside it: {listed(self.doubtful)}. To read such a "
            "file, name it too."
        )
        mixed = f"Both {self.mixed} are read. To keep the test rows out, name only the others."
        return (words,) * bool(self.doubtful) + (mixed,) * bool(self.mixed)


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
    name = format_by_extension(known.name)
    stem = re.sub(r"[-_.\d]+$", "", _COMPRESSED.sub("", file.name))
    if is_zarr(file.location) or is_zarr(known.location) or format_by_extension(stem) == name:
        return True
    if _COPY.search(file.name):
        return False
    if name in ("csv", "tsv"):
        return file.head().splitlines()[:1] == known.head().splitlines()[:1]
    return format_by_head(file.head()) == name
