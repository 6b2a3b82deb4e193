"""`stream-clf demo`"""

import contextlib
import tempfile

import typer

from stream_clf.cli import terminal
from stream_clf.display import Table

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
