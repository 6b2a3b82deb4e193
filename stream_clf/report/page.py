"""One HTML page that needs no other file, no script and no network."""

import base64
import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import resources
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from stream_clf import __version__
from stream_clf.display import Table, escape_html, html_rows
from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.models.importance import for_one_class, ranked_inputs, ranked_terms, top_features
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.report import plots
from stream_clf.selection.drift import Drift
from stream_clf.selection.evaluation import (
    WORSE,
    Evaluation,
    class_table,
    metrics_table,
    mistakes_table,
    rounded,
    thresholds_table,
    top_table,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_CLASSES = 1000  # in the table and among the top features
_MOST_TERMS = 40  # that are drawn
_MOST_UNFOLDED = 24  # lists of top features
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, and has fonts for every script
    "svg.hashsalt": "stream-clf",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": plots.GREY,
    "axes.labelcolor": "#475569",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef2f6",
    "xtick.color": "#475569",
    "ytick.color": "#475569",
    "legend.edgecolor": "#e2e8f0",
    "legend.framealpha": 0.9,
}


def write_page(file: Location, model: FittedPipeline | None, result: Evaluation | Drift) -> None:
    plots.require_matplotlib()
    if isinstance(result, Drift):
        [table] = result.tables(everything=True)
        topic, top = "drift", ""
        sections = [_table(replace(table, title="Columns")), *_drift_plots(result)]
    else:
        table = metrics_table(result)
        topic, top = "evaluation", _cards(table)
        sections = list(_sections(model, result))
    body = f'{top}<div class="sections">{"".join(sections)}</div>'
    with file.replacing() as output:
        output.write(_page(model, topic, table.title, body).encode())


def _drift_plots(drift: Drift) -> Iterator[str]:
    for n, name in enumerate(drift.names[: max(_MOST_TERMS, len(drift.drifted))]):
        state = "Drifted" if drift.figures["drifted"][n] else "Stable"
        caption = f"{state}, with a PSI of {drift.figures['psi'][n]:.3f}."
        yield _plot(name, caption, plots.draw_drift, drift.bins(n))


def _page(model: FittedPipeline | None, topic: str, summary: str, body: str) -> str:
    name, settings = ("Scores", "") if model is None else _describe(model)
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{escape_html(name)}: {topic}</title>
<style>{style}</style>
</head>
<body><main>
<header><h1>{escape_html(name)}</h1>
<p>{escape_html(summary)}<br>{escape_html(settings)}</p></header>
{body}
<footer><p>stream_clf {__version__}</p></footer>
</main></body>
</html>
"""


def _describe(model: FittedPipeline) -> tuple[str, str]:
    """The model's name, and its steps with the settings that are not defaults."""
    classifier = model.uncalibrated
    name = classifier.method.title + ("" if classifier is model.classifier else ", calibrated")
    settings = " → ".join(" ".join(repr(p.method).split()) for p in (*model.steps, classifier))
    return name, "" if settings == f"{name}()" else settings


def _cards(metrics: Table) -> str:
    cards = []
    for title, value, baseline, comment in metrics.rows:
        style = "value worse" if WORSE in str(comment) else "value"
        cards.append(
            f'<div class="figure"><dt>{title}</dt><dd class="{style}">{value}</dd>'
            f"<dd>constant guess: {baseline}</dd><dd>{comment}</dd></div>"
        )
    notes = "".join(f"<li>{escape_html(note)}</li>" for note in metrics.notes)
    notes = notes and f'<ul class="notes">{notes}</ul>\n'
    return f'<dl class="figures">{"".join(cards)}</dl>\n{notes}'


def _sections(model: FittedPipeline | None, evaluation: Evaluation) -> Iterator[str]:
    n_classes = len(evaluation.classes)
    each = "Each class against the rest. " if len(evaluation.rankings) > 1 else ""
    if evaluation.course is not None:
        caption = "Each row was scored before it was learnt, also for the other figures."
        yield _plot("Loss along the stream", caption, plots.draw_stream_loss, evaluation)
        caption = "Waits for input count too."
        yield _plot("Rate along the stream", caption, plots.draw_stream_rate, evaluation)
    if evaluation.rankings:
        yield _plot("ROC curve", f"{each}The AUC is in brackets.", plots.plot_roc, evaluation)
        caption = f"{each}The average precision is in brackets."
        yield _plot("Precision and recall", caption, plots.plot_precision_recall, evaluation)
    if evaluation.calibration is not None:
        caption = f"Forecasts are off by {rounded(evaluation.calibration_error)} on average."
        yield _plot("Calibration", caption, plots.plot_calibration, evaluation)
    if model is not None:
        yield _learning_curve(model)
    if evaluation.confusion is not None:
        caption = "Shaded by the share of each true class."
        if evaluation.multilabel:
            caption = "All labels together. " + caption
        elif n_classes > plots.MOST_CELLS:
            caption = f"The {plots.MOST_CELLS} commonest classes. {caption}"
        side = None
        if n_classes > 6 and not evaluation.multilabel:
            side = min(4.5 + n_classes / 5, 11)
            yield _table(mistakes_table(evaluation.confusion, evaluation.classes))
        yield _plot("Confusion matrix", caption, plots.plot_confusion, evaluation, side)
    if evaluation.operating_points:
        yield _thresholds(evaluation)
    yield _table(top_table(evaluation))
    yield _table(class_table(evaluation, _MOST_CLASSES))
    if model is not None:
        yield _features(model, 15 if n_classes < 5 else 8)
        caption = "By their share of the variance that the splits give the trees."
        yield _ranking("Columns", caption, list(ranked_inputs(model).items()))
        yield from _terms(model)


