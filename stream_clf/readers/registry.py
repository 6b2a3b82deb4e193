"""The raw formats, and how a file's format is recognised.

The command line's help lists the formats, so this module imports no reader until one is needed.
"""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.options import ReadOptions, flag, options_of

if TYPE_CHECKING:
    from stream_clf.data.columns import Columns
    from stream_clf.readers.base import Reader
    from stream_clf.readers.rawfile import RawFile


class Format(NamedTuple):
    """A `Reader` subclass, or its "module:name" in this package, and the options that it obeys.

    `magic` is a pattern that the first bytes of such a file match. A format of `lines` is read
    as it arrives.
    """

    reader: type[Reader] | str
    extensions: tuple[str, ...]
    options: Collection[str] = ()
    magic: bytes | None = None
    lines: bool = False


_TABLE, _DENSE = options_of("table"), options_of("dense")
_LINES, _CSV = options_of("table", "encoded"), options_of("table", "encoded", "csv")
_SVMLIGHT, _VW = options_of("sparse", "encoded", "svmlight"), options_of("sparse", "encoded", "vw")
_IDX_MAGIC = rb"\x00\x00[\x08\x09\x0b-\x0e][\x01-\x08]"
_ARROW_MAGIC = rb"ARROW1\x00\x00|\xff{4}[\x00-\xff]{3}\x00"

# A new format is one more entry here.
FORMATS = {
    "csv": Format("table.csv.reader:CsvReader", ("csv",), _CSV, lines=True),
    "tsv": Format("table.csv.reader:CsvReader", ("tsv", "tab"), _CSV, lines=True),
    "parquet": Format("table.parquet:ParquetReader", ("parquet", "pq"), _TABLE, rb"PAR1[\0-\x1f]"),
    "svmlight": Format(
        "sparse.reader:SvmlightReader",
        ("svm", "svmlight", "libsvm"),
        _SVMLIGHT,
        lines=True,
    ),
    "vw": Format("sparse.reader:VowpalReader", ("vw",), _VW, lines=True),
    "idx": Format("dense.reader:DenseReader", ("idx",), _DENSE, _IDX_MAGIC),
    "npy": Format("dense.reader:DenseReader", ("npy",), _DENSE, rb"\x93NUMPY"),
    "arrow": Format(
        "table.arrow:ArrowReader", ("arrow", "arrows", "feather", "ipc"), _TABLE, _ARROW_MAGIC
    ),
    "jsonl": Format("table.lines.json_lines:JsonReader", ("jsonl", "ndjson"), _LINES, lines=True),
    "fasttext": Format("table.lines.fasttext:FastTextReader", ("fasttext",), _LINES, lines=True),
    "frame": Format("table.frames:FrameReader", (), _TABLE),
}
FASTTEXT_LABEL = "__label__"  # what a label begins with, and the name of their column

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|bz2|xz|zst|zstd))?$")
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ONLY_LABELS = re.compile(rf"\s*{_NUMBER}(?:,{_NUMBER})*\s*(?:#.*)?$")
_SVMLIGHT_LINE = re.compile(
    r"\s*(?:[^\s:|;\"]+\s+)?(?:qid|-?\d+):[^\s,;:]*(?:\s+[^\s:,;]+:|\s*#|\s*$)"
)
_VOWPAL_LINE = re.compile(rf"\s*(?:(?:{_NUMBER}\s+){{1,3}}[^\s|,]*|'[^\s|]*\s*)?\|")
_JSON_LINE = re.compile(r'\s*\{\s*("([^"\\]|\\.)*"\s*:|\}\s*$)')
_FASTTEXT_LINE = re.compile(rf"(^|\s){FASTTEXT_LABEL}[^\s,]+(\s|$)")
_HEAD_BYTES, _HEAD_LINES, _HEAD_COLUMNS = 2**16, 50, 400


def format_names() -> list[str]:
    return [name for name, entry in FORMATS.items() if entry.extensions]


def reader_for(
    source: object,
    files: Sequence[RawFile],
    options: ReadOptions,
    labelled: bool,
    like: Columns | None,
) -> Reader:
    """The reader of the files' format. If there are no files, the source is a frame."""
    name = format_of(files, options, like) if files else "frame"
    check_options(name, files, options)
    named = FORMATS[name].reader
    reader = pkgutil.resolve_name(f"{__package__}.{named}") if isinstance(named, str) else named
    made = reader(name, files, options, like, None if files else source, labelled)
    _report_files(files, name, made.notes, made.warnings)
    return made


