"""Plots of an evaluation and of a model. Each draws on an axis, and returns it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from stream_clf.errors import import_optional
from stream_clf.kernels.rows import Array
from stream_clf.metrics.ranking import Ranking
from stream_clf.models.additive.fitted import Term
from stream_clf.models.importance import point_labels, strongest_levels, top_features
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.selection.evaluation import Evaluation
from stream_clf.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

BLUE, ORANGE, GREY = "#2563eb", "#ea580c", "#94a3b8"
_GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1, "zorder": 1}
_MOST_COLOURED = 8  # with more classes than this, only the extremes are named
_MOST_ANNOTATED = 24
_MOST_TICKS = 110
MOST_CELLS = 250  # along a side of the confusion matrix
_CURVE_STEPS = 400
_MOST_LEVELS = 20
_UNEVEN = 0.5  # if one step between knots takes this share of the range, they are spaced evenly


def require_matplotlib() -> None:
    import_optional("matplotlib", "Plots and reports need matplotlib")


def _axis_or_current(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require_matplotlib()
    import matplotlib.pyplot

    return matplotlib.pyplot.gca()


def _label(name: object) -> str:
    """A name of modest length, in which matplotlib finds no formula."""
    return shortened(name, 17, "…", 10).replace("$", r"\$")


def plot_roc(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve. With more than two classes, plot that of each against the rest.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    """
    ax = _unit_square(ax, "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **_GUIDE)
    _draw_curves(ax, evaluation, "roc_auc", lambda ranking: ranking.roc_curve()[:2], "default")
    return ax


def plot_precision_recall(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot precision against recall, as steps.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    """
    ax = _unit_square(ax, "Recall", "Precision")

    def points(ranking: Ranking) -> tuple[Array, Array]:
        precision, recall, _ = ranking.precision_recall_curve()
        return recall, precision

    _draw_curves(ax, evaluation, "average_precision", points, "steps-post")
    if len(evaluation.rankings) == 1:
        ax.axhline(evaluation.baseline["average_precision"], **_GUIDE)
    return ax


def _unit_square(ax: Axes | None, x_title: str, y_title: str) -> Axes:
    ax = _axis_or_current(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_title, ylabel=y_title)
    return ax


def _draw_curves(
    ax: Axes,
    evaluation: Evaluation,
    metric: str,
    points: Callable[[Ranking], tuple[Array, ...]],
    drawstyle: str,
) -> None:
    if not evaluation.rankings:
        reason = evaluation.undefined.get(metric) or " ".join(evaluation.notes)
        raise ValueError(f"There is no curve to draw. {reason}")
    overall = np.full(len(evaluation.classes), getattr(evaluation, metric))
    by_class = evaluation.per_class.get(metric, overall)
    areas = dict(zip(evaluation.classes.tolist(), by_class, strict=True))
    labels = list(evaluation.rankings)
    named = {label: (f"C{n}" if n else BLUE, "") for n, label in enumerate(labels)}
    if len(labels) > _MOST_COLOURED:
        worst, *_, best = ranked = sorted(labels, key=areas.__getitem__)
        named = {
            best: (BLUE, "best: "),
            ranked[len(ranked) // 2]: ("#0f172a", "median: "),
            worst: (ORANGE, "worst: "),
        }
        labels = ranked[:: -(-len(ranked) // _MOST_TICKS)]

    def draw(label: object, colour: str, width: float, alpha: float = 1) -> Line2D:
        x, y = _thinned(*points(evaluation.rankings[label]))
        return ax.plot(x, y, drawstyle=drawstyle, color=colour, linewidth=width, alpha=alpha)[0]

    for label in labels:
        if label not in named:
            draw(label, GREY, 0.7, alpha=0.4)
    lines = [draw(label, colour, 1.7) for label, (colour, _) in named.items()]
    names = [f"{role}{_label(label)} ({areas[label]:.3f})" for label, (_, role) in named.items()]
    place: Literal["lower right", "upper right", "lower left"] = "lower right"
    if metric == "average_precision":  # a low curve, and its baseline, leave the top free
        place = "upper right" if max(areas[label] for label in named) < 0.5 else "lower left"
    ax.legend(lines, names, loc=place, fontsize="small")


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """Only the points on either side of a visible move, so a page stays small."""
    cells = np.floor(np.stack([x, y]) * _CURVE_STEPS)
    moves = np.diff(cells).any(axis=0)
    kept = np.append(True, moves) | np.append(moves, True)
    return x[kept], y[kept]


def plot_calibration(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the observed frequency against the predicted probability, over a histogram of rows.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    """
    if evaluation.calibration is None:
        raise ValueError(f"There is no curve to draw. {evaluation.undefined.get('log_loss', '')}")
    predicted, observed, weight = evaluation.calibration
    if evaluation.multilabel or len(evaluation.classes) == 2:
        ax = _unit_square(ax, "Predicted probability", "Share that is positive")
    else:
        ax = _unit_square(ax, "Probability of the predicted class", "Share that is right")
    tenths = np.clip(np.ceil(predicted * 10 - 1e-9), 1, 10) / 10 - 0.05
    bars = ax.bar(tenths, weight / weight.sum(), width=0.09, color=GREY, alpha=0.3)
    [ideal] = ax.plot([0, 1], [0, 1], **_GUIDE)
    [line] = ax.plot(predicted, observed, "o-", color=BLUE, markersize=4)
    ax.legend([line, ideal, bars], ["model", "ideal", "share of forecasts"], fontsize="small")
    return ax


def plot_confusion(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, shaded by the share of each true class.

    If multilabel, it is summed over the labels. With more than 250 classes it shows the commonest.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    """
    if evaluation.confusion is None:
        raise ValueError(f"There is no matrix to draw. {evaluation.undefined.get('confusion', '')}")
    ax = _axis_or_current(ax)
    from matplotlib.colors import PowerNorm

    counts, labels = evaluation.confusion, evaluation.classes
    if evaluation.multilabel:
        counts, labels = counts.sum(axis=0), np.array(["absent", "present"])
    support = counts.sum(axis=1)
    shown = np.sort(np.argsort(-support, kind="stable")[:MOST_CELLS])
    counts, n = counts[np.ix_(shown, shown)], len(shown)
    shares = counts / np.where(support > 0, support, 1)[shown, None]
    # On a linear scale, errors of a few percent would not show.
    ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none")
    ticks = np.arange(0, n, -(-n // _MOST_TICKS))
    names = list(map(_label, labels[shown][ticks].tolist()))
    size = 10 if n <= 12 else 8.5 if n <= 50 else 6
    upright = max(map(len, names)) * len(names) > 50 + 30 * (n > 12)
    ax.set_xticks(ticks, names, fontsize=size, rotation=90 if upright else 0)
    ax.set_yticks(ticks, names, fontsize=size)
    ax.tick_params(length=0)
    ax.set(xlabel="Predicted", ylabel="True")
    ax.grid(False)
    if n <= _MOST_ANNOTATED:
        for row, column in np.argwhere((counts > 0) | (n <= 4)):
            text = _cell_text(counts[row, column], 9 if n <= 4 else 4)
            colour = "white" if shares[row, column] > 0.35 else "#0f172a"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size - 1)
    return ax


def _cell_text(weight: float, digits: int) -> str:
    if weight < 10**digits:
        return f"{weight:,.0f}" if weight >= 100 else f"{weight:.2g}".replace("1e+02", "100")
    power = min(int(np.log10(weight) // 3), 4)
    return f"{weight / 1000**power:.0f}{' kMGT'[power]}"


def draw_drift(bins: tuple[list[str], Array], ax: Axes) -> None:
    names, shares = bins
    used = np.flatnonzero(shares.any(axis=0))
    places = np.arange(len(used))
    ax.barh(places - 0.2, shares[0, used], 0.4, color=GREY, label="Training")
    ax.barh(places + 0.2, shares[1, used], 0.4, color=BLUE, label="Now")
    ax.set_yticks(places, [_label(names[n]) for n in used])
    ax.set(xlabel="Share of the rows", ylim=(len(used), -1))
    ax.legend()


def draw_stream_loss(evaluation: Evaluation, ax: Axes) -> None:
    course = evaluation.course or {}
    rows, shares = course["rows"], np.diff(course["rows"], prepend=0)
    for name, title, colour in ("constant", "running constant", ORANGE), ("loss", "model", BLUE):
        overall = np.cumsum(shares * course[name]) / rows
        ax.plot(
            rows, course[name], color=colour, alpha=0.35, linewidth=0.8, label=f"{title}, of late"
        )
        ax.plot(rows, overall, color=colour, linewidth=1.7, label=f"{title}, overall")
    ax.set(xlabel="Rows", ylabel="Error" if evaluation.log_loss is None else "Log loss")
    ax.set_ylim(0, min(ax.get_ylim()[1], 2 * course["constant"].max() + 0.01))
    ax.legend(fontsize="small")


def draw_stream_rate(evaluation: Evaluation, ax: Axes) -> None:
    course = evaluation.course or {}
    rows, seconds = (np.diff(course[name], prepend=0) for name in ("rows", "seconds"))
    ax.plot(course["rows"], rows / np.maximum(seconds, 1e-9), color=BLUE)
    ax.set(xlabel="Rows", ylabel="Rows a second", ylim=(0, None))


def draw_learning_curve(model: FittedPipeline, ax: Axes | None) -> Axes:
    passes, objective = learning_curve(model)
    if not passes:
        raise ValueError("There is no curve to draw: this model is not fitted by iteration.")
    ax = _axis_or_current(ax)
    ax.plot(passes, objective, "o-" if len(passes) <= 40 else "-", color=BLUE, markersize=4)
    ax.set(xlabel="Passes over the data", ylabel="Training objective")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if min(objective) > 0 and max(objective) > 30 * min(objective):
        ax.set_yscale("log")
    return ax


def learning_curve(model: FittedPipeline) -> tuple[list[float], list[float]]:
    history = getattr(model.uncalibrated, "history", ())
    steps = [step for step in history if step.get("objective") is not None]
    return [step["passes"] for step in steps], [step["objective"] for step in steps]


def draw_top_features(model: FittedPipeline, ax: Axes | None, label: object, n: int) -> Axes:
    features = top_features(model, n)
    if not features:
        raise ValueError("There are no bars to draw: this model has no weight for each feature.")
    is_first = len(features) == 2 and model.classifier.positive == 0
    label = list(features)[0 if is_first else -1] if label is None else label
    if label not in features:
        raise ValueError(f"The model has no class {label!r}. Choose one of its classes_.")
    ax = _axis_or_current(ax)
    names, weights = [f.name for f in features[label]], [f.effect for f in features[label]]
    ax.barh(range(len(names)), weights, color=[BLUE if w > 0 else ORANGE for w in weights])
    ax.set_yticks(range(len(names)), list(map(_label, names)))
    ax.set(xlabel="Effect on the score", title=_label(label), ylim=(len(names) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    return ax


def draw_term(term: Term, ax: Axes) -> None:
    """A curve with its 95% band, levels with their intervals, or a pair as a heat map."""
    if term.low is None or term.high is None:
        _heat_map(term, ax)
    elif term.x.dtype.kind == "U":
        shown = strongest_levels(term, _MOST_LEVELS)
        errors = (term.high - term.effect)[shown]
        ax.errorbar(
            term.effect[shown], range(len(shown)), xerr=errors, fmt="o", color=BLUE, markersize=4
        )
        ax.set_yticks(range(len(shown)), _tick_labels(term.x[shown]))
        ax.axvline(0, **_GUIDE)
        ax.set(xlabel="Effect on the score")
    else:
        x = term.x
        if x.dtype.kind == "M" or (len(x) > 2 and np.diff(x / 2).max() > _UNEVEN * np.ptp(x / 2)):
            x = np.arange(len(x))
            ticks = x[:: -(-len(x) // 6)]
            ax.set_xticks(ticks, _tick_labels(term.x[ticks]))
        ax.fill_between(x, term.low, term.high, color=BLUE, alpha=0.15, linewidth=0)
        ax.plot(x, term.effect, color=BLUE, linewidth=1.7)
        ax.axhline(0, **_GUIDE)
        ax.set(xlabel=_label(term.name), ylabel="Effect on the score")


def _heat_map(term: Term, ax: Axes) -> None:
    largest = max(np.abs(term.effect).max(), 1e-9)
    image = ax.imshow(
        term.effect, cmap="RdBu", vmin=-largest, vmax=largest, aspect="auto", origin="lower"
    )
    (first, second), (down, _, across) = term.x, term.name.partition(" & ")
    ax.set_yticks(range(len(first)), _tick_labels(first), fontsize=8)
    ax.set_xticks(range(len(second)), _tick_labels(second), fontsize=8, rotation=90)
    ax.set(ylabel=_label(down), xlabel=_label(across))
    ax.grid(False)
    ax.figure.colorbar(image, ax=ax)


def _tick_labels(x: Array) -> list[str]:
    return list(map(_label, point_labels(x)))
