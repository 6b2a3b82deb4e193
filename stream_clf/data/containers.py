"""The arrays that users hold, behind one interface: a shape, and pieces of given rows."""

import functools
import itertools
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.data.dask_frames import arrays_of_frames, is_dask_frame
from stream_clf.engine.graph import Upstream
from stream_clf.engine.zipping import zip_blocks
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr

_ARROW_FLOAT32 = {"bool", "int8", "uint8", "int16", "uint16", "halffloat", "float"}  # lose nothing


@dataclass(frozen=True)
class Piece:
    """Some rows of a container: `read()` gives them, or else they are a block of a Dask array."""

    read: Callable[[], Any] | None = None
    shape: tuple[int, ...] = ()  # that the Dask array declares for the block
    role: str = ""

    def value(self, blocks: Iterator[Any]) -> Any:
        if self.read is not None:
            return self.read()
        block = next(blocks)
        if np.shape(block) != self.shape:  # Dask does not check, and kernels trust the width
            raise DataError(
                f"A Dask block of {self.role} has the shape {np.shape(block)}, and the array "
                f"declares {self.shape}. Correct its chunk sizes (chunks= of map_blocks)."
            )
        return _unmasked(block, self.role)


@dataclass(frozen=True)
class Pieces:
    """The same rows of several containers. `inputs` has the Dask key of their blocks, if any."""

    pieces: Sequence[Piece | None]
    inputs: tuple[Hashable, ...]

    def values(self, inputs: Sequence[Any]) -> list[Any]:
        blocks = itertools.chain(*inputs)
        return [piece and piece.value(blocks) for piece in self.pieces]


@dataclass
class Container:
    """A NumPy array. Subclasses are the other things that rows can be cut from."""

    array: Any
    names: list[str] | None = None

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

    def requested_edges(self, rows: int) -> Array:
        """Where to cut, for a user who asks for chunks of this many rows."""
        return Container.edges(self, rows)

    def cut(self, edges: Array) -> list[Piece]:
        return [Piece(self._reader(*bounds)) for bounds in itertools.pairwise(edges.tolist())]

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


class _ArrowFrame(Container):
    """An Arrow table, whose columns are put side by side a piece at a time."""

    in_memory = False

    @property
    def dtype(self) -> Any:
        kinds = {str(kind) for kind in self.array.schema.types}
        return np.dtype(np.float32 if kinds <= _ARROW_FLOAT32 else np.float64)

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        return _ArrowRows(self.array.slice(start, stop - start), self.dtype)


@dataclass(frozen=True)
class _ArrowRows:
    table: Any
    dtype: Any

    def __call__(self) -> Array:
        """A null becomes NaN, which the checks of a chunk then locate."""
        columns = [column.cast(self.dtype.name, safe=False) for column in self.table.columns]
        return np.column_stack([column.to_numpy() for column in columns])

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (np.asarray, self())  # Arrow would pickle whole columns


class _DataArray(Container):
    """xarray's array without Dask. It may be in a file, which a slice reads only when used."""

    in_memory = False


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
        return [
            Piece(functools.partial(read, *bounds)) for bounds in itertools.pairwise(edges.tolist())
        ]


def _read_csr(data: Any, indices: Any, indptr: Any, width: int, start: int, stop: int) -> Csr:
    pointers = indptr[start : stop + 1]
    stored = slice(int(pointers[0]), int(pointers[-1]))
    return Csr(data[stored], indices[stored], pointers - pointers[0], width)


class _Dask(Container):
    in_memory = False
    lazy = True

    def __init__(self, array: Any, role: str, names: list[str] | None = None) -> None:
        from dask.array.utils import meta_from_array

        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__(array, names)
        self.role, self.sparse = role, hasattr(meta_from_array(array), "tocsr")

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

    def cut(self, edges: Array) -> list[Piece]:
        sizes = np.diff(edges).tolist()
        return [Piece(shape=(size, *self.shape[1:]), role=self.role) for size in sizes]

    def rechunked(self, edges: Array) -> Any:
        sizes = tuple(np.diff(edges).tolist())
        if tuple(filter(None, self.array.chunks[0])) == sizes:
            sizes = self.array.chunks[0]  # with its empty blocks
        return self.array.rechunk((sizes, *self.shape[1:]), method="tasks")


def cut_together(
    columns: Sequence[Container | None], edges: Array
) -> tuple[list[Pieces], Upstream]:
    """The pieces of each chunk, and the Dask tasks that they need."""
    n_chunks = len(edges) - 1
    cuts = [[None] * n_chunks if column is None else column.cut(edges) for column in columns]
    inputs: list[tuple[Hashable, ...]] = [()] * n_chunks
    graph = Upstream()
    if arrays := [column.rechunked(edges) for column in columns if isinstance(column, _Dask)]:
        keys, graph = zip_blocks(arrays)
        inputs = [(key,) for key in keys]
    return list(map(Pieces, zip(*cuts, strict=True), inputs)), graph


