"""`stream-clf demo` and `generate`, to try the other commands without data of one's own."""

import contextlib
import tempfile
from enum import StrEnum, auto
from typing import Annotated

import typer
from typer import Argument

from stream_clf.cli import terminal
from stream_clf.cli.options import option
from stream_clf.cli.resources import Resources
from stream_clf.display import Table
from stream_clf.wording import counted, format_bytes

_DIGITS_TO_LEARN = 1200
_TOUR = {
    "1. A raw table: the additive model, judged on the latest fifth of some synthetic loans": [
        "generate loans -o loans.csv",
        "fit loans.csv --label defaulted --drop id --time issued --model additive --holdout 0.2"
        " -o loans.sclf",
        "info loans.sclf --top 3",
    ],
    "2. The same loans as a stream: each row is scored, and then learnt": [
        "learn loans.csv --label defaulted --drop id,issued -o live.sclf",
    ],
    "3. A synthetic corpus, several times its memory budget": [
        "generate documents --rows 200000 -o corpus.svm",
        "convert corpus.svm -o corpus.zarr --memory 20MB",
        "fit corpus.zarr --model logistic --holdout 0.1 --memory 20MB -o corpus.sclf",
    ],
    "4. Real handwritten digits, as scikit-learn bundles them": [
        "fit digits-train.csv --label digit --divide 16 --model qda -p reg_param=0.01 -o qda.sclf",
        "evaluate qda.sclf digits-test.csv",
    ],
}


class Kind(StrEnum):
    loans = auto()
    documents = auto()


def generate(
    *,
    kind: Annotated[Kind, Argument(help="A CSV table of loans, or RCV1-shaped svmlight rows.")],
    output: Annotated[str, option("-o --output", "A .csv file for loans, or a .svm file.", "FILE")],
    rows: Annotated[int, option("--rows", "How many rows.", "N", least=1)] = 50_000,
    seed: Annotated[int, option("--seed", "Another seed gives other rows.", "N", least=0)] = 0,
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


def demo(context: typer.Context) -> None:
    """Take a short tour that needs no data and leaves no files."""
    root = context.find_root().command
    print("The first run compiles the loops that it needs. Later runs reuse them.")
    with tempfile.TemporaryDirectory(prefix="stream-clf-") as folder, contextlib.chdir(folder):
        _write_digits()
        for heading, commands in _TOUR.items():
            print()
            terminal.title(heading)
            for command in commands:
                print()
                terminal.title(f"$ stream-clf {command}", "bold cyan")
                if status := root.main(command.split(), "stream-clf", standalone_mode=False):
                    raise typer.Exit(status)
    print()
    command = "stream-clf compare DATA.csv --label COLUMN"
    terminal.show([Table("Now on a file of your own", notes=[command])])


def _write_digits() -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    digits = load_digits()
    table, header = np.column_stack([digits.target, digits.data]), ["digit", *digits.feature_names]
    for part, rows in zip(("train", "test"), np.split(table, [_DIGITS_TO_LEARN]), strict=True):
        np.savetxt(f"digits-{part}.csv", rows, "%d", ",", header=",".join(header), comments="")
