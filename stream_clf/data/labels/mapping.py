"""`label_map` for labels that are already parsed: those of numeric formats and of stores."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import Recode
from stream_clf.kernels.rows import Array

_INTEGER = re.compile(r"([-+]?\d{1,18})(?:\.0*)?")


def translated(labels: Array, label_map: Mapping[Any, Any]) -> tuple[Array, Array]:
    """The sorted new labels, and where each of some distinct old ones stands among them.

    Numbers stay numbers unless the map holds a new label that is not one. That depends on the
    map alone, so that all parts of a file agree.
    """
    if not label_map:
        return labels, np.arange(len(labels), dtype=np.int32)
    mapping = {_plain(old): _plain(new) for old, new in label_map.items()}
    new = [mapping.get(label, label) for label in map(_plain, labels.tolist())]
    numeric = all(isinstance(label, int) for label in (*mapping.values(), *new))
    classes, lookup = np.unique(np.array(new, np.int64 if numeric else str), return_inverse=True)
    return classes, lookup.astype(np.int32)


def _plain(label: Any) -> int | str:
    """One spelling for 1, 1.0, "1" and "+1"."""
    return int(match[1]) if (match := _INTEGER.fullmatch(str(label))) else str(label)


def relabelled(data: Dataset, label_map: Mapping[Any, Any]) -> Dataset:
    classes, lookup = translated(data.schema.labels, label_map)
    return data.then(Recode(lookup, len(classes)), classes=classes)
