"""Plots of the terms of an additive model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.additive.fitted import Term
from stream_clf.models.importance import point_labels, strongest_levels
from stream_clf.report.plots import BLUE, GUIDE, plot_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LEVELS = 20
_UNEVEN = 0.5  # if one step between knots takes this share of the range, they are spaced evenly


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
        ax.axvline(0, **GUIDE)
        ax.set(xlabel="Effect on the score")
    else:
        x = term.x
        if x.dtype.kind == "M" or (len(x) > 2 and np.diff(x / 2).max() > _UNEVEN * np.ptp(x / 2)):
            x = np.arange(len(x))
            ticks = x[:: -(-len(x) // 6)]
            ax.set_xticks(ticks, _tick_labels(term.x[ticks]))
        ax.fill_between(x, term.low, term.high, color=BLUE, alpha=0.15, linewidth=0)
        ax.plot(x, term.effect, color=BLUE, linewidth=1.7)
        ax.axhline(0, **GUIDE)
        ax.set(xlabel=plot_label(term.name), ylabel="Effect on the score")


def _heat_map(term: Term, ax: Axes) -> None:
    largest = max(np.abs(term.effect).max(), 1e-9)
    image = ax.imshow(
        term.effect, cmap="RdBu", vmin=-largest, vmax=largest, aspect="auto", origin="lower"
    )
    (first, second), (down, _, across) = term.x, term.name.partition(" & ")
    ax.set_yticks(range(len(first)), _tick_labels(first), fontsize=8)
    ax.set_xticks(range(len(second)), _tick_labels(second), fontsize=8, rotation=90)
    ax.set(ylabel=plot_label(down), xlabel=plot_label(across))
    ax.grid(False)
    ax.figure.colorbar(image, ax=ax)


def _tick_labels(x: Array) -> list[str]:
    return list(map(plot_label, point_labels(x)))
