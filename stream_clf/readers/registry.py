"""The raw formats, and how a file's format is recognised.

The command line's help lists the formats, so this module imports no reader until one is needed.
"""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_clf.errors import DataError
from stream_clf.flags import spelled

if TYPE_CHECKING:
    from stream_clf.data.columns import Columns
    from stream_clf.readers.base import Reader
    from stream_clf.readers.options import ReadOptions
    from stream_clf.readers.rawfile import RawFile


class Format(NamedTuple):
    """A `Reader` subclass, or its "module:name" in this package, and the options that it obeys.

    `magic` is a pattern that the first bytes of such a file match.
    """

    reader: type[Reader] | str
    extensions: tuple[str, ...]
    options: Collection[str] = ()
    magic: bytes | None = None


_COMMON = {"label_map", "divide", "chunk_rows"}
_SPARSE = _COMMON | {"encoding", "n_features", "zero_based"}
_DENSE = _COMMON | {"labels_file"}
_ROLES = {"label", "weight", "drop", "keep", "numeric", "categorical", "text", "cross"}
_ROLES |= {"date", "time", "group"}
_TERMS = {"min_count", "max_words", "ngrams", "char_ngrams", "hash_bits"}
_LABELS = {"multilabel", "label_separator", "skip_unlabelled"}
_TABLE = _COMMON | _ROLES | _TERMS | _LABELS | {"missing", "max_levels"}
_CSV = _TABLE | {"encoding", "delimiter", "quote", "decimal", "header", "skip_rows"}
_IDX_MAGIC = rb"\x00\x00[\x08\x09\x0b-\x0e][\x01-\x08]"

# A new format is one more entry here.
FORMATS = {
    "csv": Format("table.csv.reader:CsvReader", ("csv",), _CSV),
    "tsv": Format("table.csv.reader:CsvReader", ("tsv", "tab"), _CSV),
    "parquet": Format("table.parquet:ParquetReader", ("parquet", "pq"), _TABLE, rb"PAR1[\0-\x1f]"),
    "svmlight": Format(
        "sparse.reader:SvmlightReader", ("svm", "svmlight", "libsvm"), _SPARSE | {"multilabel"}
    ),
    "vw": Format("sparse.reader:VowpalReader", ("vw",), _SPARSE | {"hash_bits"}),
    "idx": Format("dense.reader:DenseReader", ("idx",), _DENSE, _IDX_MAGIC),
    "npy": Format("dense.reader:DenseReader", ("npy",), _DENSE, rb"\x93NUMPY"),
    "frame": Format("table.frames:FrameReader", (), _TABLE),
}
SPARSE_TEXT = "svmlight", "vw"
TEXT = "csv", "tsv", *SPARSE_TEXT  # these can be read as they arrive

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|bz2|xz|zst|zstd))?$")
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ONLY_LABELS = re.compile(rf"\s*{_NUMBER}(?:,{_NUMBER})*\s*(?:#.*)?$")
_SVMLIGHT_LINE = re.compile(
    r"\s*(?:[^\s:|;\"]+\s+)?(?:qid|-?\d+):[^\s,;:]*(?:\s+[^\s:,;]+:|\s*#|\s*$)"
)
_VOWPAL_LINE = re.compile(rf"\s*(?:(?:{_NUMBER}\s+){{1,3}}[^\s|,]*|'[^\s|]*\s*)?\|")
_HEAD_BYTES, _HEAD_LINES, _HEAD_COLUMNS = 2**16, 50, 400


def format_names() -> list[str]:
    return [name for name, entry in FORMATS.items() if entry.extensions]


def reader_for(
    source: Any,
    files: Sequence[RawFile],
    options: ReadOptions,
    labelled: bool,
    like: Columns | None,
) -> Reader:
    """The reader of the files' format. If there are no files, the source is a frame."""
    name = format_of(files, options) if files else "frame"
    named = FORMATS[name].reader
    reader = pkgutil.resolve_name(f"{__package__}.{named}") if isinstance(named, str) else named
    return reader(name, files, options, like, None if files else source, labelled)


def format_of(files: Sequence[RawFile], options: ReadOptions) -> str:
    """The format that is asked for, else that of the extension, else that of the content."""
    return named_format(files, options) or _by_content(files, options.encoding)


def named_format(files: Sequence[RawFile], options: ReadOptions) -> str | None:
    if options.format is not None:
        name = options.format
        if name not in format_names() and not (name := _by_extension(f".{name}") or ""):
            names = ", ".join(format_names())
            raise ValueError(f"format must be one of {names}, not {options.format!r}.")
        return name
    named = {_by_extension(file.name): file.name for file in files}
    named.pop(None, None)
    if len(named) > 1:
        first, second, *_ = named.values()
        raise DataError(
            f"{first} and {second} are of different formats. Convert one, and add the other with "
            f"{spelled('--append')}."
        )
    return next(iter(named), None)


def format_by_first_line(files: Sequence[RawFile], options: ReadOptions) -> str:
    """A guess that waits for no more of a pipe. It is sure of whether the format is text."""
    if name := named_format(files, options):
        return name
    with files[0].open() as stream:
        line = stream.readline(_HEAD_BYTES)
    return _by_magic(line) or _of_text(line.decode(options.encoding or "utf-8", "replace"))


def _by_magic(head: bytes) -> str | None:
    found = (name for name, entry in FORMATS.items() if entry.magic and re.match(entry.magic, head))
    return next(found, None)


def _by_extension(name: str) -> str | None:
    extension = match[1] if (match := _EXTENSION.search(name.lower())) else None
    return next((key for key, entry in FORMATS.items() if extension in entry.extensions), None)


def _by_content(files: Sequence[RawFile], encoding: str | None) -> str:
    for file in files:
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
        if head.startswith(b"PK\x03\x04"):
            raise DataError(
                f"{file.name} is a zip archive, such as .zip, .npz or .xlsx. Unpack it, or save "
                "its data as CSV or .npy."
            )
        if name := _by_magic(head):
            return name
        if text := head.decode(encoding or "utf-8", "replace").lstrip("\ufeff").strip():
            return _of_text(text)
    raise DataError(f"{files[0].name} is empty. Check the step that wrote it.")


def _of_text(text: str) -> str:
    lines = [line[:_HEAD_COLUMNS] for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.lstrip().startswith("#")][:_HEAD_LINES]
    with_features = [line for line in lines if not _ONLY_LABELS.match(line)]
    n_svmlight = sum(bool(_SVMLIGHT_LINE.match(line)) for line in with_features)
    # Half are enough, so that a malformed line is reported as one.
    if with_features and 2 * n_svmlight >= len(with_features):
        return "svmlight"
    if lines and all(map(_VOWPAL_LINE.match, lines[:2])):
        return "vw"
    return "tsv" if lines and all("\t" in line for line in lines[:-1] or lines) else "csv"
