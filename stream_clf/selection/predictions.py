"""Streaming a model's predictions to a CSV or Parquet file."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import IO

from stream_clf.data.dataset import Dataset
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.selection.prediction_table import AsCsv, Tabulate

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".bz2", ".xz", ".zip", ".xlsx", ".json", ".npy", ".zarr", ".sclf")


def write_table(
    tabulate: Tabulate, rows: Dataset, path: PathLike, storage_options: StorageOptions
) -> None:
    """The name says the format, and "-" is standard output."""
    location = None if path == "-" else Location.of(path, storage_options)
    suffix, codec = _kind(location)
    with _standard_output() if location is None else location.replacing() as file:
        if suffix in _PARQUET:
            _write_parquet(rows, tabulate, file)
            return
        as_csv = AsCsv(tabulate, "\t" if suffix == ".tsv" else ",", codec)
        with rows.mapped(as_csv, "predict") as pieces:
            for piece in pieces:
                file.write(memoryview(piece))


def _kind(location: Location | None) -> tuple[str, str | None]:
    """The suffix that names the format, and the codec."""
    stem, suffix = os.path.splitext(str(location or "").lower())
    codec = _CODECS.get(suffix)
    if codec is not None:
        suffix = os.path.splitext(stem)[1]
    if suffix in _NOT_WRITTEN or (codec and suffix in _PARQUET):
        raise ValueError(
            f"Predictions cannot be written as {location}. End the name in .csv, .tsv, .csv.gz, "
            ".csv.zst or .parquet."
        )
    return suffix, codec


@contextlib.contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    sys.stdout.flush()
    yield sys.stdout.buffer
    sys.stdout.buffer.flush()


def _write_parquet(rows: Dataset, tabulate: Tabulate, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with rows.mapped(tabulate, "predict") as tables:
        first = next(tables)
        with ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table.cast(first.schema))
