"""A model for places where this package is not installed."""

from collections.abc import Sequence
from typing import Any

from stream_clf.estimators.pipelines import fitted_pipeline_of, refuse_subclass
from stream_clf.exporting.files import write_export
from stream_clf.location import Location, PathLike, StorageOptions


def export(
    model: Any,
    path: PathLike,
    *,
    table: str | None = None,
    dialect: str | None = None,
    keep: str | Sequence[str] | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write a fitted model, with its recipe and feature steps, as SQL or ONNX.

    The export expects clean values of the right types: it does not parse them as the readers do.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model.
    path : str or path
        A file or an fsspec URL that ends in .sql or .onnx. It is replaced only by a complete one.
    table : str, default "data"
        The table that the query reads, such as "orders" or "shop.orders".
    dialect : str, default "duckdb"
        "duckdb", "mysql", "postgres" or "sqlite".
    keep : str or list of str, optional
        Columns of the table that the query copies to its result, such as keys.
    storage_options : dict, optional
        For fsspec, such as credentials.

    Raises
    ------
    DataError
        If a part of the model cannot be expressed, such as a text column, or it is too large.
    """
    fitted = fitted_pipeline_of(model)
    refuse_subclass(model, "exported")
    kept = [keep] if isinstance(keep, str) else [] if keep is None else list(keep)
    write_export(fitted, Location.of(path, storage_options), table, dialect, kept)
