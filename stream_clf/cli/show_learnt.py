"""What a model has learnt, as JSON data and as tables. Additive terms are drawn in characters."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_clf.cli.show_model import class_names
from stream_clf.display import MOST_LISTED, Table, json_data, note_unlisted
from stream_clf.kernels.rows import Array
from stream_clf.models import importance
from stream_clf.models.additive.fitted import Term
from stream_clf.models.importance import Feature, for_one_class, point_labels, strongest_levels
from stream_clf.models.linear.likelihood import FittedLikelihood
from stream_clf.models.linear.summary import Summary
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.wording import short_name

_MOST_SUMMARY_FEATURES = 2**20  # beyond this even naming the terms is slow
_HEIGHT, _WIDTH, _MOST_LEVELS, _BAR_WIDTH = 7, 60, 12, 31
_SHADES = "=", "-", ".", "+", "#"


def describe_learnt(model: FittedPipeline, top: int, everything: bool) -> dict[str, Any]:
    features, summary = importance.top_features(model, top), _summary_of(model, everything)
    learnt: dict[str, object] = {
        "top_features": features and {k: [f[:2] for f in found] for k, found in features.items()},
        "summary": summary and summary.to_dict(),
    }
    if terms := importance.ranked_terms(model):
        learnt["terms"] = list(map(_describe_term, terms))
    if inputs := importance.ranked_inputs(model):
        learnt["importances"] = inputs
    return dict(json_data(learnt))


def _describe_term(term: Term) -> dict[str, object]:
    axes = term.x if term.low is None else [term.x]
    points = [x.astype(str) if x.dtype.kind == "M" else x for x in axes]
    return {**vars(term), "x": points if term.low is None else points[0]}


def _summary_of(model: FittedPipeline, everything: bool) -> Summary | None:
    fitted = model.uncalibrated
    small_enough = everything or fitted.schema.n_features <= _MOST_SUMMARY_FEATURES
    return Summary.of(fitted) if isinstance(fitted, FittedLikelihood) and small_enough else None


def learnt_tables(model: FittedPipeline, top: int, everything: bool) -> Iterator[Table]:
    names, most = class_names(model), None if everything else top
    if features := importance.top_features(model, top):
        yield _features_table(features, names, everything)
    if terms := importance.ranked_terms(model):
        rows = [(short_name(t.name), f"{t.importance:.3f}") for t in terms[: most and 3 * most]]
        title = "Terms, by the standard deviation of their effect on the score"
        yield Table(title, rows=rows, notes=note_unlisted(len(terms) - len(rows), "term"))
        yield from _draw_terms(terms[:most], model.classifier.classes, names)
    if inputs := importance.ranked_inputs(model):
        rows = [(short_name(name), f"{share:.1%}") for name, share in inputs.items()][:most]
        title = "Columns, by their share of the variance of the trees"
        yield Table(title, rows=rows, notes=note_unlisted(len(inputs) - len(rows), "column"))
    if summary := _summary_of(model, everything):
        if len(summary.outcomes) == 1:
            summary = replace(summary, outcomes=names[-1:])
        if model.steps:
            note = "The terms are the columns as the feature steps leave them."
            summary = replace(summary, notes=[note, *summary.notes])
        yield from summary.tables(everything)


def _features_table(
    top: Mapping[object, list[Feature]], names: Sequence[str], everything: bool
) -> Table:
    title = "Features that most separate each class"
    favouring = [
        [(short_name(f.name), f"{f.effect:.3g}", f"{f.weight:.4g}") for f in found if f.effect > 0]
        for found in top.values()
    ]
    if len(names) == 2:
        header = [f"for {names[1]}", "effect", "weight", "", f"for {names[0]}", "effect", "weight"]
        pairs = itertools.zip_longest(*favouring, fillvalue=("", "", ""))
        return Table(title, header, [(*right, "", *left) for left, right in pairs], align="<>><<>>")
    listed = names if everything or len(names) <= MOST_LISTED else names[: MOST_LISTED // 2]
    rows = [
        (name, ", ".join(cells[0] for cells in features) or "-")
        for name, features in zip(listed, favouring, strict=False)
    ]
    return Table(title, rows=rows, notes=note_unlisted(len(names) - len(rows), "class"), align="<~")


def _draw_terms(terms: Sequence[Term], classes: Array, names: Sequence[str]) -> Iterator[Table]:
    for whole in terms:
        term, label = for_one_class(whole, classes)
        if not term.effect.size:
            continue
        title = f"{short_name(term.name)}, for {names[classes.tolist().index(label)]}"
        if term.low is None:
            yield _draw_heat_map(title, term)
        elif term.x.dtype.kind == "U":
            yield _draw_levels(title, term)
        else:
            yield _draw_curve(title, term)


def _tick_labels(x: Array) -> list[str]:
    return list(map(short_name, point_labels(x)))


def _draw_curve(title: str, term: Term) -> Table:
    """Knots are drawn evenly spaced, so a range of values is as wide as its share of the rows."""
    places, knots = np.linspace(0, len(term.x) - 1, _WIDTH), np.arange(len(term.x))
    lines = np.array([np.interp(places, knots, own) for own in (term.low, term.effect, term.high)])  # type: ignore[arg-type]
    levels = np.linspace(lines.max(), lines.min(), _HEIGHT)
    lowest, middle, highest = np.abs(lines[..., None] - levels).argmin(axis=-1)
    rows = np.arange(_HEIGHT)[:, None]
    marks = np.where(rows == middle, "*", np.where((highest <= rows) & (rows <= lowest), ".", " "))
    ticks = _tick_labels(term.x[places[:: _WIDTH // 5].round().astype(int)])
    drawn = [
        (f"{level:+.2f}", "|" + "".join(row)) for level, row in zip(levels, marks, strict=True)
    ]
    drawn.append(("", " " + "".join(tick.ljust(_WIDTH // 5) for tick in ticks)))
    notes = []
    if abs(term.missing) >= 0.005:
        notes.append(f"Where it is missing: {float(term.missing):+.2f}.")
    return Table(title, rows=drawn, notes=notes, align="><")


def _draw_levels(title: str, term: Term) -> Table:
    assert term.low is not None and term.high is not None
    shown = strongest_levels(term, _MOST_LEVELS)[::-1]
    largest = max(-term.low[shown].min(), term.high[shown].max(), 1e-9)
    places, rows = np.arange(_BAR_WIDTH) - _BAR_WIDTH // 2, []
    for level, name in zip(shown, _tick_labels(term.x[shown]), strict=True):
        ends = np.array([term.low[level], term.effect[level], term.high[level]])
        low, middle, high = np.round(ends / largest * places[-1])
        marks = np.select(
            [places == middle, (low <= places) & (places <= high), places == 0], [*"*.|"], " "
        )
        rows.append((name, f"{term.effect[level]:+.2f}", "".join(marks)))
    notes = []
    if len(term.x) > len(shown):
        notes.append(f"These are the strongest of {len(term.x):,} levels.")
    return Table(title, rows=rows, notes=notes, align="<><")


def _draw_heat_map(title: str, term: Term) -> Table:
    (first, second), largest = map(_tick_labels, term.x), max(np.abs(term.effect).max(), 1e-9)
    shades = np.take(_SHADES, np.round(2 * term.effect / largest).astype(int) + 2)
    rows = [(name, " ".join(row)) for name, row in zip(first, shades, strict=True)]
    key = f"Across: {', '.join(second)}. From = at {-largest:.2f} to # at {largest:+.2f}."
    return Table(title, rows=rows, notes=[key], align="><")