def containers(**arrays: Any) -> dict[str, Container]:
    """Wrap the arguments that belong together, by their names in messages."""
    frames = {role: frame for role, frame in arrays.items() if is_dask_frame(frame)}
    plain = [
        frame.astype(np.float64) if _is_mixed(frame, role) else frame
        for role, frame in frames.items()
    ]
    return {
        role: _Dask(array, role, _names(frames[role]))
        for role, array in zip(frames, arrays_of_frames(plain), strict=True)
    } | {role: _container(array, role) for role, array in arrays.items() if role not in frames}


def _container(array: Any, role: str) -> Container:
    package = type(array).__module__.partition(".")[0]
    if isinstance(array, str | os.PathLike):
        raise DataError(f"{role} is a path. Open it first, with stream_clf.open_dataset.")
    if hasattr(array, "iloc"):
        if _is_mixed(array, role):
            return _MixedFrame(array, _names(array))
        return Container(array.to_numpy(), _names(array))
    if package == "polars" and hasattr(array, "collect"):
        raise DataError(f"{role} is a lazy polars frame. Call collect first.")
    if role == "X" and hasattr(array, "columns") and hasattr(array, "__arrow_c_stream__"):
        return _arrow_frame(array)
    if package == "xarray":
        return _data_array(array, role)
    if hasattr(array, "__dask_graph__"):
        return _Dask(array, role)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(array):
        return _Scipy(array.tocsr()) if array.ndim == 2 else Container(array.toarray())
    if package in ("zarr", "h5py"):
        return _Sliced(array) if hasattr(array, "shape") else _csr_group(array, role)
    if _mapping_of(array) is not None:
        return _Memmap(array)
    unmasked = _unmasked(array, role)
    try:
        return Container(np.asarray(unmasked))
    except ValueError as error:
        raise DataError(f"{role} is not an array: {error}") from None


def _unmasked(array: Any, role: str) -> Any:
    if np.ma.is_masked(array):
        raise DataError(f"{role} has masked values. Fill them, or drop their rows.")
    return np.asarray(array) if np.ma.isMaskedArray(array) else array


def _data_array(array: Any, role: str) -> Container:
    if not hasattr(array, "shape"):
        raise DataError(f"{role} holds several xarray variables. Pass one, or use to_dataarray.")
    index = getattr(array, "indexes", {}).get(array.dims[1]) if array.ndim == 2 else None
    names = None if index is None else _text_only(index)
    return _DataArray(array, names) if array.chunks is None else _Dask(array.data, role, names)


def _csr_group(group: Any, role: str) -> Container:
    if group.attrs.get("encoding-type") != "csr_matrix":
        raise DataError(
            f"{role} is a group whose encoding-type is not csr_matrix. Pass an array in it, or "
            "open a stream_clf store with stream_clf.open_dataset."
        )
    return _CsrGroup(group)


def _names(frame: Any) -> list[str] | None:
    return _text_only(frame.columns) if frame.ndim == 2 else None


def _text_only(names: Iterable[Any]) -> list[str] | None:
    """Column names count only if all are strings, as in scikit-learn."""
    names = list(names)
    return names if names and all(isinstance(name, str) for name in names) else None


def _is_mixed(frame: Any, role: str) -> bool:
    """Whether the columns of X, which must be numeric, lack one NumPy type."""
    if role != "X" or frame.ndim != 2 or not len(frame.columns):
        return False
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise _not_numeric(name, dtype)
    return len(set(frame.dtypes)) > 1 or not isinstance(frame.dtypes.iloc[0], np.dtype)


def _arrow_frame(frame: Any) -> Container:
    """Any frame that can show itself as an Arrow table, as those of polars can."""
    import pyarrow as pa

    table, types = pa.table(frame), pa.types
    numeric = types.is_boolean, types.is_integer, types.is_floating, types.is_decimal
    for column in table.schema:
        if not any(test(column.type) for test in numeric):
            raise _not_numeric(column.name, column.type)
    return _ArrowFrame(table, table.column_names)


def _not_numeric(name: Any, dtype: Any) -> DataError:
    return DataError(
        f"Column {name!r} of X is {dtype}, not numeric. Encode the frame with "
        "stream_clf.open_dataset(frame, label=...), or for a fitted model with like=model."
    )


def _mapping_of(array: Any) -> Any:
    """The memmap that an array is a contiguous view of, if its file can be mapped again."""
    if not isinstance(array, np.memmap) or not array.flags.c_contiguous:
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    shared = getattr(array, "mode", None) in ("r", "r+", "w+")
    return array if shared and array.filename and os.path.exists(array.filename) else None
