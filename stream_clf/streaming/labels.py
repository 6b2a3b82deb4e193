"""The labels of a stream, as positions in the classes of its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_clf.data.labels.classes import label_type, listed, plain_labels, positions, typed, union
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array

MOST_CLASSES = 1000  # that a stream may grow to
UNLABELLED, NEW = -1, -2


def declared_classes(given: Sequence[object], found: Array, kind: str | None) -> Array:
    """The `given` classes, converted to the type of the stream's labels (`kind`, in a table)."""
    labels = plain_labels(given).reshape(-1)
    texts = list(map(str, labels.tolist()))
    if kind is None and labels.dtype.kind == "U":
        kind = label_type(texts, False) if found.dtype.kind != "U" else "text"
    if kind is not None:
        suffix = ".0" if labels.dtype.kind == "f" else ""
        known = [typed(text.removesuffix(suffix), kind) for text in texts]
        if None in known:
            raise DataError(
                f"The class {texts[known.index(None)]!r} is declared, but the labels are {kind}s. "
                "Spell it as they are, or translate them with "
                f"{with_option_names('--label-map OLD=NEW')}."
            )
        labels = np.array(known)
    return union([labels])


@dataclass(frozen=True)
class Labelling:
    """`view` is a `Schema.label_view`. If `closed` is set, a new label is an error."""

    view: Mapping[str, object]
    closed: str | None  # the advice in its message
    column: str | None

    def targets(self, found: Array | None, codes: Array | None, classes: Array) -> Array | None:
        """Each row's position in `classes`, `UNLABELLED` or `NEW`. `codes` index `found`."""
        if found is None or codes is None:
            return None
        if "positive" in self.view:
            position = positions([self.view["positive"]], found)
            lookup = (np.arange(len(found)) == position).astype(np.int32)
        else:
            lookup = positions(found, classes)
            lookup[lookup < 0] = NEW
        if "only" in self.view:
            lookup[positions(found, np.array(self.view["only"])) < 0] = UNLABELLED
        targets: Array = np.append(lookup, np.int32(UNLABELLED))[codes]
        return targets

    def refusal(self, label: Array, classes: Array) -> str | None:
        """Why a new label cannot become a class."""
        remedy = self.closed
        if label.tolist() == [self.column]:
            remedy = "If the line repeats the header, remove it, or name the files one by one."
        if remedy is None and len(classes) >= MOST_CLASSES:
            remedy = f"A stream may grow to {MOST_CLASSES:,}. Check {with_option_names('--label')}."
        return (
            remedy
            and f"the label {listed(label)} is not among the classes {listed(classes)}. {remedy}"
        )
