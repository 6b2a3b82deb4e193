"""The arrays that users hold, behind one interface: a shape, and pieces of given rows."""

import functools
import itertools
import os
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from stream_clf.data import frames
from stream_clf.data.dask_frames import arrays_of_frames
from stream_clf.data.row_order import check_pairs, fingerprint, sort_rows, unordered_error
from stream_clf.engine.graph import Upstream
from stream_clf.engine.zipping import zip_blocks
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr

# Gives some rows of a container. That of a Dask array takes their block, and checks it.
Piece: TypeAlias = Callable[..., object]

_ARROW_FLOAT32 = {"bool", "int8", "uint8", "int16", "uint16", "halffloat", "float"}  # lossless


@dataclass(frozen=True)
class Pieces:
    """The same rows of several containers. `inputs` has the Dask key of their blocks, if any."""

    pieces: Sequence[Piece | None]
    inputs: tuple[Hashable, ...]
    unordered: bool

    def values(self, inputs: Sequence[Any]) -> list[Any]:
        blocks = itertools.chain(*inputs)
        values = [
            piece(next(blocks)) if isinstance(piece, _DaskBlock) else piece and piece()
            for piece in self.pieces
        ]
        return sort_rows(values) if self.unordered else values


def _cut_view(array: Any, rows: slice) -> Piece:
    return functools.partial(np.asarray, array[rows])


def _cut_later(array: Any, rows: slice) -> Piece:
    """For a zarr array, or anything else that reads when it is sliced."""
    return functools.partial(array.__getitem__, rows)


def _cut_memmap(array: Array, rows: slice) -> Piece:
    """Mapped pages count as resident, so each piece is a mapping of its own, dropped after use."""
    root, view = _mapping_of(array), array[rows]
    offset = root.offset + view.ctypes.data - root.ctypes.data
    return functools.partial(np.memmap, root.filename, view.dtype, "r", offset, view.shape)


def _cut_mixed_frame(frame: Any, rows: slice) -> Piece:
    return functools.partial(frame.iloc[rows].to_numpy, np.float64, na_value=np.nan)


def _cut_csr(matrix: Any, rows: slice) -> Piece:
    return functools.partial(Csr, *_read_csr(matrix, rows))


def _cut_csr_later(matrix: Any, rows: slice) -> Piece:
    return functools.partial(_read_csr, matrix, rows)


def _read_csr(matrix: Any, rows: slice) -> Csr:
    pointers = matrix.indptr[rows.start : rows.stop + 1]
    stored = slice(int(pointers[0]), int(pointers[-1]))
    return Csr(matrix.data[stored], matrix.indices[stored], pointers - pointers[0], matrix.shape[1])


class _ArrowRows:
    """Rows of an Arrow table, whose columns are put side by side when they are used."""

    def __init__(self, dtype: str, table: Any, rows: slice) -> None:
        self.dtype, self.table = dtype, table[rows]

    def __call__(self) -> Array:
        """A null becomes NaN, which the checks of a chunk then locate."""
        columns = [column.cast(self.dtype, safe=False) for column in self.table.columns]
        return np.column_stack([column.to_numpy() for column in columns])

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial, (np.asarray, self())  # Arrow would pickle whole columns


