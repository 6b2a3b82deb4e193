"""`label_map` for labels that are already parsed: those of numeric formats and of stores."""

import functools
from collections.abc import Mapping

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import (
    Recode,
    distinct,
    is_code,
    plain_labels,
    recode,
    whole_number,
)
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array


def encoded(labels: Array, label_map: Mapping[str, str]) -> tuple[Array, Array]:
    """The targets for integer, boolean or text labels, and the classes that they index."""
    found = distinct(labels)
    classes, lookup = _translated(found, label_map)
    return lookup[found.searchsorted(labels)], classes


def encoded_file(
    block: Array, label_map: Mapping[str, str], name: str, start: int
) -> tuple[Array, Array]:
    """Like `encoded`, for the rows from `start` on of a file: a column or an indicator matrix."""
    if block.shape[1] > 1:
        if block.dtype.kind in "SU" or not ((block == 0) | (block == 1)).all():
            raise DataError(
                f"{name} has {block.shape[1]:,} columns, so it must be an indicator matrix, but it "
                "holds more than 0 and 1. Save one label a row."
            )
        classes, lookup = _translated(np.arange(block.shape[1]), label_map)
        return recode(block.astype(np.uint8), lookup, len(classes)), classes
    try:
        if block.dtype.kind == "U":
            block.tobytes().decode("utf-32-le")  # NumPy does not check what it is given
        elif block.dtype.kind == "S":
            block = np.strings.decode(block, "utf-8")
        labels = plain_labels(block[:, 0], start)
    except UnicodeError as error:
        raise DataError(f"{name} holds labels that are not text ({error}).") from None
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    if labels.dtype.kind == "f":
        if np.abs(labels).max() >= 2**53:
            raise DataError(f"{name} holds labels above 2^53. Number the classes from 0.")
        labels = labels.astype(np.int64)
    return encoded(labels, label_map)


def _translated(labels: Array, label_map: Mapping[str, str]) -> tuple[Array, Array]:
    """The sorted new labels, and where each of some distinct old ones stands among them.

    Numbers stay numbers unless the map holds a new label that is not one. That depends on the
    map alone, so that all parts of a file agree.
    """
    if not label_map:
        return labels, np.arange(len(labels), dtype=np.int32)
    plain = functools.partial(_plain, keeps_codes=labels.dtype.kind == "U")
    mapping = {plain(old): plain(new) for old, new in label_map.items()}
    new = [mapping.get(label, label) for label in map(plain, labels.tolist())]
    numeric = all(isinstance(label, int) for label in (*mapping.values(), *new))
    classes, lookup = np.unique(np.array(new, np.int64 if numeric else str), return_inverse=True)
    return classes, lookup.astype(np.int32)


def _plain(label: object, keeps_codes: bool) -> int | str:
    """One spelling for 1, 1.0, "1" and "+1". Among text labels, 007 is not 7."""
    text = str(label)
    number = whole_number(text)
    return text if number is None or (keeps_codes and is_code(text)) else number


def relabelled(data: Dataset, label_map: Mapping[str, str]) -> Dataset:
    classes, lookup = _translated(data.schema.labels, label_map)
    return data.then(Recode(lookup, len(classes)), classes=classes)
