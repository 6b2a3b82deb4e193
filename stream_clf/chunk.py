"""A block of rows: checked once, where it is made, and trusted by every kernel after that."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.checks import find_oddities, inspect_indices
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.kernels.scattered import Located, Scattered

CHUNK_BYTES = 8 * 2**20
MAX_FEATURES = 2**31 - 1
# The extras that decide splits: a float64 time, and an int64 hash of the group.
TIME, GROUP = "(time)", "(group)"


@dataclass(frozen=True)
class Chunk:
    """Rows, with their labels, weights and pass-through columns.

    Attributes
    ----------
    rows
        A C-ordered array or a `Csr` with sorted, distinct indices; uint8, float32 or float64.
    targets
        int32 positions in the dataset's classes, or a uint8 indicator matrix if multilabel.
    weights
        float64 and not negative. None means all ones.
    extras
        Pass-through columns by name: numbers, or objects that are strings. Integers and booleans
        with nulls are masked arrays.
    offset, picked
        Row `i` is row `offset + picked[i]` of its dataset, or `offset + i` if `picked` is None.
    """

    rows: Rows
    targets: Array | None = None
    weights: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)
    offset: int = 0
    picked: Array | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rows, Scattered):
            object.__setattr__(self, "rows", frozen(self.rows))

    def __reduce__(self) -> tuple[object, ...]:
        # Through __init__, to align what was sent, and without `located`.
        return Chunk, (self.rows, self.targets, self.weights, self.extras, self.offset, self.picked)

    def __sizeof__(self) -> int:  # Dask workers account for memory by this
        columns = (self.targets, self.weights, self.picked, *self.extras.values())
        return self.rows.nbytes + sum(array.nbytes for array in columns if array is not None)

    @property
    def n_rows(self) -> int:
        return int(self.rows.shape[0])

    @property
    def ids(self) -> Array:
        """The number of each row in its dataset."""
        if self.picked is None:
            return np.arange(self.offset, self.offset + self.n_rows)
        return self.offset + self.picked if self.offset else self.picked

    @functools.cached_property
    def located(self) -> Located:
        return Located.of(self.rows)

    @property
    def labels(self) -> Array:
        """`targets`, or a `DataError` if there are none."""
        if self.targets is None:
            remedy = with_option_names("Pass y, or name its column with --label.")
            raise DataError(f"The data has no labels. {remedy}")
        return self.targets

    @property
    def row_weights(self) -> Array:
        """`weights`, or an array of ones if there are none."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def with_rows(self, rows: Rows) -> "Chunk":
        return replace(self, rows=rows)

    def numbered(self, offset: int, picked: Array | None) -> "Chunk":
        return Chunk(self.rows, self.targets, self.weights, self.extras, offset, picked)

    def take(self, picks: Array) -> "Chunk":
        """A copy of the rows at these positions."""
        return packed(self.in_place(picks))

    def in_place(self, picks: Array) -> "Chunk":
        """The rows at these positions, as `Scattered` rows."""
        return Chunk(
            cast(Rows, Scattered.of(self.rows).picked(picks)),
            None if self.targets is None else self.targets.take(picks, axis=0),
            None if self.weights is None else self.weights.take(picks),
            {name: column.take(picks, axis=0) for name, column in self.extras.items()},
            self.offset,
            np.asarray(picks, np.int64) if self.picked is None else self.picked.take(picks),
        )

    def sliced(self, start: int, stop: int) -> "Chunk":
        """A view of a run of rows."""
        run = slice(start, stop)
        return Chunk(
            sliced_rows(self.rows, start, stop),
            None if self.targets is None else self.targets[run],
            None if self.weights is None else self.weights[run],
            {name: column[run] for name, column in self.extras.items()},
        )

    def pieces(self, most_rows: int | None) -> Iterator["Chunk"]:
        """Views of all its rows in turn, which keep their `ids`."""
        if most_rows is None or self.n_rows <= most_rows:
            yield self
            return
        for start in range(0, self.n_rows, most_rows):
            piece = self.sliced(start, start + most_rows)
            if self.picked is None:
                yield piece.numbered(self.offset + start, None)
            else:
                yield piece.numbered(self.offset, self.picked[start : start + most_rows])