def check_options(name: str, files: Sequence[RawFile], options: ReadOptions) -> None:
    for option in options.given():
        if option != "format" and option not in FORMATS[name].options:
            where = f"{files[0].name}, which is read as {name}" if files else "frames"
            raise DataError(
                f"{flag(option)} does not apply to {where}. Leave it out, or name another format "
                f"with {with_option_names('--format')}."
            )


def _report_files(
    files: Sequence[RawFile], name: str, notes: list[str], warnings: list[str]
) -> None:
    """Add the messages about skipped files, and about folders that cannot give a column."""
    notes += [note for file in files for note in file.notes]
    warnings += [warning for file in files for warning in file.warnings]
    if "label" not in FORMATS[name].options and (keys := varying_keys(files)):
        warnings.append(
            f"The folders named {keys[0]}=... give no column, since {name} files have no named "
            "columns. To learn from it, write it into the rows."
        )


def varying_keys(files: Sequence[RawFile]) -> list[str]:
    """The keys of `key=value` folders whose value is not the same for all the files."""
    paths = [file.partitions for file in files]
    keys = dict.fromkeys(key for path in paths for key in path)
    return [key for key in keys if len({path.get(key) for path in paths}) > 1]


def format_of(files: Sequence[RawFile], options: ReadOptions, like: Columns | None = None) -> str:
    """The format that is asked for, else that of the extension, else that of the content."""
    name, first = named_format(files, options), files[0]
    # fastText lines are often named .csv or .tsv, but a table may have such labels too.
    unsure = name == "csv" or (name == "tsv" and options.label is None)
    if name and (options.format or not unsure or first.pipe or not first.location.is_local):
        return name
    recipe = like.recipe if like else None
    may_be_fasttext = recipe is None or recipe.may_be_fasttext
    if name:
        is_fasttext = may_be_fasttext and _is_fasttext(first.head().decode(errors="replace"))
        return "fasttext" if is_fasttext else name
    name = _by_content(files, options.encoding, may_be_fasttext)
    # Without their labels, fastText lines are any text.
    of_fasttext = recipe is not None and recipe.label == FASTTEXT_LABEL
    return "fasttext" if of_fasttext and FORMATS[name].lines and name != "jsonl" else name


def named_format(files: Sequence[RawFile], options: ReadOptions) -> str | None:
    if options.format is not None:
        name = options.format
        if name not in format_names():
            name = format_by_extension(f".{name}") or ""
        if not name:
            names = ", ".join(format_names())
            raise ValueError(f"format must be one of {names}, not {options.format!r}.")
        return name
    named = {format_by_extension(file.name): file.name for file in files}
    named.pop(None, None)
    if len(named) > 1:
        first, second, *_ = named.values()
        raise DataError(
            f"{first} and {second} are of different formats. Convert one, and add the other with "
            f"{with_option_names('--append')}."
        )
    return next(iter(named), None)


def format_by_first_line(files: Sequence[RawFile], options: ReadOptions) -> str:
    """A guess that reads only one line of a pipe. It is certain only of text against binary."""
    if name := named_format(files, options):
        return name
    with files[0].open() as stream:
        line = stream.readline(_HEAD_BYTES)
    return format_by_head(line, options.encoding)


def format_by_head(head: bytes, encoding: str | None = None, may_be_fasttext: bool = True) -> str:
    for name, entry in FORMATS.items():
        if entry.magic and re.match(entry.magic, head):
            return name
    return _of_text(head.decode(encoding or "utf-8", "replace").lstrip("\ufeff"), may_be_fasttext)


def format_by_extension(name: str) -> str | None:
    extension = match[1] if (match := _EXTENSION.search(name.lower())) else None
    return next((key for key, entry in FORMATS.items() if extension in entry.extensions), None)


def _by_content(files: Sequence[RawFile], encoding: str | None, may_be_fasttext: bool) -> str:
    for file in files:
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
        if head.decode(encoding or "utf-8", "replace").lstrip("\ufeff").strip():
            return format_by_head(head, encoding, may_be_fasttext)
    raise DataError(f"{files[0].name} is empty. Check the step that wrote it.")


def _is_fasttext(text: str) -> bool:
    first = [line for line in text.splitlines() if line.strip()][:_HEAD_LINES]
    return 2 * sum(bool(_FASTTEXT_LINE.search(line)) for line in first) >= max(len(first), 1)


def _of_text(text: str, may_be_fasttext: bool) -> str:
    if _JSON_LINE.match(text):
        return "jsonl"
    if may_be_fasttext and _is_fasttext(text):
        return "fasttext"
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
