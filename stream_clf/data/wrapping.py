"""Choosing the container for each of a user's arguments."""

import itertools
import os
import sys
from typing import Any

import numpy as np

from stream_clf.data.containers import (
    Container,
    CsrGroup,
    DaskArray,
    Memmap,
    ScipyMatrix,
    SlicedArray,
    XarrayArray,
    mapping_of,
    unmasked,
)
from stream_clf.data.dask_frames import arrays_of_frames, is_dask_frame
from stream_clf.data.frames import (
    MixedFrame,
    arrow_frame,
    check_same_order,
    column_names,
    is_frame,
    is_in_memory,
    is_mixed,
    is_pandas,
    text_names,
)
from stream_clf.engine.zipping import shuffles_of
from stream_clf.errors import DataError


def containers(**arrays: Any) -> dict[str, Container]:
    """Wrap the arguments that belong together, by their names in messages."""
    check_same_order(**arrays)
    frames = {role: frame for role, frame in arrays.items() if is_dask_frame(frame)}
    plain = [
        frame.astype(np.float64) if is_mixed(frame, role) else frame
        for role, frame in frames.items()
    ]
    given = {
        role: DaskArray(array, role, column_names(frames[role]))
        for role, array in zip(frames, arrays_of_frames(plain), strict=True)
    } | {role: _container(array, role) for role, array in arrays.items() if role not in frames}
    _check_one_order({role: column.array for role, column in given.items() if column.shape})
    return given


def _check_one_order(arrays: dict[str, object]) -> None:
    """Each run of a Dask shuffle has its own order of rows, so arrays share one or have none."""
    if len(arrays) < 2:
        return
    shuffles = {role: shuffles_of(array) for role, array in arrays.items()}
    for role, other in itertools.permutations(shuffles, 2):
        if shuffles[role] and shuffles[role].isdisjoint(shuffles[other]):
            raise DataError(
                f"{role} comes from a Dask shuffle or merge, whose order of rows may change from "
                f"run to run, and {other} does not share that run. Pass both as columns of the "
                "Dask frame itself, or persist the frame first."
            )


def _container(array: Any, role: str) -> Container:
    package = type(array).__module__.partition(".")[0]
    if isinstance(array, str) and role != "X":
        raise DataError(
            f"{role} is a path or a column's name. Pass the values, or name the column when you "
            "read the table with stream_clf.open_dataset."
        )
    if isinstance(array, str | os.PathLike):
        raise DataError(
            f"{role} is a path. Open it first, with stream_clf.open_dataset. Pass one text as [X]."
        )
    if role == "X" and isinstance(array, dict) and package != "scipy":  # whose DOK matrix is one
        raise DataError("X is a dict. Pass one row as [X], or columns as pandas.DataFrame(X).")
    if is_pandas(array):
        if is_mixed(array, role):
            return MixedFrame(array, column_names(array))
        return Container(array.to_numpy(), column_names(array))
    if is_frame(array) and not is_in_memory(array):
        raise DataError(
            f"{role} is a query, or a list or an iterator of rows or frames. Read it with "
            "stream_clf.open_dataset or convert, and name the column of the labels with label=."
        )
    if role == "X" and is_frame(array):
        return arrow_frame(array)
    if package == "xarray":
        return _data_array(array, role)
    if hasattr(array, "__dask_graph__"):
        return DaskArray(array, role)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(array):
        return ScipyMatrix(array.tocsr()) if array.ndim == 2 else Container(array.toarray())
    if package in ("zarr", "h5py"):
        return SlicedArray(array) if hasattr(array, "shape") else _csr_group(array, role)
    if mapping_of(array) is not None:
        return Memmap(array)
    plain = unmasked(array, role)
    try:
        return Container(np.asarray(plain))
    except ValueError as error:
        raise DataError(f"{role} is not an array: {error}") from None


def _data_array(array: Any, role: str) -> Container:
    if not hasattr(array, "shape"):
        raise DataError(f"{role} holds several xarray variables. Pass one, or use to_dataarray.")
    index = getattr(array, "indexes", {}).get(array.dims[1]) if array.ndim == 2 else None
    names = None if index is None else text_names(index)
    return XarrayArray(array, names) if array.chunks is None else DaskArray(array.data, role, names)


def _csr_group(group: Any, role: str) -> Container:
    if group.attrs.get("encoding-type") != "csr_matrix":
        raise DataError(
            f"{role} is a group whose encoding-type is not csr_matrix. Pass an array in it, or "
            "open a stream_clf store with stream_clf.open_dataset."
        )
    return CsrGroup(group)