@dataclass
class Container:
    """An array, and how to `cut` rows from it. A frame's pieces have the type `frame_dtype`."""

    array: Any
    names: list[str] | None = None
    cut: Callable[[Any, slice], Piece] = _cut_view
    frame_dtype: str | None = None
    sparse: bool = False
    in_memory: bool = False  # pieces are views
    lazy: bool = False  # results for these rows should be lazy too
    unordered: bool = False  # each run of it may order the rows of a piece anew

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(self.frame_dtype or self.array.dtype)

    def cumulative_sizes(self, edges: Array) -> Array:
        """How many values are stored above each of these rows."""
        if self.sparse:
            return np.asarray(self.array.indptr[edges], np.int64)
        return edges * int(np.prod(self.shape[1:]))

    def edges(self, rows: int) -> Array:
        """Where to cut, for pieces of about this many rows. Stored chunks stay whole."""
        chunks = getattr(self.array, "chunks", None) if self.lazy else None
        stored = chunks[0] if chunks else 1
        return self.requested_edges(rows // stored * stored or rows)

    def requested_edges(self, rows: int) -> Array:
        """Where to cut, for a user who asks for chunks of this many rows."""
        return np.append(np.arange(0, self.shape[0], rows), self.shape[0])

    def piece(self, start: int, stop: int) -> Piece:
        return self.cut(self.array, slice(start, stop))


class DaskArray(Container):
    def __init__(self, array: Any, role: str, names: list[str] | None = None) -> None:
        from dask.array.utils import meta_from_array

        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__(array, names, lazy=True)
        self.role, self.sparse = role, hasattr(meta_from_array(array), "tocsr")
        self.fingerprints: dict[tuple[int, int], int] = {}  # of the rows that were read already

    def cumulative_sizes(self, edges: Array) -> Array:
        if not self.sparse:
            return super().cumulative_sizes(edges)
        block = self.array.blocks[int(np.argmax(self.array.chunks[0]))].compute()
        sizes: Array = edges * (block.nnz // block.shape[0] + 1)  # an estimate
        return sizes

    def edges(self, rows: int) -> Array:
        edges: Array = np.unique(np.cumsum([0, *self.array.chunks[0]]))
        return edges

    def requested_edges(self, rows: int) -> Array:
        """Blocks are joined but never cut, as two runs of a block may differ in their order."""
        own = self.edges(rows)
        return np.unique(own[own.searchsorted(super().requested_edges(rows))])

    def piece(self, start: int, stop: int) -> Piece:
        known = None if self.unordered else self.fingerprints.get((start, stop))
        return _DaskBlock((stop - start, *self.shape[1:]), self.role, known)

    def rechunked(self, edges: Array) -> Any:
        sizes = tuple(np.diff(edges).tolist())
        if tuple(filter(None, self.array.chunks[0])) == sizes:
            sizes = self.array.chunks[0]  # with its empty blocks
        return self.array.rechunk((sizes, *self.shape[1:]), method="tasks")


@dataclass(frozen=True)
class _DaskBlock:
    shape: tuple[int, ...]  # that the Dask array declares for it
    role: str
    fingerprint: int | None

    def __call__(self, block: Array) -> object:
        if np.shape(block) != self.shape:  # Dask does not check, and kernels trust the width
            raise DataError(
                f"A Dask block of {self.role} has the shape {np.shape(block)}, and the array "
                f"declares {self.shape}. Correct its chunk sizes (chunks= of map_blocks)."
            )
        if self.fingerprint is not None and self.fingerprint != fingerprint(block):
            raise unordered_error(self.role, ". Give it a fixed order")
        return _unmasked(block, self.role)


def cut_together(
    columns: Sequence[Container | None], edges: Array
) -> tuple[list[Pieces], Upstream]:
    """The pieces of each chunk, and the Dask tasks that they need."""
    arrays = [column.rechunked(edges) for column in columns if isinstance(column, DaskArray)]
    keys, graph = zip_blocks(arrays) if arrays else ([], Upstream())
    unordered = any(column and column.unordered for column in columns)
    cuts = []
    for number, run in enumerate(itertools.pairwise(edges.tolist())):
        pieces = [column.piece(*run) if column else None for column in columns]
        cuts.append(Pieces(pieces, (keys[number],) if keys else (), unordered))
    return cuts, graph


def containers(**arrays: Any) -> dict[str, Container]:
    """Wrap the arguments that belong together, by their names in messages."""
    frames.check_same_order(**arrays)
    lazy = {role: frame for role, frame in arrays.items() if frames.is_dask_frame(frame)}
    plain = [own.astype(np.float64) if _is_mixed(own, role) else own for role, own in lazy.items()]
    given: dict[str, Container] = {
        role: DaskArray(array, role, _column_names(lazy[role]))
        for role, array in zip(lazy, arrays_of_frames(plain), strict=True)
    }
    given |= {role: _container(array, role) for role, array in arrays.items() if role not in lazy}
    paired = {role: column.array for role, column in given.items() if column.shape}
    # Unequal lengths are for the caller to report.
    if len(paired) > 1 and len({given[role].shape[0] for role in paired}) == 1:
        unordered = check_pairs(paired)
        for role in paired:
            given[role].unordered = unordered
    return given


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
    if frames.is_pandas(array):
        if _is_mixed(array, role):
            return Container(array, _column_names(array), _cut_mixed_frame, "float64")
        return Container(array.to_numpy(), _column_names(array), in_memory=True)
    if frames.is_frame(array) and not frames.is_in_memory(array):
        raise DataError(
            f"{role} is a query, or a list or an iterator of rows or frames. Read it with "
            "stream_clf.open_dataset or convert, and name the column of the labels with label=."
        )
    if role == "X" and frames.is_frame(array):
        return _arrow_frame(array)
    if package == "xarray":
        return _data_array(array, role)
    if hasattr(array, "__dask_graph__"):
        return DaskArray(array, role)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(array):
        if array.ndim == 2:
            return Container(array.tocsr(), cut=_cut_csr, sparse=True, in_memory=True)
        array = array.toarray()
    if package in ("zarr", "h5py"):
        is_array = hasattr(array, "shape")
        return Container(array, cut=_cut_later, lazy=True) if is_array else _csr_group(array, role)
    if _mapping_of(array) is not None:
        return Container(array, cut=_cut_memmap)
    plain = _unmasked(array, role)
    try:
        return Container(np.asarray(plain), in_memory=True)
    except ValueError as error:
        raise DataError(f"{role} is not an array: {error}") from None


def _data_array(array: Any, role: str) -> Container:
    """Without Dask it may be in a file, which a slice reads only when it is used."""
    if not hasattr(array, "shape"):
        raise DataError(f"{role} holds several xarray variables. Pass one, or use to_dataarray.")
    index = getattr(array, "indexes", {}).get(array.dims[1]) if array.ndim == 2 else None
    names = None if index is None else frames.text_names(index)
    return Container(array, names) if array.chunks is None else DaskArray(array.data, role, names)


def _csr_group(group: Any, role: str) -> Container:
    """anndata's encoding of a sparse matrix."""
    if group.attrs.get("encoding-type") != "csr_matrix":
        raise DataError(
            f"{role} is a group whose encoding-type is not csr_matrix. Pass an array in it, or "
            "open a stream_clf store with stream_clf.open_dataset."
        )
    arrays = {name: group[name] for name in ("data", "indices", "indptr")}
    shape = tuple(map(int, group.attrs["shape"]))
    matrix = SimpleNamespace(shape=shape, dtype=arrays["data"].dtype, **arrays)
    return Container(matrix, cut=_cut_csr_later, sparse=True, lazy=True)


def _arrow_frame(frame: Any) -> Container:
    table = frames.arrow_table(frame)
    for column in table.schema:
        if not frames.is_number_type(column.type):
            raise _not_numeric(column.name, column.type)
    dtype = "float32" if set(map(str, table.schema.types)) <= _ARROW_FLOAT32 else "float64"
    return Container(table, table.column_names, functools.partial(_ArrowRows, dtype), dtype)


def _column_names(frame: Any) -> list[str] | None:
    return frames.text_names(frame.columns) if frame.ndim == 2 else None


def _is_mixed(frame: Any, role: str) -> bool:
    """Whether the columns of X, which must be numeric, lack one NumPy type."""
    if role != "X" or frame.ndim != 2 or not len(frame.columns):
        return False
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise _not_numeric(name, dtype)
    return len(set(frame.dtypes)) > 1 or not isinstance(frame.dtypes.iloc[0], np.dtype)


def _not_numeric(name: object, dtype: object) -> DataError:
    return DataError(
        f"Column {name!r} of X is {dtype}, not numeric. Write a raw frame to a store with "
        "stream_clf.convert(frame, store, label=...)."
    )


def _unmasked(array: Any, role: str) -> Any:
    if np.ma.is_masked(array):
        raise DataError(f"{role} has masked values. Fill them, or drop their rows.")
    return np.asarray(array) if np.ma.isMaskedArray(array) else array


def _mapping_of(array: Any) -> Any:
    """The memmap that an array is a contiguous view of, if its file can be mapped again."""
    if not isinstance(array, np.memmap) or not array.flags.c_contiguous:
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    shared = getattr(array, "mode", None) in ("r", "r+", "w+")
    return array if shared and array.filename and os.path.exists(array.filename) else None
