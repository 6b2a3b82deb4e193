"""The raw formats, and how a file's format is told."""

import re
from collections.abc import Sequence
from dataclasses import fields
from importlib import import_module
from typing import NamedTuple

from stream_clf.errors import DataError
from stream_clf.readers.job import Ingested, Job, ReadOptions, flag
from stream_clf.readers.rawfile import RawFile


class Format(NamedTuple):
    """A module of this package with `ingest(job)`, and the `ReadOptions` that it obeys."""

    module: str
    extensions: tuple[str, ...]
    options: frozenset[str]


_COMMON = frozenset({"format", "label_map", "divide", "chunk_rows"})
_INDEXED = _COMMON | {"encoding", "n_features", "zero_based"}
_DENSE = _COMMON | {"labels_file"}
_NOT_TABLE = {"labels_file", "n_features", "zero_based", "multilabel"}
_TABLE = frozenset(option.name for option in fields(ReadOptions)) - _NOT_TABLE
_TYPED = _TABLE - {"encoding", "delimiter", "quote", "decimal", "header", "skip_rows"}

FORMATS = {
    "svmlight": Format("svmlight", ("svm", "svmlight", "libsvm"), _INDEXED | {"multilabel"}),
    "vw": Format("vowpal", ("vw",), _INDEXED | {"hash_bits"}),
    "idx": Format("dense", ("idx",), _DENSE),
    "npy": Format("dense", ("npy",), _DENSE),
    "csv": Format("table", ("csv",), _TABLE),
    "tsv": Format("table", ("tsv", "tab"), _TABLE),
    "parquet": Format("table", ("parquet", "pq"), _TYPED),
    "frame": Format("table", (), _TYPED),
}

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|bz2|xz|zst|zstd))?$")
_MAGIC = {
    "npy": re.compile(rb"\x93NUMPY"),
    "parquet": re.compile(rb"PAR1[\x00-\x1f]"),
    "idx": re.compile(rb"\x00\x00[\x08\x09\x0b-\x0e][\x01-\x08]"),
}
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ONLY_LABELS = re.compile(rf"\s*{_NUMBER}(?:,{_NUMBER})*\s*(?:#.*)?$")
_SVMLIGHT_LINE = re.compile(
    r"\s*(?:[^\s:|;\"]+\s+)?(?:qid|-?\d+):[^\s,;:]*(?:\s+[^\s:,;]+:|\s*#|\s*$)"
)
_VOWPAL_LINE = re.compile(rf"\s*(?:(?:{_NUMBER}\s+){{1,3}}[^\s|,]*|'[^\s|]*\s*)?\|")
_HEAD_BYTES, _HEAD_LINES, _HEAD_COLUMNS = 2**16, 50, 400


def ingest(job: Job) -> Ingested:
    """Run the job's format, once it is sure that no option would be ignored."""
    chosen = FORMATS[job.format]
    for option in job.options.given():
        if option not in chosen.options:
            where = f"{job.files[0].name}, which is read as {job.format}" if job.files else "frames"
            raise DataError(
                f"{flag(option)} does not apply to {where}. Leave it out, or name another "
                "format with --format."
            )
    result: Ingested = import_module(f"{__package__}.{chosen.module}").ingest(job)
    return result


def format_of(files: Sequence[RawFile], options: ReadOptions) -> str:
    """The format that is asked for, else that of the extension, else that of the content."""
    if options.format is not None:
        names = [name for name in FORMATS if FORMATS[name].extensions]
        if (name := _by_extension(f".{options.format}")) is None:
            raise ValueError(f"format must be one of {', '.join(names)}, not {options.format!r}.")
        return name
    telling = {_by_extension(file.name): file.name for file in files}
    telling.pop(None, None)
    if len(telling) > 1:
        first, second, *_ = telling.values()
        raise DataError(
            f"{first} and {second} are of different formats. Convert one, and add the other with "
            "--append."
        )
    return next(iter(telling), None) or _by_content(files, options.encoding)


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
        if binary := [name for name, magic in _MAGIC.items() if magic.match(head)]:
            return binary[0]
        if text := head.decode(encoding or "utf-8", "replace").lstrip("\ufeff").strip():
            return _of_text(text)
    raise DataError(f"{files[0].name} is empty. Check the step that wrote it.")


def _of_text(text: str) -> str:
    lines = [line[:_HEAD_COLUMNS] for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.lstrip().startswith("#")][:_HEAD_LINES]
    telling = [line for line in lines if not _ONLY_LABELS.match(line)]
    # Half are enough, so that a malformed line is reported as one.
    if telling and 2 * sum(bool(_SVMLIGHT_LINE.match(line)) for line in telling) >= len(telling):
        return "svmlight"
    if lines and all(map(_VOWPAL_LINE.match, lines[:2])):
        return "vw"
    return "tsv" if lines and all("\t" in line for line in lines[:-1] or lines) else "csv"
