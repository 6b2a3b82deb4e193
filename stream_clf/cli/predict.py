"""`stream-clf predict`"""

import contextlib
import io
import sys
from typing import Annotated, Any, TextIO

from stream_clf.cli import terminal, values
from stream_clf.cli.options import Data, Deciding, ModelFile, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources


def predict(
    *,
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        str, option("-o --output", "A .csv, .tsv or .parquet file. - is standard output.", "FILE")
    ] = "-",
    proba: Annotated[bool, option("--proba", "Add the probability of each class.")] = False,
    scores: Annotated[bool, option("--scores", "Add the margins.")] = False,
    deciding: Deciding,
    reading: Reading,
    resources: Resources,
) -> None:
    """Write a prediction for each row, in order."""
    storage, decisions, to_file = resources.storage, deciding.keywords(), output != "-"
    resources.check_output(output if to_file else None, [model_file, *data])

    from stream_clf.models.model_file import read_model
    from stream_clf.selection.predictions import Tabulate, write_table
    from stream_clf.selection.rule import DecisionRule, require_probabilities

    model = read_model(resources.location(model_file))
    rule = DecisionRule.for_predicting(model.classifier, **decisions)
    if proba:
        require_probabilities(rule.scorer, "--proba")
    on_screen = not to_file and sys.stdout.isatty()
    with resources.in_force(progress=False if on_screen else None):
        rows = reading.read(data, storage, like=model.columns, labelled=False)
        # Raw files carry only what --keep named, perhaps by position. A store may carry more.
        keep = values.names(reading.keep) or None if rows.store else None
        with contextlib.redirect_stdout(_Screen(sys.stdout) if on_screen else sys.stdout):
            write_table(Tabulate(rule, proba, scores, keep), model.transform(rows), output, storage)
    if to_file:
        written = terminal.counted(rows.n_rows, "prediction")
        terminal.note(f"Wrote {written} to {terminal.place(output)}.")


class _Screen(io.StringIO):
    """Standard output whose `buffer` keeps escape sequences in the data from the terminal."""

    def __init__(self, screen: TextIO) -> None:
        super().__init__()
        self._screen = screen

    @property
    def buffer(self) -> Any:
        return self

    def write(self, rows: Any) -> int:
        lines = bytes(rows).decode().split("\n")
        return self._screen.write("\n".join(map(terminal.printable, lines)))
