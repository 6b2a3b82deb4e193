"""`stream-clf export`"""

from typing import Annotated

from stream_clf.cli import terminal, values
from stream_clf.cli.options import ModelFile, StorageOptions, option
from stream_clf.cli.resources import Resources


def export(
    *,
    model_file: ModelFile,
    output: Annotated[str, option("-o --output", "A .sql or .onnx file.", "FILE")],
    table: Annotated[
        str | None, option("--table", "The table that the query reads. By default data.", "NAME")
    ] = None,
    dialect: Annotated[
        str | None,
        option("--dialect", "duckdb (default), mysql, postgres or sqlite.", "NAME"),
    ] = None,
    keep: Annotated[
        list[str] | None, option("--keep", "Columns that the query carries along.", "COLUMNS")
    ] = None,
    storage_option: StorageOptions = None,
) -> None:
    """Write a model as a SQL query or an ONNX graph."""
    resources = Resources(storage_option=storage_option)
    resources.check_output(output, [model_file])

    from stream_clf.exporting.files import write_export
    from stream_clf.models.model_file import read_model

    model = read_model(resources.location(model_file))
    write_export(model, resources.location(output), table, dialect, values.names(keep))
    terminal.note(f"Wrote {terminal.place(output)}.")
