"""`stream-clf demo`"""

import contextlib
import tempfile

import typer

from stream_clf.cli import terminal

_DIGITS_TO_LEARN = 1200
_DOCUMENTS, _TEST_DOCUMENTS = 200_000, 20_000
_BUDGET = "20MB"


def demo(context: typer.Context) -> None:
    """Take a short tour that needs no data and leaves no files."""

    def run(*lines: str) -> None:
        for line in lines:
            print()
            terminal.title(f"$ stream-clf {line}", "bold cyan")
            root = context.find_root().command
            if status := root.main(line.split(), "stream-clf", standalone_mode=False):
                raise typer.Exit(status)

    with tempfile.TemporaryDirectory(prefix="stream-clf-") as folder, contextlib.chdir(folder):
        terminal.title("1. Real handwritten digits, as scikit-learn bundles them")
        terminal.paragraph("The first run compiles the loops that it needs. Later runs reuse them.")
        _write_digits()
        run(
            "convert digits-train.csv --label digit --divide 16 -o digits.zarr",
            "fit digits.zarr --model qda -p reg_param=0.01 -o digits.sclf",
            "evaluate digits.sclf digits-test.csv",
        )
        terminal.heading(f"2. A synthetic corpus, several times its memory budget of {_BUDGET}")
        _write_corpus()
        run(
            f"convert corpus-train.svm -o corpus.zarr --memory {_BUDGET}",
            f"fit corpus.zarr --model logistic -o corpus.sclf --memory {_BUDGET}",
            f"evaluate corpus.sclf corpus-test.svm --memory {_BUDGET}",
        )
    terminal.heading("Now on a file of your own")
    terminal.paragraph("stream-clf compare DATA.csv --label COLUMN")


def _write_digits() -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    digits = load_digits()
    table, header = np.column_stack([digits.target, digits.data]), ["digit", *digits.feature_names]
    for part, rows in zip(("train", "test"), np.split(table, [_DIGITS_TO_LEARN]), strict=True):
        np.savetxt(f"digits-{part}.csv", rows, "%d", ",", header=",".join(header), comments="")


def _write_corpus() -> None:
    from stream_clf.engine.config import format_bytes
    from stream_clf.synthetic import rcv1_shaped
    from stream_clf.synthetic.text import write_svmlight

    size = write_svmlight(rcv1_shaped(_DOCUMENTS), "corpus-train.svm")
    write_svmlight(rcv1_shaped(_TEST_DOCUMENTS, random_state=1), "corpus-test.svm")
    terminal.paragraph(f"Wrote {_DOCUMENTS:,} synthetic documents: {format_bytes(size)} of text.")
