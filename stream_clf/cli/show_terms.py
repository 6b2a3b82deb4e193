"""The terms of an additive model, drawn in characters."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream_clf.display import Table, note_unlisted
from stream_clf.kernels.rows import Array
from stream_clf.models.additive.fitted import Term
from stream_clf.models.importance import for_one_class, point_labels, strongest_levels
from stream_clf.wording import short_name

_HEIGHT, _WIDTH, _MOST_LEVELS, _BAR_WIDTH = 7, 60, 12, 31
_SHADES = "=", "-", ".", "+", "#"


def term_tables(
    terms: Sequence[Term], classes: Array, names: Sequence[str], n_drawn: int, everything: bool
) -> Iterator[Table]:
    listed = terms if everything else terms[: 3 * n_drawn]
    yield Table(
        "Terms, by the standard deviation of their effect on the score",
        rows=[(short_name(term.name), f"{term.importance:.3f}") for term in listed],
        notes=note_unlisted(len(terms) - len(listed), "term"),
    )
    for whole in terms if everything else terms[:n_drawn]:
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
