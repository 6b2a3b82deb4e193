"""`stream-clf merge`"""

from typing import Annotated

from typer import Argument

from stream_clf.cli import terminal
from stream_clf.cli.options import AsJson, ModelOutput, StorageOptions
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
    from stream_clf.models.model_file import read_model, write_model

    merged = read_model(resources.location(files[0]))
    merged.check_can_merge()
    for file in files[1:]:
        more = read_model(resources.location(file))
        try:
            merged = merged.merge(more)
        except DataError as error:
            pair = f"{terminal.place(files[0])} and {terminal.place(file)}"
            raise DataError(f"{pair}: {error}") from None
    write_model(resources.location(output), merged)
    if as_json:
        terminal.print_json(describe_model(merged))
    else:
        facts = [("Merged", counted(len(files), "model"))]
        terminal.show([model_table(merged, terminal.place(output), facts)])