def _section(title: str, caption: str, body: str, wide: bool = True) -> str:
    start = '<section class="wide">' if wide else "<section>"
    return f"{start}<h2>{escape_html(title)}</h2><p>{escape_html(caption)}</p>{body}</section>\n"


def _plot(
    title: str,
    caption: str,
    draw: Callable[[T, "Axes"], object],
    subject: T,
    side: float | None = None,
) -> str:
    """A section with an image, half the page wide unless the `side` of a square is given."""
    import matplotlib.style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = Figure(figsize=(side, side) if side else (5.2, 3.9), layout="constrained")
        draw(subject, canvas.subplots())
        canvas.savefig(svg, format="svg", metadata={"Date": None}, bbox_inches="tight")
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    image = f'<img alt="{escape_html(title)}" src="{source}">'
    return _section(title, caption, image, wide=side is not None)


def _learning_curve(model: FittedPipeline) -> str:
    if not plots.learning_curve(model)[0]:
        return ""
    converged = getattr(model.uncalibrated, "converged", True)
    caption = "On the training data." if converged else "The fit stopped before it converged."
    return _plot("Learning curve", caption, plots.draw_learning_curve, model)


def _table(table: Table) -> str:
    if not table.rows:
        return ""
    body = f'<div class="scroll">{html_rows(table)}</div>'
    return _section(table.title, " ".join(table.notes), body, wide=len(table.header) > 5)


def _thresholds(evaluation: Evaluation) -> str:
    points = dict(evaluation.operating_points)
    [ranking] = evaluation.rankings.values()
    for least in (0.5, 0.9, 0.99):
        points[f"Recall ≥ {least}"] = ranking.threshold_for_recall(least)
    for least in (0.5, 0.9, 0.99):
        with contextlib.suppress(DataError):  # no threshold is that precise
            points[f"Precision ≥ {least}"] = ranking.threshold_for_precision(least)
    caption = "Chosen on these rows, so a little optimistic."
    return _table(replace(thresholds_table(points), notes=[caption]))


def _features(model: FittedPipeline, n: int) -> str:
    features = top_features(model, n)
    if not features:
        return ""
    shown = list(features.items())[:_MOST_CLASSES]
    lists = [_bars(label, [(f.name, f.effect) for f in found]) for label, found in shown]
    start = '<div class="features few">' if len(lists) < 4 else '<div class="features">'
    body = f"{start}{''.join(lists[:_MOST_UNFOLDED])}</div>"
    if more := lists[_MOST_UNFOLDED:]:
        summary = f"<summary>{len(more):,} more classes</summary>"
        body += f"<details>{summary}{start}{''.join(more)}</div></details>"
    caption = "What speaks most for each class: a weight times its feature's standard deviation."
    return _section("Top features", caption, body)


def _ranking(title: str, caption: str, sizes: list[tuple[str, float]]) -> str:
    body = f'<div class="features few">{_bars("", sizes[:_MOST_CLASSES])}</div>'
    return _section(title, caption, body) if sizes else ""


def _terms(model: FittedPipeline) -> Iterator[str]:
    terms = ranked_terms(model)
    caption = "By the standard deviation of their effect on the score."
    yield _ranking("Terms", caption, [(term.name, term.importance) for term in terms])
    for whole in terms[:_MOST_TERMS]:
        term, label = for_one_class(whole, model.classifier.classes)
        kind = "Beyond the two curves." if term.low is None else "With 95% bounds."
        if term.effect.size:
            yield _plot(term.name, f"The effect for {label}. {kind}", plots.draw_term, term)


def _bars(label: object, pairs: list[tuple[str, float]]) -> str:
    largest = max((abs(weight) for _, weight in pairs if np.isfinite(weight)), default=0) or 1
    items = "".join(
        f'<li class="{"against" if weight < 0 else "for"}" '
        f'style="--share: {min(abs(weight) / largest, 1):.0%}">'
        f"<span>{escape_html(name)}</span><span>{weight:.3g}</span></li>"
        for name, weight in pairs
    )
    return f"<div><h3>{escape_html(label)}</h3><ol>{items}</ol></div>"
