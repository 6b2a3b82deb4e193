"""Checks of the labels, scores, weights and loss matrices that users hand to metrics."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.arguments import check_choice
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

Scale: TypeAlias = Literal["margin", "probability"]


def read_only(values: Array | None, dtype: Any = np.float64) -> Array:
    """An array in the one form that the counting kernels are compiled for. None has no items."""
    view = np.ascontiguousarray(() if values is None else values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def check_scale(scale: str) -> None:
    check_choice("scale", scale, get_args(Scale))


def _column(values: ArrayLike, role: str, n_rows: int | None) -> Array:
    if np.ma.is_masked(values):
        raise DataError(f"{role} has masked values. Fill them, or drop their rows.")
    column = np.asarray(values)
    if column.ndim != 1:
        raise DataError(f"{role} must hold one value a row, and its shape is {column.shape}.")
    if n_rows is not None and len(column) != n_rows:
        raise DataError(
            f"y_true has {n_rows:,} rows and {role} has {len(column):,}. Pass one of each a row."
        )
    return column


def label_column(values: ArrayLike, role: str, n_rows: int | None = None) -> Array:
    """Numbers or strings, with none missing."""
    labels = _column(values, role, n_rows)
    if labels.dtype.kind in "OT":
        items = labels.tolist()
        if len({issubclass(kind, str) for kind in set(map(type, items))}) < 2:
            labels = np.array(items)
    if labels.dtype.kind == "S":
        return labels.astype(str)
    if labels.dtype.kind not in "biufU" or np.isnan(_least(labels)):
        raise DataError(
            f"{role} has missing labels, or labels of mixed kinds. They must be all strings or "
            "all numbers."
        )
    return labels


def _least(values: Array) -> float:
    """NaN if any value is. Unlike `isnan` it needs no array of the same length."""
    return float(values.min(initial=np.inf)) if values.dtype.kind == "f" else 0.0


def _numbers(values: Array, role: str) -> Array:
    if values.dtype.kind not in "biuf":
        raise DataError(f"{role} must be real numbers, not {values.dtype}. Convert them to float.")
    return values


def score_column(values: ArrayLike, scale: Scale, n_rows: int) -> Array:
    return checked_scores(_column(values, "scores", n_rows), scale)


def checked_scores(scores: Array, scale: Scale, offset: int = 0) -> Array:
    """Scores may be infinite, but not NaN. `offset` is the number of the first row."""
    if np.isnan(_least(_numbers(scores, "scores"))):
        raise DataError(
            f"The score of row {offset + np.argwhere(np.isnan(scores))[0, 0]} (counted from 0) is "
            "NaN, which has no rank. Replace it or drop the row."
        )
    if scale == "probability" and scores.size and not 0 <= scores.min() <= scores.max() <= 1:
        place = tuple(np.argwhere((scores < 0) | (scores > 1))[0])
        raise DataError(
            f"The score of row {offset + place[0]} (counted from 0) is {scores[place]}, which is "
            "not a probability. Use scale='margin' for such scores."
        )
    return scores


def weight_column(values: ArrayLike | None, n_rows: int, offset: int = 0) -> Array | None:
    if values is None:
        return None
    weights = _numbers(_column(values, "sample_weight", n_rows), "sample_weight")
    if n_rows and not 0 <= weights.min() <= weights.max() < np.inf:
        row = int(np.argmin(np.isfinite(weights) & (weights >= 0)))
        raise DataError(
            f"The weight of row {offset + row} (counted from 0) is {weights[row]}. Weights must "
            "be finite and not negative."
        )
    return weights


def loss_array(loss_matrix: ArrayLike, n_classes: int) -> Array:
    """A copy of the matrix, in float64."""
    wanted = (
        f"loss_matrix must be {n_classes} x {n_classes} finite numbers, with a row for each true "
        "class and a column for each decision"
    )
    try:
        losses = np.array(loss_matrix, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}.") from None
    if losses.shape != (n_classes, n_classes):
        raise ValueError(f"{wanted}, and its shape is {losses.shape}.")
    if not np.isfinite(losses).all():
        raise ValueError(f"{wanted}. Use a large number for a decision that must not happen.")
    return losses
