"""Labels as users spell them, and as the positions in a sorted list of classes that chunks hold."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.errors import DataError
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

MAX_CLASSES = 100_000
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
MAX_LABEL_LENGTH = 1000
_BOOLEANS = {"false": False, "true": True, "0": False, "1": True}


class LabelError(Exception):
    """The label at `position` of a list cannot be read. The caller knows its file and row."""

    def __init__(self, position: int, fault: str) -> None:
        super().__init__(fault)
        self.position = position


@dataclass(frozen=True)
class LabelParser:
    """How cells become labels: translated by `mapping`, then given the type `kind`.

    If labels are `optional`, a missing one is None. If they are `multilabel`, a cell lists them,
    and `separator` is the user's mark between them.
    """

    mapping: Mapping[str, str]
    missing: Sequence[str]
    kind: str = "text"
    optional: bool = False
    multilabel: bool = False
    separator: str | None = None

    def labels(self, cells: Sequence[str]) -> list[Any]:
        texts = [self._translated(position, cell) for position, cell in enumerate(cells)]
        labels = [None if text is None else typed(text, self.kind) for text in texts]
        for position, text in enumerate(texts):
            if text is not None and labels[position] is None:
                raise LabelError(
                    position,
                    f"the label {shown(text)} is new: those of the training data are {self.kind}s. "
                    "If it is another spelling of one, translate it with "
                    f"{with_option_names('--label-map OLD=NEW')}.",
                )
        return labels

    def _translated(self, position: int, text: str) -> str | None:
        if text in self.mapping:
            text = self.mapping[text]
        elif (number := whole_number(text)) is not None and str(number) in self.mapping:
            text = self.mapping[str(number)]
        elif not text or text in self.missing:
            if self.optional:
                return None
            fault = f"{shown(text)} marks a missing label" if text else "the label is missing"
            remedy = with_option_names("Fill it in, or leave out such rows with --skip-unlabelled.")
            if text:
                no_markers = either("--missing ''", "missing=''")
                remedy += (
                    f" If it is a class, train with {no_markers}, or name it with "
                    f"{with_option_names('--label-map OLD=NEW')}."
                )
            raise LabelError(position, f"{fault}. {remedy}")
        if len(text) > MAX_LABEL_LENGTH:
            fault = f"the label has over {MAX_LABEL_LENGTH:,} characters. Check --label."
            raise LabelError(position, with_option_names(fault))
        return text


def combined_map(kept: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A recipe's label map with the user's, whose results the recipe may translate further."""
    new = {str(old).strip(): str(label).strip() for old, label in given.items()}
    further = {old: kept.get(to, to) for old, to in new.items()}
    # A map that is given again, such as a swap of two labels, must not be applied twice.
    further = {old: to for old, to in further.items() if kept.get(old, to) == to}
    return {**kept, **new, **further}


def typed(text: str, kind: str) -> str | int | None:
    """A label as "text", "integer" or "boolean", or None if it is not of that type."""
    if kind == "text":
        return text
    return whole_number(text) if kind == "integer" else _BOOLEANS.get(text.lower())


def whole_number(text: str) -> int | None:
    """The value of 3, +3, 3.0 or 3e0, if it is whole and fits int64."""
    if re.fullmatch(r"[+-]?\d{1,19}", text, re.ASCII):
        return int(text) if abs(int(text)) < 2**63 else None
    if re.fullmatch(NUMBER, text, re.ASCII) and (value := float(text)).is_integer():
        return int(value) if abs(value) <= 2**53 else None
    return None


def meaning(label: object) -> object:
    """What all spellings of a label share: 1 for 1.0, "1" and "+1", and True for "TRUE".

    Codes such as 007 mean only themselves.
    """
    if not isinstance(label, str) or is_code(label):
        return label
    number = whole_number(label)
    return _BOOLEANS.get(label.lower(), label) if number is None else number


def places_of(labels: Iterable[object], names: Iterable[object]) -> list[int] | None:
    """Where each label stands among the names of some columns, if those are just the labels."""
    wanted, found = list(map(str, labels)), list(map(str, names))
    places = {name: place for place, name in enumerate(found)}
    is_same = len(wanted) == len(found) == len(places) > 0 and places.keys() == set(wanted)
    return [places[label] for label in wanted] if is_same else None


def is_code(text: str) -> bool:
    return re.match(r"0\d", text) is not None


def label_type(labels: Sequence[str], typed_boolean: bool) -> str:
    """Codes such as 007 stay text, so that predictions keep their zeros."""
    if typed_boolean and set(labels) <= {"False", "True"}:
        return "boolean"
    whole = all(whole_number(text) is not None and not is_code(text) for text in labels)
    return "integer" if whole else "text"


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
            raise too_many_classes("There are")
    return np.array([], dtype=np.int64) if classes is None else classes


def too_many_classes(subject: str) -> DataError:
    return DataError(
        f"{subject} more than {MAX_CLASSES:,} distinct labels. Is the label column an id or a "
        f"measurement? Choose the column that holds the classes ({with_option_names('--label')})."
    )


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
