"""The arrays that users hold, behind one interface: a shape, and pieces of given rows."""

import functools
import itertools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.engine.graph import Upstream
from stream_clf.engine.zipping import zip_blocks
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr


@dataclass(frozen=True)
class Piece:
    """Some rows of a container: `read()` gives them, or else they are a block of a Dask array."""

    read: Callable[[], object] | None = None
    shape: tuple[int, ...] = ()  # that the Dask array declares for the block
    role: str = ""

    def value(self, blocks: Iterator[Array]) -> object:
        if self.read is not None:
            return self.read()
        block = next(blocks)
        if np.shape(block) != self.shape:  # Dask does not check, and kernels trust the width
            raise DataError(
                f"A Dask block of {self.role} has the shape {np.shape(block)}, and the array "
                f"declares {self.shape}. Correct its chunk sizes (chunks= of map_blocks)."
            )
        return unmasked(block, self.role)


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

    def _reader(self, start: int, stop: int) -> Callable[[], object]:
        return functools.partial(np.asarray, self.array[start:stop])


class ScipyMatrix(Container):
    sparse = True

    def cumulative_sizes(self, edges: Array) -> Array:
        sizes: Array = self.array.indptr[edges].astype(np.int64)
        return sizes

    def _reader(self, start: int, stop: int) -> Callable[[], object]:
        matrix = self.array
        indptr = matrix.indptr[start : stop + 1]
        stored = slice(indptr[0], indptr[-1])
        views = matrix.data[stored], matrix.indices[stored], indptr - indptr[0]
        return functools.partial(Csr, *views, matrix.shape[1])


class Memmap(Container):
    """Mapped pages count as resident, so each piece is a mapping of its own, dropped after use."""

    in_memory = False

    def _reader(self, start: int, stop: int) -> Callable[[], object]:
        root, view = mapping_of(self.array), self.array[start:stop]
        assert root is not None
        offset = root.offset + view.ctypes.data - root.ctypes.data
        return functools.partial(np.memmap, root.filename, view.dtype, "r", offset, view.shape)


class XarrayArray(Container):
    """xarray's array without Dask. It may be in a file, which a slice reads only when used."""

    in_memory = False


class SlicedArray(Container):
    """A zarr array, or anything else that reads when it is sliced."""

    in_memory = False
    lazy = True

    def edges(self, rows: int) -> Array:
        stored = (getattr(self.array, "chunks", None) or (1,))[0]
        return super().edges(rows // stored * stored or rows)

    def _reader(self, start: int, stop: int) -> Callable[[], object]:
        return functools.partial(self.array.__getitem__, slice(start, stop))


class CsrGroup(Container):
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


class DaskArray(Container):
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
    if arrays := [column.rechunked(edges) for column in columns if isinstance(column, DaskArray)]:
        keys, graph = zip_blocks(arrays)
        inputs = [(key,) for key in keys]
    return list(map(Pieces, zip(*cuts, strict=True), inputs)), graph


def unmasked(array: Any, role: str) -> Any:
    if np.ma.is_masked(array):
        raise DataError(f"{role} has masked values. Fill them, or drop their rows.")
    return np.asarray(array) if np.ma.isMaskedArray(array) else array


def mapping_of(array: Any) -> Any:
    """The memmap that an array is a contiguous view of, if its file can be mapped again."""
    if not isinstance(array, np.memmap) or not array.flags.c_contiguous:
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    shared = getattr(array, "mode", None) in ("r", "r+", "w+")
    return array if shared and array.filename and os.path.exists(array.filename) else None