def has_nulls(column: Array) -> bool:
    return hasattr(column, "mask")  # this avoids importing numpy.ma


def kept_names(extras: Iterable[str]) -> list[str]:
    """The extras that are the user's own columns."""
    return [name for name in extras if name not in (TIME, GROUP)]


def concatenated(chunks: Iterable[Chunk], order: Array | None = None) -> Chunk:
    """A copy of the chunks as one, whose n-th row is their row number `order[n]`."""
    return packed(gather_runs([(chunk, range(chunk.n_rows)) for chunk in chunks], order))


def gather_runs(runs: Sequence[tuple[Chunk, range]], order: Array | None = None) -> Chunk:
    """These runs, one after another, or as row n their row `order[n]`. The rows are not copied.

    They are `Scattered`, which only `take` and the kernels of sequential solvers can read.
    """

    def column(read: Callable[[Chunk, slice], Array]) -> Array:
        parts = [read(chunk, slice(run.start, run.stop)) for chunk, run in runs]
        joined: Array = (np.ma if any(map(has_nulls, parts)) else np).concatenate(parts)
        return joined if order is None else joined.take(order, axis=0)

    def extra(name: str) -> Array:
        return column(lambda chunk, run: chunk.extras[name][run])

    first, rows = runs[0][0], Scattered.joining([(chunk.located, run) for chunk, run in runs])
    weighted = any(chunk.weights is not None for chunk, _ in runs)
    return Chunk(
        cast(Rows, rows if order is None else rows.picked(order)),
        None if first.targets is None else column(lambda chunk, run: chunk.labels[run]),
        column(lambda chunk, run: chunk.row_weights[run]) if weighted else None,
        {name: extra(name) for name in first.extras},
        picked=column(_ids_of),
    )


def bytes_in_place(chunk: Chunk) -> int:
    """What `gather_runs` takes for a chunk: all but its rows, and five numbers for each."""
    return chunk.__sizeof__() - chunk.rows.nbytes + 5 * 8 * chunk.n_rows


def packed(chunk: Chunk) -> Chunk:
    """The chunk, with a copy of its rows if they are `Scattered`."""
    return chunk.with_rows(chunk.rows.packed()) if isinstance(chunk.rows, Scattered) else chunk


def sliced_rows(rows: Rows, start: int, stop: int) -> Rows:
    """A view of a run of rows."""
    if isinstance(rows, Scattered):
        return rows.picked(np.arange(start, min(stop, rows.shape[0])))
    if not isinstance(rows, Csr):
        return rows[start:stop]
    indptr = rows.indptr[start : stop + 1]
    stored = slice(indptr[0], indptr[-1])
    return Csr(rows.values[stored], rows.indices[stored], indptr - indptr[0], rows.width)


def _ids_of(chunk: Chunk, run: slice) -> Array:
    if chunk.picked is None:
        return np.arange(chunk.offset + run.start, chunk.offset + run.stop)
    return chunk.offset + chunk.picked[run]


def index_type(width: int) -> type[np.uint16] | type[np.uint32]:
    return np.uint16 if width <= 2**16 else np.uint32


def frozen(rows: Rows) -> Rows:
    """Read-only, aligned views: inputs stay unchanged, and a kernel needs one signature."""
    if isinstance(rows, Csr):
        return Csr(_frozen(rows.values), _frozen(rows.indices), _frozen(rows.indptr), rows.width)
    return _frozen(rows)


def _frozen(array: Array) -> Array:
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned):
        array = array.copy(order="C")
    elif not flags.writeable and type(array) is np.ndarray:
        return array
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def as_rows(block: Any) -> Rows:
    """A NumPy, SciPy or `Csr` block in the types that kernels take. Not yet `checked`."""
    if isinstance(block, np.ndarray):
        return _kernel_values(block)
    if not isinstance(block, Csr):
        block = block.tocsr()
        block = Csr(block.data, block.indices, block.indptr, block.shape[1])
    start, stop = block.indptr[0], block.indptr[-1]
    indices = block.indices[start:stop]
    if indices.dtype == np.int32:
        indices = indices.view(np.uint32)
    elif indices.dtype not in (np.uint16, np.uint32):  # what is out of range must stay so
        indices = np.minimum(indices.astype(np.uint64), MAX_FEATURES).astype(np.uint32)
    indptr = block.indptr.astype(np.int64) - start
    return Csr(_kernel_values(block.values[start:stop]), indices, indptr, int(block.width))


