"""Streaming a model's predictions to a CSV or Parquet file."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.selection.rule import DecisionRule, require_probabilities

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".bz2", ".xz", ".zip", ".xlsx", ".json", ".npy", ".zarr", ".sclf")
_CSV_NUMBER_BYTES = 32  # a float64, and its text
_FORMULA = r"^[\t\r\n]|^[\s\p{Z}]*[=+\-@]"
_NUMBER = r"^ *[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)? *$"
_NEEDS_NO_QUOTES = r"^[\p{L}\p{N}_.+<>=/:-]+$"


@dataclass(frozen=True)
class Tabulate:
    """The columns to write: `prediction`, probabilities, scores, and the kept ones."""

    rule: DecisionRule
    proba: bool
    scores: bool
    keep: Sequence[str] | None  # None keeps all that the chunks carry

    def __post_init__(self) -> None:
        if self.proba:
            require_probabilities(self.rule.scorer, "--proba (proba=True)")

    @property
    def number_columns(self) -> list[str]:
        labels = self.rule.classes.tolist()
        names = [f"proba_{label}" for label in labels] if self.proba else []
        if self.scores:
            names += ["score"] if self.rule.is_binary else [f"score_{label}" for label in labels]
        return names

    def __call__(self, chunk: Chunk) -> Any:
        rule, names, decisions = self.rule, self.number_columns, []
        numbers = np.empty((len(names), chunk.n_rows))
        for run, scores in rule.scorer.tiles(chunk.rows, rule.n_columns):
            decisions.append(rule.decide(scores))
            if self.proba:
                numbers[: len(rule.classes), run] = rule.scorer.probabilities(scores).T
            if self.scores:
                numbers[-rule.n_columns :, run] = scores.T
        columns = {"prediction": self._predictions(np.concatenate(decisions))}
        columns.update(zip(names, numbers, strict=True))
        for name in chunk.extras if self.keep is None else self.keep:
            if name in columns:
                raise DataError(
                    f"The output would have two columns named {name!r}. Keep it once, or rename "
                    "it in the data."
                )
            columns[name] = _kept(chunk, name)
        return pa.table(columns)

    def _predictions(self, decisions: Array) -> Any:
        """Labels; if multilabel, a list of them for each row."""
        labels = pa.array(self.rule.classes)
        if decisions.ndim == 1:
            return labels.take(decisions)
        ends = np.append(0, decisions.sum(axis=1, dtype=np.int64).cumsum())
        return pa.ListArray.from_arrays(ends, labels.take(decisions.nonzero()[1]))


def _kept(chunk: Chunk, name: str) -> Any:
    if name not in chunk.extras:
        raise DataError(
            f"The data carries no column {name!r} to keep; it carries "
            f"{listed(list(chunk.extras)) or 'none'}. Open or convert it with --keep (keep=)."
        )
    values = chunk.extras[name]
    return pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)


def write_table(
    tabulate: Tabulate, rows: Dataset, path: PathLike, storage_options: StorageOptions
) -> None:
    """The name says the format, and "-" is standard output."""
    if path == "-":
        sys.stdout.flush()
        _write_csv(rows, _AsCsv(tabulate), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    location = Location.of(path, storage_options)
    suffix, codec = _kind(location)
    with location.replacing() as file:
        if suffix in _PARQUET:
            _write_parquet(rows, tabulate, file)
        else:
            _write_csv(rows, _AsCsv(tabulate, "\t" if suffix == ".tsv" else ",", codec), file)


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


def _write_csv(rows: Dataset, as_csv: "_AsCsv", file: IO[bytes]) -> None:
    rows = rows.cut_for_results(_CSV_NUMBER_BYTES * len(as_csv.tabulate.number_columns))
    with rows.mapped(as_csv, "predict") as pieces:
        for piece in pieces:
            file.write(memoryview(piece))


def _write_parquet(rows: Dataset, tabulate: Tabulate, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    rows = rows.cut_for_results(8 * len(tabulate.number_columns))
    with rows.mapped(tabulate, "predict") as tables:
        first = next(tables)
        with ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table.cast(first.schema))


@dataclass(frozen=True)
class _AsCsv:
    """The text of a chunk's table. The first chunk's begins with the header."""

    tabulate: Tabulate
    delimiter: str = ","
    codec: str | None = None  # compressed pieces can simply follow each other

    def __call__(self, chunk: Chunk) -> Any:
        table, text = self.tabulate(chunk), pa.BufferOutputStream()
        if chunk.offset == 0:
            names = pa.array(table.column_names)
            self._write([names.slice(n, 1) for n in range(len(names))], _plain(names), text)
        columns = [_as_cells(column.combine_chunks()) for column in table.columns]
        # Arrow quotes all text or none, and most labels read better without.
        rule = self.tabulate.rule
        plain = not rule.scorer.multilabel and _plain(pa.array(rule.classes.astype(str)))
        plain = plain and pa.string() not in [column.type for column in columns[1:]]
        self._write(columns, plain, text)
        written = text.getvalue()
        return written if self.codec is None else pa.compress(written, self.codec)

    def _write(self, columns: list[Any], plain: bool, text: Any) -> None:
        table = pa.table(list(map(_inert, columns)), names=list(map(str, range(len(columns)))))
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            delimiter=self.delimiter,
            quoting_style="none" if plain else "needed",
        )
        pyarrow.csv.write_csv(table, text, options)


def _plain(texts: Any) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, _NEEDS_NO_QUOTES)).as_py())


def _as_cells(column: Any) -> Any:
    if pa.types.is_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), ",")
    return pc.if_else(column, "True", "False") if column.type == pa.bool_() else column


def _inert(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.type != pa.string():
        return column
    suspect = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(suspect).as_py():
        return column
    formula = pc.and_not(suspect, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)
