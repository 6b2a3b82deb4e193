"""Labels as users spell them, and as the positions in a sorted list of classes that chunks hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.spelling import meaning
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array

MAX_CLASSES = 100_000


def plain_labels(values: Sequence[object] | Array, offset: int = 0) -> Array:
    """A block of y as integers, whole floats, booleans or strings, with none missing."""
    labels = np.asarray(values)
    if labels.dtype.kind in "OT":
        labels = _from_objects(labels, offset)
    if labels.dtype.kind == "S":
        return labels.astype(str)
    is_float = labels.dtype.kind == "f"
    if is_float and not (whole := np.isfinite(labels) & (labels == labels.round())).all():
        row = int(np.argmin(whole))
        kind = "continuous" if np.isfinite(labels[row]) else "NaN or infinity"
        raise DataError(
            f"Unknown label type: {kind}. y holds {labels[row]} in row {offset + row} (counted "
            "from 0). Labels must be integers, booleans or strings."
        )
    if labels.dtype.kind not in "biufU":
        raise DataError(
            f"Unknown label type: {labels.dtype}. Labels must be integers, booleans or strings."
        )
    return labels


def _from_objects(labels: Array, offset: int) -> Array:
    items = labels.tolist()
    types = set(map(type, items))
    if all(issubclass(kind, str) for kind in types):
        return np.array(items, dtype=str)
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in types):
        return np.array(items)
    usual = str if any(issubclass(kind, str) for kind in types) else int | float | np.number
    row = next(row for row, item in enumerate(items) if not isinstance(item, usual))
    raise DataError(
        f"Unknown label type: y holds {items[row]!r} in row {offset + row} (counted from 0). "
        "Labels must be all strings or all numbers, with none missing."
    )


def distinct(labels: Array) -> Array:
    """The sorted distinct values of some plain labels."""
    if labels.dtype.kind in "biuf" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < 2 or ((labels == low) | (labels == high)).all():
            return np.unique(np.array([low, high], labels.dtype))
        if high - low < len(labels) and high < 2**62:  # counting is several times faster
            seen = np.bincount(labels.astype(np.int64, copy=False) - low)
            return (np.flatnonzero(seen) + low).astype(labels.dtype)
    return np.unique(labels)


def union(class_lists: Iterable[Array]) -> Array:
    """The sorted classes of several blocks, files or models."""
    classes: Array | None = None
    for more in filter(len, class_lists):
        if classes is not None and (classes.dtype.kind == "U") != (more.dtype.kind == "U"):
            raise DataError(
                f"Some labels are text and others are numbers: {listed(classes)} and "
                f"{listed(more)}. Spell them one way ({with_option_names('--label-map')})."
            )
        classes = np.unique(more) if classes is None else np.union1d(classes, more)
        if len(classes) > MAX_CLASSES:
            raise DataError(
                f"There are more than {MAX_CLASSES:,} distinct labels. Is the label column an id "
                "or a measurement? Choose the column that holds the classes "
                f"({with_option_names('--label')})."
            )
    return np.array([], dtype=np.int64) if classes is None else classes


def joined(classes: Array, more: Array) -> Array:
    """The sorted union, in which labels that both have keep the first's spelling."""
    return union([classes, more[positions(more, classes) < 0]])


def positions(labels: Sequence[object] | Array, classes: Array) -> Array:
    """Where each of a few labels stands in `classes`, or -1. Any spelling finds it."""
    exact = {label: position for position, label in enumerate(classes.tolist())}
    wanted = labels.tolist() if isinstance(labels, np.ndarray) else labels
    alike = {} if exact.keys() >= set(wanted) else {meaning(label): n for label, n in exact.items()}
    found = [exact.get(label, alike.get(meaning(label), -1)) for label in wanted]
    return np.array(found, dtype=np.int32)


def listed(labels: Sequence[object] | Array, most: int = 10) -> str:
    """Some labels, for a message."""
    shown = ", ".join(map(repr, np.asarray(labels[:most]).tolist()))
    return shown + (f" and {len(labels) - most:,} more" if len(labels) > most else "")


def recode(targets: Array, lookup: Array, n_classes: int) -> Array:
    """Targets against another class list, in which old class `c` stands at `lookup[c]`.

    Several old classes may become one, and -1 stands for none.
    """
    if targets.ndim == 1:
        codes: Array = lookup[targets]
        return codes
    indicator = np.zeros((len(targets), n_classes), np.uint8)
    rows, old = np.divmod(np.flatnonzero(targets.view(bool)), max(targets.shape[1], 1))
    kept = lookup[old] >= 0
    indicator[rows[kept], lookup[old[kept]]] = 1
    return indicator


@dataclass(frozen=True)
class Recode:
    """The step that applies `recode`."""

    lookup: Array
    n_classes: int

    def __call__(self, chunk: Chunk) -> Chunk:
        return replace(chunk, targets=recode(chunk.labels, self.lookup, self.n_classes))


def as_indicator(n_classes: int, targets: Array) -> Array:
    """One label a row as an indicator matrix."""
    indicator: Array = targets[:, None] == np.arange(n_classes)
    return indicator.view(np.uint8)
