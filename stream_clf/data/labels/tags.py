"""A y that holds a list of tags for each row."""

from collections.abc import Set
from typing import Any

import numpy as np

from stream_clf.data.labels.classes import plain_labels
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array


def are_tag_lists(y: Any) -> bool:
    """Lists of one length are a matrix, unless they are empty or hold several strings."""
    kind = str(getattr(y, "dtype", getattr(y, "type", ""))).lower()
    if kind.startswith(("list", "large_list")):  # of Arrow or polars
        return not hasattr(y, "dask")
    is_column = getattr(y, "ndim", 0) == 1 and y.dtype == object and not hasattr(y, "dask")
    if not (isinstance(y, list | tuple) or is_column) or not len(y):
        return False
    first = next(iter(y))
    if not isinstance(first, list | tuple | Set | np.ndarray):
        return False
    if is_column or isinstance(first, Set):
        return True
    try:
        matrix = np.asarray(y)
    except ValueError:
        return True
    return bool(not matrix.size or (matrix.dtype.kind == "U" and matrix.shape[1] > 1))


def tag_indicator(y: Any) -> tuple[Any, Array]:
    """A sparse indicator matrix, and the sorted tags of its columns."""
    import pyarrow as pa
    from scipy.sparse import csr_array

    try:
        lists = pa.array(y.to_arrow() if hasattr(y, "to_arrow") else y)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(
            f"y must hold a list for each row, of all strings or all integers: {error}."
        ) from None
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.combine_chunks()
    if lists.null_count:
        row = lists.is_null().index(True).as_py()
        raise DataError(f"Row {row} (counted from 0) of y is missing. For no tags, pass [].")
    listed = plain_labels(lists.flatten().to_numpy(zero_copy_only=False))
    tags, columns = np.unique(listed, return_inverse=True)
    if len(tags) < 2:
        raise DataError("y has fewer than two distinct tags. Pass True or False for each row.")
    starts = np.append(0, lists.value_lengths().to_numpy().cumsum())  # it may be a slice
    entries = np.ones(len(columns), bool), columns, starts
    return csr_array(entries, shape=(len(lists), len(tags))), tags
