"""Models to and from files."""

from collections.abc import Sequence
from typing import Any

from stream_clf.arguments import as_tuple
from stream_clf.estimators.pipelines import fitted_pipeline_of, model_of, refuse_subclass
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.model_file import read_model, write_model


def save(model: Any, path: PathLike, *, storage_options: StorageOptions = None) -> None:
    """Write a fitted model to one file of JSON and arrays.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted stream_clf classifier, alone or after steps from `stream_clf.features`.
    path : str or path
        A file or an fsspec URL. A file that is there is replaced only by a complete one.
    storage_options : dict, optional
        For fsspec, such as credentials. They are not saved.
    """
    refuse_subclass(model, "saved")
    write_model(Location.of(path, storage_options), fitted_pipeline_of(model))


def load(path: PathLike, *, storage_options: StorageOptions = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        A file or an fsspec URL.
    storage_options : dict, optional
        For fsspec, such as credentials. They also serve the store of a `KNeighborsClassifier`.

    Returns
    -------
    classifier or sklearn.pipeline.Pipeline
        The fitted model. It is a Pipeline if it has feature steps, or was saved as one.

    Raises
    ------
    DataError
        If the file is damaged, or was written in a newer format.
    """
    return model_of(read_model(Location.of(path, storage_options)))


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
    from stream_clf.exporting.files import write_export

    fitted = fitted_pipeline_of(model)
    refuse_subclass(model, "exported")
    write_export(fitted, Location.of(path, storage_options), table, dialect, as_tuple(keep))