def _kernel_values(values: Array) -> Array:
    if values.dtype.kind == "c":
        raise DataError("Complex data not supported. Pass the real and imaginary parts as columns.")
    for dtype in (np.uint8, np.float32):
        if np.can_cast(values.dtype, dtype):
            return values.astype(dtype, copy=False)
    try:
        return values.astype(np.float64, copy=False)
    except ValueError as error:
        raise DataError(
            f"X is not numeric: {error}. Read tables that hold text with stream_clf.open_dataset."
        ) from None


def to_matrix(rows: Rows) -> Any:
    """The rows as a NumPy array or a SciPy `csr_array`."""
    if not isinstance(rows, Csr):
        return rows
    from scipy.sparse import csr_array

    index = np.int32 if len(rows.values) < 2**31 else np.int64
    arrays = rows.values, rows.indices.astype(index), rows.indptr.astype(index)
    return csr_array(arrays, shape=rows.shape)


def checked(chunk: Chunk, where: str, takes_missing: bool = False) -> Chunk:
    """The chunk, made safe for kernels, or a `DataError` that names `where` and the row."""
    rows = chunk.rows
    if isinstance(rows, Csr):
        rows = _checked_structure(rows, chunk, where)
    values = rows.values if isinstance(rows, Csr) else rows
    if find_oddities(values, afresh=True).huge:
        is_fault = np.isinf(values) if takes_missing else ~np.isfinite(values)
        k = int(is_fault.argmax())
        if is_fault.flat[k]:
            row, column = _locate(rows, k)
            fault = "NaN" if np.isnan(values.flat[k]) else "infinity"
            raise DataError(
                f"{where} holds {fault} in row {chunk.ids[row]}, column {column} (counted from 0). "
                "Replace the value or drop the row."
            )
    weights = chunk.weights
    if weights is not None and not (good := np.isfinite(weights) & (weights >= 0)).all():
        row = int(np.argmin(good))
        raise DataError(
            f"The weight of row {chunk.ids[row]} (counted from 0) of {where} is "
            f"{weights[row]}. Weights must be finite and not negative."
        )
    return chunk if rows is chunk.rows else chunk.with_rows(rows)


def check_pointers(rows: Csr, where: str) -> None:
    """Refuse row pointers that would lead a kernel outside its arrays."""
    indptr = rows.indptr
    in_range = indptr[0] == 0 and indptr[-1] == len(rows.values) == len(rows.indices)
    if not in_range or (indptr[1:] < indptr[:-1]).any():
        raise DataError(f"{where} is not valid CSR: its indptr does not fit its data. Rebuild it.")


def _checked_structure(rows: Csr, chunk: Chunk, where: str) -> Rows:
    check_pointers(rows, where)
    if len(rows.indices) == 0:
        return rows
    largest, canonical = inspect_indices(rows.indices, rows.indptr)
    if largest >= rows.width:
        row, _ = _locate(rows, int(np.argmax(rows.indices)))
        raise DataError(
            f"{where} has a column index outside its {rows.width} columns in row "
            f"{chunk.ids[row]} (counted from 0). Rebuild the sparse matrix."
        )
    if canonical:
        return rows
    matrix = to_matrix(rows._replace(values=rows.values.astype(np.float64)))
    matrix.sum_duplicates()
    return frozen(as_rows(matrix))


def _locate(rows: Rows, k: int) -> tuple[int, int]:
    """The row and column of the k-th stored value."""
    if isinstance(rows, Csr):
        return int(np.searchsorted(rows.indptr, k, side="right")) - 1, int(rows.indices[k])
    return divmod(k, int(rows.shape[1]))
