"""The arrays that users hold, behind one interface: a shape, and pieces of given rows."""

import functools
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from stream_clf.engine.graph import Upstream
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr


@dataclass(frozen=True)
class Piece:
    """Some rows of a container: `read()` gives them, or else they are the value of a Dask key."""

    read: Callable[[], Any] | None = None
    key: Hashable | None = None
    shape: tuple[int, ...] = ()  # that the Dask array declares for the value

    def value(self, inputs: Iterator[Any]) -> Any:
        if self.read is not None:
            return self.read()
        block = next(inputs)
        if np.shape(block) != self.shape:  # Dask does not check, and kernels trust the width
            raise DataError(
                f"The block {self.key} of a Dask array has the shape {np.shape(block)}, and the "
                f"array declares {self.shape}. Correct its chunk sizes (chunks= of map_blocks)."
            )
        return block


@dataclass
class Container:
    """A NumPy array. Subclasses are the other things that rows can be cut from."""

    array: Any
    names: list[str] | None = None
    graph: Upstream = field(default_factory=Upstream)  # set by `cut`

    sparse = False
    in_memory = True  # pieces are views
    lazy = False  # results for these rows should be lazy too

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def cumulative_sizes(self, edges: Array) -> Array:
        """How many values are stored above each of these rows."""
        return edges * int(np.prod(self.shape[1:]))

    def edges(self, rows: int) -> Array:
        """Where to cut, for pieces of about this many rows."""
        return np.append(np.arange(0, self.shape[0], rows), self.shape[0])

    def cut(self, edges: Array) -> list[Piece]:
        return [Piece(self._reader(*bounds)) for bounds in pairwise(edges.tolist())]

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        return functools.partial(np.asarray, self.array[start:stop])


class _Scipy(Container):
    sparse = True

    def cumulative_sizes(self, edges: Array) -> Array:
        sizes: Array = self.array.indptr[edges].astype(np.int64)
        return sizes

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        matrix = self.array
        indptr = matrix.indptr[start : stop + 1]
        stored = slice(indptr[0], indptr[-1])
        views = matrix.data[stored], matrix.indices[stored], indptr - indptr[0]
        return functools.partial(Csr, *views, matrix.shape[1])


class _Memmap(Container):
    """Mapped pages count as resident, so each piece is a mapping of its own, dropped after use."""

    in_memory = False

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        root, view = _mapping_of(self.array), self.array[start:stop]
        assert root is not None
        offset = root.offset + view.ctypes.data - root.ctypes.data
        return functools.partial(np.memmap, root.filename, view.dtype, "r", offset, view.shape)


class _MixedFrame(Container):
    """Columns of several types, which become float64 a piece at a time."""

    in_memory = False

    @property
    def dtype(self) -> Any:
        return np.dtype(np.float64)

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        return functools.partial(self.array.iloc[start:stop].to_numpy, self.dtype, na_value=np.nan)


class _Sliced(Container):
    """A zarr array, or anything else that reads when it is sliced."""

    in_memory = False
    lazy = True

    def edges(self, rows: int) -> Array:
        stored = (getattr(self.array, "chunks", None) or (1,))[0]
        return super().edges(rows // stored * stored or rows)

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        return functools.partial(self.array.__getitem__, slice(start, stop))


class _CsrGroup(Container):
    """anndata's encoding: a group of `data`, `indices` and `indptr`."""

    sparse = True
    in_memory = False
    lazy = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.array.attrs["shape"]))

    @property
    def dtype(self) -> Any:
        return self.array["data"].dtype

    def cumulative_sizes(self, edges: Array) -> Array:
        return np.asarray(self.array["indptr"][edges], dtype=np.int64)

    def cut(self, edges: Array) -> list[Piece]:
        arrays = self.array["data"], self.array["indices"], self.array["indptr"]
        read = functools.partial(_read_csr, *arrays, self.shape[1])
        return [Piece(functools.partial(read, *bounds)) for bounds in pairwise(edges.tolist())]


def _read_csr(data: Any, indices: Any, indptr: Any, width: int, start: int, stop: int) -> Csr:
    pointers = indptr[start : stop + 1]
    stored = slice(int(pointers[0]), int(pointers[-1]))
    return Csr(data[stored], indices[stored], pointers - pointers[0], width)


