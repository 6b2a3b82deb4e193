"""The terms of an additive model, drawn in characters."""

from collections.abc import Sequence

import numpy as np

from stream_clf.cli import terminal
from stream_clf.kernels.rows import Array
from stream_clf.models.additive.fitted import Term
from stream_clf.models.importance import for_one_class, point_labels

_HEIGHT, _WIDTH, _MOST_LEVELS, _BAR_WIDTH = 7, 60, 12, 31
_SHADES = "=", "-", ".", "+", "#"


def show_terms(
    terms: Sequence[Term], classes: Array, names: Sequence[str], n_drawn: int, everything: bool
) -> None:
    listed = terms if everything else terms[: 3 * n_drawn]
    terminal.heading("Terms, by the standard deviation of their effect on the score")
    terminal.table(None, [(terminal.name(term.name), f"{term.importance:.3f}") for term in listed])
    terminal.remainder(len(terms) - len(listed), "term")
    for whole in terms if everything else terms[:n_drawn]:
        term, label = for_one_class(whole, classes)
        if term.effect.size:
            terminal.heading(
                f"{terminal.name(term.name)}, for {names[classes.tolist().index(label)]}"
            )
            if term.low is None:
                _heat_map(term)
            elif term.x.dtype.kind == "U":
                _levels(term)
            else:
                _curve(term)


def _tick_labels(x: Array) -> list[str]:
    return list(map(terminal.name, point_labels(x)))


def _curve(term: Term) -> None:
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
    terminal.table(None, [*drawn, ("", " " + "".join(t.ljust(_WIDTH // 5) for t in ticks))], "><")
    if abs(term.missing) >= 0.005:
        terminal.paragraph(f"Where it is missing: {float(term.missing):+.2f}.")


def _levels(term: Term) -> None:
    assert term.low is not None and term.high is not None
    shown = np.argsort(-np.abs(term.effect))[:_MOST_LEVELS]
    shown = shown[np.argsort(-term.effect[shown])]
    largest = max(-term.low[shown].min(), term.high[shown].max(), 1e-9)
    places, rows = np.arange(_BAR_WIDTH) - _BAR_WIDTH // 2, []
    for level, name in zip(shown, _tick_labels(term.x[shown]), strict=True):
        ends = np.array([term.low[level], term.effect[level], term.high[level]])
        low, middle, high = np.round(ends / largest * places[-1])
        marks = np.select(
            [places == middle, (low <= places) & (places <= high), places == 0], [*"*.|"], " "
        )
        rows.append((name, f"{term.effect[level]:+.2f}", "".join(marks)))
    terminal.table(None, rows, "<><")
    if len(term.x) > len(shown):
        terminal.paragraph(f"These are the strongest of {len(term.x):,} levels.")


def _heat_map(term: Term) -> None:
    (first, second), largest = map(_tick_labels, term.x), max(np.abs(term.effect).max(), 1e-9)
    shades = np.take(_SHADES, np.round(2 * term.effect / largest).astype(int) + 2)
    terminal.table(
        None, [(name, " ".join(row)) for name, row in zip(first, shades, strict=True)], "><"
    )
    terminal.paragraph(
        f"Across: {', '.join(second)}. From = at {-largest:.2f} to # at {largest:+.2f}."
    )
