"""The Dask array of results for the rows of a Dask frame."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from stream_clf.data.dask_frames import partitions_of
from stream_clf.data.frames import is_dask_frame
from stream_clf.data.row_order import changes_order, count_shuffles, unordered_error
from stream_clf.engine.graph import call, shared_function, unique
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

_COLUMN = "(result)"
_REMEDY = ". Assign a column of results to that frame as it is, as in frame.assign(p=proba[:, 1])"


class FrameArray(da.Array):
    """It has a block for each partition, and counts their rows only when something needs that.

    `assign` would pair the blocks of a plain array with another run of the frame, which may order
    or cut its rows otherwise. But it calls a value that is callable. So a call gives the results as
    a series, which Dask computes in one run with the frame.
    """

    _uncounted: Any = None  # the same blocks as a plain array, of unknown length
    _frame: Any
    _partitions: list[Any]
    _block: Callable[[int, Any], Array]
    partitioned: Any = None  # of a feature step: the same rows, for the model that follows

    @classmethod
    def of(cls, frame: Any, block: Callable[[int, Any], Array], meta: Array, name: str) -> Any:
        """`block(number, partition)` for each partition. `meta` is its result on no rows."""
        partitions = partitions_of(frame)
        name, shared = unique(name), shared_function(block)
        keys = [(name, number, *[0] * (meta.ndim - 1)) for number in range(len(partitions))]
        layer = {
            key: Task(key, call, TaskRef(shared.key), key[1], TaskRef(partition.key))
            for key, partition in zip(keys, partitions, strict=True)
        }
        graph = HighLevelGraph.from_collections(name, layer, [shared, partitions[0]])
        chunks = (np.nan,) * len(keys), *((size,) for size in meta.shape[1:])
        return cls._like(da.Array(graph, name, chunks, meta=meta), frame, partitions, block)

    @classmethod
    def _like(cls, plain: Any, frame: Any, partitions: list[Any], block: Any) -> Any:
        array: Any = cls(plain.dask, plain.name, plain.chunks, meta=np.empty(0, plain.dtype))
        vars(array).update(_uncounted=plain, _frame=frame, _partitions=partitions, _block=block)
        del vars(array)["shape"]  # Dask has cached the unknown one
        return array

    def then(self, function: Callable[[Array], Array]) -> Any:
        """`function` of each block. It must treat each row by itself."""
        meta = function(np.empty((0, *self._uncounted.shape[1:]), self.dtype))
        chunks = self._uncounted.chunks[0], *((size,) for size in meta.shape[1:])
        dropped = list(range(meta.ndim, self.ndim))
        plain = self._uncounted.map_blocks(function, chunks=chunks, drop_axis=dropped, meta=meta)
        block = functools.partial(_followed_by, self._block, function)
        return self._like(plain, self._frame, self._partitions, block)

    def __getitem__(self, index: Any) -> Any:
        match index:
            case tuple([slice(start=None, stop=None, step=None), int() | np.integer() | slice()]):
                return self.then(operator.itemgetter(index))
        return super().__getitem__(index)

    def __call__(self, frame: Any) -> Any:
        """The results as a column of `frame`, by position."""
        if not is_dask_frame(frame):
            self._require_fixed_order()
            return self.compute()
        if self.ndim != 1 or frame.npartitions != self._frame.npartitions:
            raise DataError(
                f"Results with {self.ndim} dimension(s) and {self._frame.npartitions} partitions "
                f"are no column of a frame with {frame.npartitions}. Take one, such as [:, 1], and "
                "assign it to the frame that was predicted."
            )
        empty = self._frame._meta  # noqa: SLF001
        if set(frame.dask).isdisjoint(self._frame.dask):  # Dask might cut the two differently
            self._require_fixed_order()
            source = dd.from_delayed(self._partitions, empty, verify_meta=False)
        else:  # unless a step declares all its columns, Dask may shuffle some of them again
            source = self._frame.map_partitions(_whole, meta=empty)
        rows = frame.to_frame() if frame.ndim == 1 else frame
        meta = _with_column(rows._meta, np.empty(0, self.dtype))  # noqa: SLF001
        shared = shared_function(self._block)
        joined = rows.map_partitions(_joined, source, shared, meta=meta, enforce_metadata=False)
        if len(set(map(count_shuffles, (joined, frame, source)))) > 1:
            raise unordered_error("This frame or the one that was predicted", _REMEDY)
        return joined[_COLUMN]

    @functools.cached_property
    def _lengths(self) -> tuple[int, ...]:
        return tuple(dask.compute(*map(dask.delayed(len), self._partitions)))

    @functools.cached_property
    def _unordered(self) -> bool:
        return changes_order(self._frame)

    @property
    def chunks(self) -> Any:
        if self._uncounted is None:  # Dask is still making this array
            return super().chunks
        return self._lengths, *self._uncounted.chunks[1:]

    @property
    def ndim(self) -> int:
        return len(super().chunks)

    @property
    def numblocks(self) -> tuple[int, ...]:
        return tuple(map(len, super().chunks))

    def __dask_keys__(self) -> Any:
        return self._uncounted.__dask_keys__()

    def __repr__(self) -> str:
        return repr(self._uncounted)

    def _repr_html_(self) -> Any:
        return self._uncounted._repr_html_()

    def __dask_layers__(self) -> Any:
        """Dask asks for these whenever it builds on the array."""
        self._require_fixed_order()
        return super().__dask_layers__()

    def __dask_postpersist__(self) -> Any:
        self._require_fixed_order()
        return super().__dask_postpersist__()

    def _require_fixed_order(self) -> None:
        if self._unordered:
            raise unordered_error("The frame that was predicted", _REMEDY)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "dask" and self._uncounted is not None:  # a change in place, as by `a[0] = 1`
            self._chunks, self.partitioned = self.chunks, None
            self.__class__ = da.Array
        object.__setattr__(self, name, value)


def _followed_by(block: Any, function: Any, number: int, partition: Any) -> Any:
    return function(block(number, partition))


def _whole(partition: Any) -> Any:
    return partition


def _joined(rows: Any, source: Any, shared: Any, partition_info: Any = None) -> Any:
    if len(rows) != len(source):
        raise DataError(
            "The partitions of this frame and of the one that was predicted differ in length. "
            "Assign the results to the frame that was predicted."
        )
    return _with_column(rows, call(shared, partition_info["number"], source))


def _with_column(rows: Any, values: Array) -> Any:
    return rows.assign(**{_COLUMN: values})