class _Dask(Container):
    in_memory = False
    lazy = True

    def __init__(self, array: Any, names: list[str] | None = None) -> None:
        from dask.array.utils import meta_from_array

        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__(array, names)
        self.sparse = hasattr(meta_from_array(array), "tocsr")

    def cumulative_sizes(self, edges: Array) -> Array:
        if not self.sparse:
            return super().cumulative_sizes(edges)
        block = self.array.blocks[int(np.argmax(self.array.chunks[0]))].compute()
        sizes: Array = edges * (block.nnz // block.shape[0] + 1)  # an estimate
        return sizes

    def edges(self, rows: int) -> Array:
        edges: Array = np.unique(np.cumsum([0, *self.array.chunks[0]]))
        return edges

    def cut(self, edges: Array) -> list[Piece]:
        import dask

        sizes = tuple(np.diff(edges).tolist())
        array = self.array
        if tuple(filter(None, array.chunks[0])) == sizes:
            sizes = array.chunks[0]  # empty blocks are skipped below
        array = array.rechunk((sizes, *array.shape[1:]), method="tasks")
        [optimised] = dask.optimize(array)
        # Optimising drops the futures of a persisted array, as the scheduler knows their keys.
        distributed = sys.modules.get("distributed")
        futures = distributed.futures_of(self.array) if distributed else ()
        tasks = {future.key: future for future in futures} | dict(optimised.__dask_graph__())
        self.graph = Upstream(tasks.items(), [array])
        tail = (0,) * (array.ndim - 1)
        return [
            Piece(key=(array.name, n, *tail), shape=(size, *array.shape[1:]))
            for n, size in enumerate(sizes)
            if size
        ]


def container(array: Any, role: str) -> Container:
    """Wrap X, y or sample_weight, as `role` calls it in messages."""
    package = type(array).__module__.partition(".")[0]
    if isinstance(array, str | os.PathLike):
        raise DataError(f"{role} is a path. Open it first, with stream_clf.open_dataset.")
    if hasattr(array, "iloc") or (package == "dask" and hasattr(array, "to_dask_array")):
        return _frame(array, role)
    if hasattr(array, "__dask_graph__"):
        return _Dask(array)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(array):
        return _Scipy(array.tocsr()) if array.ndim == 2 else Container(array.toarray())
    if package in ("zarr", "h5py"):
        return _Sliced(array) if hasattr(array, "shape") else _csr_group(array, role)
    if _mapping_of(array) is not None:
        return _Memmap(array)
    if np.ma.is_masked(array):
        raise DataError(f"{role} has masked values. Fill them, or drop their rows.")
    try:
        return Container(np.asarray(array))
    except ValueError as error:
        raise DataError(f"{role} is not an array: {error}") from None


def _csr_group(group: Any, role: str) -> Container:
    if group.attrs.get("encoding-type") != "csr_matrix":
        raise DataError(
            f"{role} is a group whose encoding-type is not csr_matrix. Pass an array in it, or "
            "open a stream_clf store with stream_clf.open_dataset."
        )
    return _CsrGroup(group)


def _frame(frame: Any, role: str) -> Container:
    columns: Sequence[Any] = list(frame.columns) if frame.ndim == 2 else []
    names = list(columns) if columns and all(isinstance(c, str) for c in columns) else None
    mixed = role == "X" and bool(columns) and _is_mixed(frame)
    if hasattr(frame, "to_dask_array"):
        plain = frame.astype(np.float64) if mixed else frame
        # Not lengths=True, which miscounts the partitions of a Parquet read that Dask has fused.
        return _Dask(plain.to_dask_array(), names)
    return _MixedFrame(frame, names) if mixed else Container(frame.to_numpy(), names)


def _is_mixed(frame: Any) -> bool:
    """Whether the columns, which must be numeric, lack one NumPy type."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise DataError(
                f"Column {name!r} of X is {dtype}, not numeric. Encode the frame with "
                "stream_clf.open_dataset(frame, label=...), or for a fitted model with like=model."
            )
    return len(set(frame.dtypes)) > 1 or not isinstance(frame.dtypes.iloc[0], np.dtype)


def _mapping_of(array: Any) -> Any:
    """The memmap that an array is a contiguous view of, if its file can be mapped again."""
    if not isinstance(array, np.memmap) or not array.flags.c_contiguous:
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    shared = getattr(array, "mode", None) in ("r", "r+", "w+")
    return array if shared and array.filename and os.path.exists(array.filename) else None
