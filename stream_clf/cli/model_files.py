"""`stream-clf merge` and `export`, which make a file of saved models and read no rows."""

from typing import Annotated

from typer import Argument

from stream_clf.cli import terminal, values
from stream_clf.cli.options import AsJson, ModelFile, ModelOutput, StorageOptions, option
from stream_clf.cli.resources import Resources
from stream_clf.errors import DataError
from stream_clf.wording import counted


def merge(
    *,
    files: Annotated[list[str], Argument(metavar="MODEL...", help="Two or more model files.")],
    output: ModelOutput,
    as_json: AsJson = False,
    storage_option: StorageOptions = None,
) -> None:
    """Join one-pass models into the model of all their rows."""
    resources = Resources(storage_option=storage_option)
    resources.check_output(output)

    from stream_clf.cli.show_model import describe_model, model_table

    merged = resources.read_model(files[0])
    merged.check_can_merge()
    for file in files[1:]:
        more = resources.read_model(file)
        try:
            merged = merged.merge(more)
        except DataError as error:
            pair = f"{terminal.place(files[0])} and {terminal.place(file)}"
            raise DataError(f"{pair}: {error}") from None
    resources.write_model(output, merged)
    table = model_table(merged, terminal.place(output), [("Merged", counted(len(files), "model"))])
    terminal.show(describe_model(merged) if as_json else [table])


def export(
    *,
    model_file: ModelFile,
    output: Annotated[str, option("-o --output", "A .sql or .onnx file.", "FILE")],
    table: Annotated[
        str | None, option("--table", "The table that the query reads. By default data.", "NAME")
    ] = None,
    dialect: Annotated[
        str | None, option("--dialect", "duckdb (default), mysql, postgres or sqlite.", "NAME")
    ] = None,
    keep: Annotated[
        list[str] | None, option("--keep", "Columns that the query carries along.", "COLUMNS")
    ] = None,
    storage_option: StorageOptions = None,
) -> None:
    """Write a model as a SQL query or an ONNX graph."""
    resources = Resources(storage_option=storage_option)
    resources.check_output(output, model_file)

    from stream_clf.exporting.files import write_export

    model = resources.read_model(model_file)
    write_export(model, resources.location(output), table, dialect, values.names(keep))
    terminal.note(f"Wrote {terminal.place(output)}.")
