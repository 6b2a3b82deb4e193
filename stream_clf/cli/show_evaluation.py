"""An evaluation as tables."""

from collections.abc import Sequence
from typing import Any

from stream_clf.cli import terminal
from stream_clf.cli.show_model import class_names
from stream_clf.metrics.confusion import commonest_mistakes
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.selection.evaluation import METRICS, OPERATING_POINTS, Evaluation, Headline, rounded
from stream_clf.wording import counted

_MOST_IN_MATRIX = 12
_SHORT_TITLES = {"precision": "precision", "recall": "recall", "average_precision": "avg precision"}


def show_evaluation(
    model: FittedPipeline, result: Evaluation, everything: bool = False, rows: str = "row"
) -> None:
    names = class_names(model)
    facts = [counted(result.n_rows, rows)]
    if len(names) == 2 and not result.multilabel:
        facts.append(f"positive class {names[1]}")
    else:
        facts.append(counted(len(names), "label" if result.multilabel else "class"))
    if result.threshold is not None:
        facts.append(f"threshold {result.threshold:.6g}")
    terminal.title(f"{model.uncalibrated.method.title} on {', '.join(facts)}")
    _show_headlines(result)
    _show_classes(result, names, everything)
    if result.confusion is not None and not result.multilabel:
        show = _show_matrix if everything or len(names) <= _MOST_IN_MATRIX else _show_mistakes
        show(result.confusion, names)
    if result.operating_points:
        _show_operating_points(result)


def _show_headlines(result: Evaluation) -> None:
    lines = result.headlines()
    terminal.table(
        ["", "model", "constant guess", ""],
        [
            (line.title, rounded(line.value), rounded(line.baseline), _comment(line, result))
            for line in lines
            if line.value is not None
        ],
        "<>>~",
    )
    undefined: dict[str, list[str]] = {}
    for line in lines:
        if line.value is None and line.reason:
            undefined.setdefault(line.reason, []).append(line.title)
    for reason, titles in undefined.items():
        terminal.paragraph(f"{', '.join(titles)}: not defined. {reason}")
    for note in result.notes:
        terminal.paragraph(note)


def _comment(line: Headline, result: Evaluation) -> str:
    comments = []
    if line.name == "roc_auc" and result.roc_auc_bounds is not None:
        low, high = result.roc_auc_bounds
        comments.append("exact" if low == high else f"between {low:.6f} and {high:.6f}")
    if line.is_worse_than_guess:
        comments.append("worse than a constant")
    return ", ".join(comments)


def _amount(weight: float) -> str:
    return f"{weight:,.0f}" if weight == round(weight) else f"{weight:,.2f}"


def _show_classes(result: Evaluation, names: Sequence[str], everything: bool) -> None:
    support, noun = result.per_class["support"], "label" if result.multilabel else "class"
    keys = [key for key in result.per_class if key != "support"]
    shown = terminal.commonest(support.tolist(), everything)
    terminal.heading(f"By {noun}" + ", the commonest first" * (len(shown) < len(names)))
    size = "rows" if result.total_weight == result.n_rows else "weight"
    terminal.table(
        ["", size, *(_SHORT_TITLES.get(key, METRICS[key].title) for key in keys)],
        [
            (names[c], _amount(support[c]), *(rounded(result.per_class[key][c]) for key in keys))
            for c in shown
        ],
    )
    terminal.remainder(len(names) - len(shown), noun)


def _show_matrix(counts: Any, names: Sequence[str]) -> None:
    terminal.heading("Confusion (rows are the truth)")
    header = list(names)
    if sum(map(len, names)) > 70:  # numbers head the columns, and stand before the names
        header = [f"({number})" for number in range(1, len(names) + 1)]
        names = [
            f"{number:>{len(header[-1])}} {name}"
            for number, name in zip(header, names, strict=True)
        ]
    rows = [(name, *map(_amount, row)) for name, row in zip(names, counts.tolist(), strict=True)]
    terminal.table(["", *header], rows)


def _show_mistakes(counts: Any, names: Sequence[str]) -> None:
    if len(worst := commonest_mistakes(counts)):
        terminal.heading("Commonest mistakes")
        rows = [(names[truth], names[call], _amount(counts[truth, call])) for truth, call in worst]
        terminal.table(["truth", "predicted", "count"], rows, "<<>")


def _show_operating_points(result: Evaluation) -> None:
    terminal.heading("Best thresholds for these rows")
    terminal.table(
        ["", "threshold", "precision", "recall", "F1", "false positives", "false negatives"],
        [
            (
                OPERATING_POINTS[key],
                f"{point.threshold:.6g}",
                *map(rounded, (point.precision, point.recall, point.f1)),
                *map(_amount, (point.false_positives, point.false_negatives)),
            )
            for key, point in result.operating_points.items()
        ],
    )
