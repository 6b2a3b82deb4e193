"""Streaming a model's predictions to a CSV or Parquet file."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.pipeline import prepared
from stream_clf.selection.prediction_table import AsCsv, Tabulate
from stream_clf.selection.rule import Rule, require_probabilities

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".bz2", ".xz", ".zip", ".xlsx", ".json", ".npy", ".zarr", ".sclf")


def write_predictions(
    model: Any,
    data: Any,
    path: PathLike,
    *,
    proba: bool = False,
    scores: bool = False,
    keep: str | Sequence[str] | None = None,
    threshold: float | None = None,
    loss_matrix: Any = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write one row of output for each row of data, in order, a chunk at a time.

    The first column is `prediction`. In CSV, text that a spreadsheet would run as a formula gets
    an apostrophe in front.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted one of ours.
    data : Dataset or array-like of shape (n_rows, n_features)
    path : str or path
        A file, an fsspec URL, or "-" for standard output. It is Parquet if it ends in `.parquet`,
        and otherwise CSV; `.tsv` has tabs, and a further `.gz` or `.zst` compresses. A file that
        is there is replaced only by a complete one.
    proba : bool
        Add a column `proba_LABEL` for each class.
    scores : bool
        Add `decision_function`: the column `score`, or `score_LABEL` for each class.
    keep : str or list of str, optional
        The pass-through columns of the data to add. By default all that it was opened with.
    threshold, loss_matrix : optional
        How to decide, as for `evaluate`. Pass at most one.
    storage_options : dict, optional
        For fsspec, such as credentials.
    """
    location = None if path == "-" else Location.of(path, storage_options)
    suffix, codec = _kind(location)
    classifier, rows = prepared(model, as_dataset(data))
    rule = Rule.for_predicting(classifier._scorer(), classifier.classes_, threshold, loss_matrix)
    if proba:
        require_probabilities(rule.scorer, "--proba (proba=True)")
    tabulate = Tabulate(rule, proba, scores, [keep] if isinstance(keep, str) else keep)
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
