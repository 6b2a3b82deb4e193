"""`stream-clf merge`"""

from typing import Annotated

from typer import Argument

from stream_clf.cli import model_files, terminal, values
from stream_clf.cli.options import AsJson, ModelOutput, StorageOptions
from stream_clf.cli.resources import check_output
from stream_clf.errors import DataError


def merge(
    *,
    files: Annotated[list[str], Argument(metavar="MODEL...", help="Two or more model files.")],
    output: ModelOutput,
    as_json: AsJson = False,
    storage_option: StorageOptions = None,
) -> None:
    """Join one-pass models into the model of all their rows."""
    storage = values.storage_options(storage_option)
    check_output(output, storage)

    from stream_clf.cli.show_model import describe_model, show_model

    merged = model_files.load(files[0], storage)
    merged.check_can_merge()
    for file in files[1:]:
        more = model_files.load(file, storage)
        try:
            merged = merged.merge(more)
        except DataError as error:
            pair = f"{terminal.place(files[0])} and {terminal.place(file)}"
            raise DataError(f"{pair}: {error}") from None
    model_files.save(merged, output, storage)
    if as_json:
        terminal.print_json(describe_model(merged))
    else:
        show_model(
            merged, terminal.place(output), [("Merged", terminal.counted(len(files), "model"))]
        )
