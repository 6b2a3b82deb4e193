"""Tables of predictions to a CSV or Parquet file."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_clf.chunk import Chunk
from stream_clf.flags import with_option_names
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.selection.tabulate import Tabulate

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = r"\.(bz2|xz|zip|xlsx?|jsonl?|ndjson|arrow|feather|orc|npy|zarr|sclf)"
_CSV_NUMBER_BYTES = 32  # a float64, and its text
_FORMULA = r"^[\t\r\n]|^[\s\p{Z}]*[=+\-@]"
_NUMBER = r"^ *[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)? *$"
_NEEDS_NO_QUOTES = r"^[\p{L}\p{N}_.+<>=/:-]+$"


class Piece(NamedTuple):
    """Some rows of output: their text, or for Parquet their table."""

    names: list[str]
    content: Any
    n_rows: int


class Output:
    """The name says the format, and "-" is standard output.

    A file is replaced only by a complete one, unless it is `live`: then rows are appended to it.
    Then it may not replace earlier predictions.
    """

    def __init__(
        self, path: PathLike, storage_options: StorageOptions = None, live: bool = False
    ) -> None:
        self.path, self.live = path, live
        self._location = location = Location.of(path, storage_options)
        stem, suffix = os.path.splitext(str(location).lower())
        self._codec = _CODECS.get(suffix)  # compressed pieces can simply follow each other
        suffix = os.path.splitext(stem)[1] if self._codec else suffix
        self._is_parquet, self._delimiter = suffix in _PARQUET, "\t" if suffix == ".tsv" else ","
        self.number_bytes = 8 if self._is_parquet else _CSV_NUMBER_BYTES
        if re.fullmatch(_NOT_WRITTEN, suffix) or (self._codec and self._is_parquet):
            raise ValueError(
                f"Predictions cannot be written as {location}. End the name in .csv, .tsv, "
                ".csv.gz, .csv.zst or .parquet."
            )
        if live and (self._is_parquet or not location.is_local):
            raise ValueError(f"{location} could not be read while it grows. Name a local CSV file.")
        if live and path != "-" and os.path.isfile(location.url) and os.path.getsize(location.url):
            raise ValueError(
                f"{path} holds earlier predictions, which a model that has learnt their rows "
                f"cannot make again. Name another file for {with_option_names('--predictions')}, "
                "or remove that one."
            )

    def encode(self, tabulate: Tabulate, chunk: Chunk) -> Piece:
        table, rule = tabulate(chunk), tabulate.rule
        if self._is_parquet:
            return Piece(table.column_names, table, len(table))
        columns = [as_cells(column.combine_chunks()) for column in table.columns]
        # Arrow quotes all text or none, and most labels read better without.
        plain = _plain(pa.array(rule.classes.astype(str))) and not rule.scorer.multilabel
        text = self._as_csv(columns, plain and pa.string() not in [c.type for c in columns[1:]])
        return Piece(table.column_names, text, len(table))

    def _as_csv(self, columns: list[pa.Array], plain: bool) -> pa.Buffer | bytes:
        table = pa.table(list(map(_escape_formulas, columns)), names=[""] * len(columns))
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            delimiter=self._delimiter,
            quoting_style="none" if plain else "needed",
        )
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text, options)
        if self._codec is None:
            return text.getvalue()
        # A view of Arrow's own buffer would have the length that it had before compression.
        return pa.compress(text.getvalue(), self._codec, asbytes=True)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Callable[[Piece], None]]:
        """The function that writes the next piece."""
        with contextlib.ExitStack() as stack:
            if self.path == "-":
                sys.stdout.flush()
                file: IO[bytes] = sys.stdout.buffer
            elif self.live:
                stack.enter_context(self._location.writing())
                os.makedirs(os.path.dirname(self._location.url), exist_ok=True)
                file = stack.enter_context(open(self._location.url, "wb"))
            else:
                file = stack.enter_context(self._location.replacing())
            started: list[Any] = []

            def write_text(piece: Piece) -> None:
                if not started:
                    started.append(piece.names)
                    names = [pa.array([name]) for name in piece.names]
                    _write_all(file, self._as_csv(names, _plain(pa.array(piece.names))))
                _write_all(file, piece.content)
                file.flush()

            def write_parquet(piece: Piece) -> None:
                from pyarrow.parquet import ParquetWriter

                if not started:
                    started.append(stack.enter_context(ParquetWriter(file, piece.content.schema)))
                started[0].write_table(piece.content.cast(started[0].schema))

            yield write_parquet if self._is_parquet else write_text


def _write_all(file: IO[bytes], text: pa.Buffer | bytes) -> None:
    """Unbuffered output takes only a part if the process is stopped and continued."""
    rest = memoryview(text)
    while rest:
        rest = rest[file.write(rest) :]


def _plain(texts: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, _NEEDS_NO_QUOTES)).as_py())


def as_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        return _joined(column.cast(pa.list_(pa.string())))
    return pc.if_else(column, "True", "False") if column.type == pa.bool_() else column


def _joined(lists: pa.Array) -> pa.Array:
    """Labels between commas, or as a JSON list if one of them holds a comma."""
    plain = pc.binary_join(lists, ",")
    escaped = pc.replace_substring_regex(pc.binary_join(lists, "\0"), r'["\\]', r"\\\0")
    listed = pc.binary_join_element_wise('["', pc.replace_substring(escaped, "\0", '","'), '"]', "")
    return pc.if_else(pc.match_substring(escaped, ","), listed, plain)


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.type != pa.string():
        return column
    suspect = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(suspect).as_py():
        return column
    formula = pc.and_not(suspect, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)
