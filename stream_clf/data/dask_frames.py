"""Dask frames and series as Dask arrays that still share their tasks.

`to_dask_array` optimises each frame alone. So after a shuffle or a merge, X and y would be
shuffled apart, and could end in different orders.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from stream_clf.data.frames import is_dask_frame
from stream_clf.data.row_order import changes_order, count_shuffles, has_fixed_rows, unordered_error
from stream_clf.engine.graph import unique
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

_AS_COLUMNS = ". Pass y and sample_weight as columns of that Dask frame"


def partitions_of(frame: Any) -> list[Any]:
    """As delayed values. Optimising in full would join the partitions of Parquet files."""
    return list(frame.simplify().to_delayed(optimize_graph=False))


def can_join(frame: Any, columns: Iterable[Any]) -> bool:
    """Whether these are Dask series, cut like a Dask frame. An unordered one takes no others."""
    if not is_dask_frame(frame):
        return False
    shape = 1, frame.npartitions
    if all(is_dask_frame(c) and (c.ndim, c.npartitions) == shape for c in columns):
        return True
    if changes_order(frame):
        raise unordered_error("X", _AS_COLUMNS)
    return False


def with_columns(frame: Any, columns: dict[str, Any]) -> Any:
    """Joined by position, in the run that makes the rows, as another run may order them anew."""
    joined = frame.map_partitions(_assigned, tuple(columns), *columns.values())
    if not count_shuffles(joined) and changes_order(joined) and not has_fixed_rows(joined):
        raise unordered_error("X or y", _AS_COLUMNS)
    return joined


def _assigned(rows: Any, names: Sequence[str], *columns: Any) -> Any:
    if any(len(column) != len(rows) for column in columns):
        raise DataError(
            "The partitions of X and of y or sample_weight differ in length. Take them from one "
            "Dask frame."
        )
    return rows.assign(**{n: column.array for n, column in zip(names, columns, strict=True)})


def arrays_of_frames(frames: Sequence[Any]) -> list[Any]:
    """An array with known block sizes for each frame. All the frames are read once for those."""
    if not frames:
        return []
    import dask.array
    import dask.dataframe as dd
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    # Dask optimises the parts of one expression together. It may join partitions as it does so,
    # which is why each carries the number of its frame.
    options = {"meta": (None, object), "enforce_metadata": False, "clear_divisions": True}
    numbered = [frame.map_partitions(_numbered, n, **options) for n, frame in enumerate(frames)]
    partitions = dd.concat(numbered).to_delayed()
    sizes = dask.compute(*map(dask.delayed(_number_and_length), partitions))
    arrays = []
    for number, frame in enumerate(frames):
        keys = [part.key for part, (n, _) in zip(partitions, sizes, strict=True) if n == number]
        lengths = tuple(length for n, length in sizes if n == number)
        meta, name = dd.utils.make_meta(frame).to_numpy(), unique("frame values")
        blocks = [(name, position, *[0] * (meta.ndim - 1)) for position in range(len(keys))]
        layer = {b: Task(b, _values, TaskRef(key)) for b, key in zip(blocks, keys, strict=True)}
        graph = HighLevelGraph.from_collections(name, layer, partitions[:1])  # all have one graph
        chunks = lengths, *((width,) for width in meta.shape[1:])
        arrays.append(dask.array.Array(graph, name, chunks, meta=meta))
    return arrays


def _numbered(partition: Any, number: int) -> Any:
    import pandas as pd

    return pd.Series([(number, partition)], dtype=object)


def _number_and_length(numbered: Any) -> tuple[int, int]:
    [(number, partition)] = numbered
    return number, len(partition)


def _values(numbered: Any) -> Array:
    [(_, partition)] = numbered
    values: Array = partition.to_numpy()
    return values
