"""Tables of predictions to a CSV or Parquet file."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_clf.chunk import Chunk
from stream_clf.flags import with_option_names
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.decisions import DecisionRule
from stream_clf.selection.tabulate import Tabulate

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".bz2", ".xz", ".zip", ".xlsx", ".json", ".npy", ".zarr", ".sclf")
_CSV_NUMBER_BYTES = 32  # a float64, and its text
_FORMULA = r"^[\t\r\n]|^[\s\p{Z}]*[=+\-@]"
_NUMBER = r"^ *[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)? *$"
_NEEDS_NO_QUOTES = r"^[\p{L}\p{N}_.+<>=/:-]+$"


class Piece(NamedTuple):
    """Some rows of output: their text, or for Parquet their table."""

    names: list[str]
    content: Any
    n_rows: int


@dataclass(frozen=True)
class Output:
    """The name says the format, and "-" is standard output.

    A file is replaced only by a complete one, unless it is `live`: then rows are appended to it.
    Then it may not replace earlier predictions.
    """

    path: PathLike
    storage_options: StorageOptions = None
    live: bool = False

    def __post_init__(self) -> None:
        if self.live and (self.is_parquet or not self._location.is_local):
            raise ValueError(
                f"{self._location} could not be read while it grows. Name a local CSV file."
            )
        file = self._location.url
        if self.live and self.path != "-" and os.path.isfile(file) and os.path.getsize(file):
            raise ValueError(
                f"{self.path} holds earlier predictions, which a model that has learnt their rows "
                f"cannot make again. Name another file for {with_option_names('--predictions')}, "
                "or remove that one."
            )

    @property
    def is_parquet(self) -> bool:
        return _kind(self._location)[0] in _PARQUET

    @property
    def number_bytes(self) -> int:
        return 8 if self.is_parquet else _CSV_NUMBER_BYTES

    @property
    def _location(self) -> Location:
        return Location.of(self.path, self.storage_options)

    @property
    def _csv(self) -> "_AsCsv | None":
        suffix, codec = _kind(self._location)
        return None if self.is_parquet else _AsCsv("\t" if suffix == ".tsv" else ",", codec)

    def encoder(self, tabulate: Tabulate) -> Callable[[Chunk], Piece]:
        """The function with which a task turns a chunk into a piece of the output."""
        return functools.partial(_encoded, tabulate, self._csv)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Callable[[Piece], None]]:
        """The function that writes the next piece."""
        as_csv, location = self._csv, self._location
        with contextlib.ExitStack() as stack:
            if self.path == "-":
                sys.stdout.flush()
                file: IO[bytes] = sys.stdout.buffer
            elif self.live:
                stack.enter_context(location.writing())
                os.makedirs(os.path.dirname(location.url), exist_ok=True)
                file = stack.enter_context(open(location.url, "wb"))
            else:
                file = stack.enter_context(location.replacing())
            started: list[Any] = []

            def write_text(piece: Piece) -> None:
                if as_csv and not started:
                    started.append(piece.names)
                    _write_all(file, memoryview(as_csv.header(piece.names)))
                _write_all(file, memoryview(piece.content))
                file.flush()

            def write_parquet(piece: Piece) -> None:
                from pyarrow.parquet import ParquetWriter

                if not started:
                    started.append(stack.enter_context(ParquetWriter(file, piece.content.schema)))
                started[0].write_table(piece.content.cast(started[0].schema))

            yield write_text if as_csv else write_parquet


def _write_all(file: IO[bytes], data: memoryview) -> None:
    """Unbuffered output takes only a part if the process is stopped and continued."""
    while data:
        data = data[file.write(data) :]


def _encoded(tabulate: Tabulate, as_csv: "_AsCsv | None", chunk: Chunk) -> Piece:
    table = tabulate(chunk)
    return Piece(table.column_names, as_csv(table, tabulate.rule) if as_csv else table, len(table))


def _kind(location: Location) -> tuple[str, str | None]:
    """The suffix that names the format, and the codec."""
    stem, suffix = os.path.splitext(str(location).lower())
    codec = _CODECS.get(suffix)
    if codec is not None:
        suffix = os.path.splitext(stem)[1]
    if suffix in _NOT_WRITTEN or (codec and suffix in _PARQUET):
        raise ValueError(
            f"Predictions cannot be written as {location}. End the name in .csv, .tsv, .csv.gz, "
            ".csv.zst or .parquet."
        )
    return suffix, codec


@dataclass(frozen=True)
class _AsCsv:
    """The text of a table's rows."""

    delimiter: str
    codec: str | None  # compressed pieces can simply follow each other

    def header(self, names: list[str]) -> Any:
        return self._text([pa.array([name]) for name in names], _plain(pa.array(names)))

    def __call__(self, table: Any, rule: DecisionRule) -> Any:
        columns = [as_cells(column.combine_chunks()) for column in table.columns]
        # Arrow quotes all text or none, and most labels read better without.
        plain = _plain(pa.array(rule.classes.astype(str))) and not rule.scorer.multilabel
        return self._text(columns, plain and pa.string() not in [c.type for c in columns[1:]])

    def _text(self, columns: list[Any], plain: bool) -> Any:
        table = pa.table(
            list(map(_escape_formulas, columns)), names=list(map(str, range(len(columns))))
        )
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            delimiter=self.delimiter,
            quoting_style="none" if plain else "needed",
        )
        pyarrow.csv.write_csv(table, text := pa.BufferOutputStream(), options)
        if self.codec is None:
            return text.getvalue()
        # A view of Arrow's own buffer would have the length that it had before compression.
        return pa.compress(text.getvalue(), self.codec, asbytes=True)


def _plain(texts: Any) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, _NEEDS_NO_QUOTES)).as_py())


def as_cells(column: Any) -> Any:
    if pa.types.is_list(column.type):
        return _joined(column.cast(pa.list_(pa.string())))
    return pc.if_else(column, "True", "False") if column.type == pa.bool_() else column


def _joined(lists: Any) -> Any:
    """Labels between commas, or as a JSON list if one of them holds a comma."""
    plain = pc.binary_join(lists, ",")
    escaped = pc.replace_substring_regex(pc.binary_join(lists, "\0"), r'["\\]', r"\\\0")
    listed = pc.binary_join_element_wise('["', pc.replace_substring(escaped, "\0", '","'), '"]', "")
    return pc.if_else(pc.match_substring(escaped, ","), listed, plain)


def _escape_formulas(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.type != pa.string():
        return column
    suspect = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(suspect).as_py():
        return column
    formula = pc.and_not(suspect, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)
