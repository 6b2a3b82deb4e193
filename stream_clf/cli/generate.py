"""`stream-clf generate`"""

from enum import StrEnum, auto
from typing import Annotated

from typer import Argument, Option

from stream_clf.cli import terminal
from stream_clf.cli.options import option
from stream_clf.cli.resources import Resources
from stream_clf.wording import counted, format_bytes


class Kind(StrEnum):
    loans = auto()
    documents = auto()


def generate(
    *,
    kind: Annotated[Kind, Argument(help="A CSV table of loans, or RCV1-shaped svmlight rows.")],
    output: Annotated[str, option("-o --output", "A .csv file for loans, or a .svm file.", "FILE")],
    rows: Annotated[int, Option("--rows", min=1, metavar="N", help="How many rows.")] = 50_000,
    seed: Annotated[
        int, Option("--seed", min=0, metavar="N", help="Another seed gives other rows.")
    ] = 0,
) -> None:
    """Write a file of synthetic rows, to try the other commands on."""
    suffix = ".csv" if kind is Kind.loans else ".svm"
    if not output.endswith(suffix):
        raise ValueError(f"The {kind} are written as plain text. End the file's name in {suffix}.")
    Resources().check_output(output)

    from stream_clf.synthetic import rcv1_shaped
    from stream_clf.synthetic.loans import write_loans
    from stream_clf.synthetic.text import write_svmlight

    if kind is Kind.loans:
        size = write_loans(output, rows, seed)
    else:
        size = write_svmlight(rcv1_shaped(rows, random_state=seed), output)
    written = counted(rows, "synthetic row")
    terminal.note(f"Wrote {terminal.place(output)}: {written}, {format_bytes(size)}.")
