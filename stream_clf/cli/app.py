"""The list of commands, and running one of them."""

from collections.abc import Sequence
from typing import Annotated

import typer

from stream_clf import __version__
from stream_clf.cli.choosing import compare, cv
from stream_clf.cli.convert import convert
from stream_clf.cli.demo import demo, generate
from stream_clf.cli.failures import with_error_messages
from stream_clf.cli.fit import fit
from stream_clf.cli.groups import SectionedCommand, flattened
from stream_clf.cli.info import info
from stream_clf.cli.learn import learn
from stream_clf.cli.model_files import export, merge
from stream_clf.cli.using import drift, evaluate, predict

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,  # its imports alone would take longer than all of --help may
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_USING = predict, evaluate, drift, cv, compare, merge, export
for command in demo, generate, convert, info, fit, learn, *_USING:
    app.command(cls=SectionedCommand)(with_error_messages(flattened(command)))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"stream-clf {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Classifiers that give the in-memory answer on data of any size, in bounded memory."""


def run(arguments: Sequence[str]) -> int:
    """Run a command in this process. Returns its exit status."""
    try:
        typer.main.get_command(app).main(list(arguments), "stream-clf")
    except SystemExit as end:
        return int(end.code or 0)
    return 0
